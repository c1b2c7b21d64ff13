"""The secrets that only the gateways can read: the values of credentials, and the proxy's CA.

`secret_watch` follows their Secrets, and keeps a `Keychain` up to date. The proxy reads from that keychain, and the
operator gets its `Offer`, which holds nothing secret. `authority` makes certificates, and `rotation` decides which CAs
are kept.
"""
