"""Benchmarks on the real cluster. Each figure is a ratio to a baseline that was measured in the same run."""
