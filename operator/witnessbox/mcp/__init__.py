"""The MCP server of `witnessbox mcp`. It stands on the SDK's public names alone.

A `Session` is one client's sandbox. Its spec is fixed when the server starts, and no tool takes a part of it. The tools
are the methods of three classes in `tools`, and `server` gives all of them progress reports and readable errors.
"""
