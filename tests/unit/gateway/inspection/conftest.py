import ssl
from datetime import UTC, datetime

import pytest

from unit.support.gateway_rig import HOST, certificate, read_head, running
from witnessbox.gateway.credentials.authority import Authority, new_authority
from witnessbox.wire.messages.core import Rule
from witnessbox.wire.messages.gateway import Injection


class Opened:
    """A gateway where sandbox `a` has a credential for HOST. Tests play the client and the server."""

    value, placeholder = b"sk-live/0123456789+abcdef", b"witnessbox-placeholder-a"

    def __init__(self, rig, files):
        self.rig, self.files = rig, files
        self.authority = Authority.parse(new_authority(datetime.now(UTC)))
        rig.in_loop(lambda: rig.keychain.set_authorities([self.authority]))
        self.store(self.value)
        self.grant()

    def store(self, value):
        self.rig.in_loop(lambda: self.rig.keychain.set_values({"secret/key": value}))

    def grant(self, *hosts, is_plain=False, ca_bundle=None, port=None, **limits):
        rules = [Rule(HOST, [port or self.rig.port], **limits)]
        bundle = self.files[0].read_text() if ca_bundle is None else ca_bundle
        injection = Injection(
            "api", self.placeholder.decode(), "secret/key", "authorization", rules, rules * is_plain, bundle
        )
        self.rig.grant(*hosts, injections=[injection], proxy_ca=self.authority.root)

    def connect(self):
        """Returns the client's end, which has made its handshake, and the server's, which has not."""
        client, server = self.rig.tunnel()
        context = ssl.create_default_context(cadata=self.authority.root)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return self.rig.keep(context.wrap_socket(client, server_hostname=HOST)), server

    def secure(self, server):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*self.files)
        return self.rig.keep(context.wrap_socket(server, server_side=True))

    def head(self, line=b"GET /v1/a", fields=b"", token=None):
        token = b"Bearer " + self.placeholder if token is None else token
        return b"%s HTTP/1.1\r\nHost: %s\r\nAuthorization: %s\r\n%s\r\n" % (line, HOST.encode(), token, fields)

    def request(self, *parts, **options):
        """Sends a request's head. Returns both ends, and the head that the server got."""
        client, server = self.connect()
        client.sendall(self.head(*parts, **options))
        server = self.secure(server)
        return client, server, read_head(server)


@pytest.fixture(scope="session")
def server_files(tmp_path_factory):
    return certificate(tmp_path_factory.mktemp("server"), f"DNS:{HOST}")


@pytest.fixture
def opened(server_files):
    with running(ca_file=server_files[0]) as rig:
        yield Opened(rig, server_files)
