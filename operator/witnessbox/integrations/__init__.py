"""Adapters for agent frameworks. Each needs its extra, and stands on the SDK's public names alone.

Unlike the rest below `witnessbox`, the names in `__all__` of `deepagents`, `inspect` and `pydantic_ai` are public.
"""
