"""Makes programs trust further certificate authorities, through files and the variables that name them."""

import binascii
import hashlib
import os
import re
import struct

from witnessbox.sandbox.directories import remove

_SYSTEM_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem")
_VARIABLES = (
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
)
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----([A-Za-z0-9+/=\s]+)-----END CERTIFICATE-----")
_JKS_MAGIC, _JKS_VERSION, _JKS_TRUSTED_CERTIFICATE = 0xFEEDFEED, 2, 2
_JKS_KEY = "changeit".encode("utf-16-be") + b"Mighty Aphrodite"  # Java's usual password, and the format's fixed salt.


def trust(certificates: str, folder: str, *, with_java: bool = False) -> dict[str, str]:
    """Writes the files into `folder`, and returns the variables. They replace the image's trust, and so include it."""
    with open(next(filter(os.path.isfile, _SYSTEM_BUNDLES), os.devnull), "rb") as known:
        bundle = known.read() + b"\n" + certificates.encode()
    env = dict.fromkeys(_VARIABLES, _write(f"{folder}/.ca-bundle.pem", bundle))
    if with_java:  # Only where it is needed, as Java prints this variable at each start.
        option = f"-Djavax.net.ssl.trustStore={_write(f'{folder}/.ca-bundle.jks', java_keystore(bundle))}"
        env["JAVA_TOOL_OPTIONS"] = f"{os.environ.get('JAVA_TOOL_OPTIONS', '')} {option}".lstrip()
    return env


def java_keystore(bundle: bytes) -> bytes:
    """Returns the certificates of a PEM bundle in the format JKS, as Java reads no PEM."""
    certificates = list(map(binascii.a2b_base64, _CERTIFICATE.findall(bundle)))
    content = struct.pack("!III", _JKS_MAGIC, _JKS_VERSION, len(certificates)) + b"".join(
        struct.pack("!IH8sQH5sI", _JKS_TRUSTED_CERTIFICATE, 8, b"%08d" % index, 0, 5, b"X.509", len(each)) + each
        for index, each in enumerate(certificates)
    )
    return content + hashlib.sha1(_JKS_KEY + content, usedforsecurity=False).digest()


def _write(path: str, content: bytes) -> str:
    remove(path)  # User code may have left a link there.
    with open(path, "xb") as file:
        file.write(content)
    return path
