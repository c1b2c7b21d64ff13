"""The `witnessbox` command, also installed as `kubectl-witnessbox`."""
