"""The egress proxy: an HTTP proxy that is a sandbox's only way out, and that records each request as an audit event.

`server` accepts connections, and a `ProxyConnection` (`connection`) takes each one through three steps:

1. `authorise`: who is calling, and do its rules allow this host and port? These are pure functions.
2. `route`: which addresses does the host have, may they be dialled, and directly or through the upstream proxy?
3. `forward`: pass the bytes of a CONNECT tunnel, after checking its TLS server name, or of one plain HTTP request.
   If a credential or a rule on requests applies to the host, `inspection` takes the place of this step.

Any step can raise a `Refusal`, which becomes the response and the audit event. The steps do not know the connection,
and the connection does not know the server. An open connection is checked again whenever its sandbox's grant changes.
"""
