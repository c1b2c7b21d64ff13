"""Imports aiohttp without the 50 ms that it spends on the system's certificates."""

import os
from importlib import import_module

_VARIABLE = "SSL_CERT_FILE"


def import_aiohttp() -> None:
    """Its default TLS context then lacks them. The SDK never uses that one, and gives each session its own."""
    before = os.environ.get(_VARIABLE)
    os.environ[_VARIABLE] = os.devnull
    try:
        import_module("aiohttp")
    finally:
        if before is None:
            del os.environ[_VARIABLE]
        else:
            os.environ[_VARIABLE] = before
