"""Connections that the proxy reads: those to a credential's host, and those under a rule with methods or paths.

A `Session` ends the client's TLS with the proxy's CA, and makes its own to the server. For each request, `permit`
decides whether it may pass and which credentials it gets, and `request_head` writes what the server sees. `answer` and
`websocket` pass on what comes back, through a `Scrubber` that turns each value into its placeholder again.
"""
