"""A certificate authority of the proxy: making one, reading one, and signing a host's certificate with it."""

import ipaddress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import Self

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, load_pem_private_key
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from witnessbox.policy.network import hosts

PrivateKey = ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey

_CA_LIFETIME, _HOST_LIFETIME = timedelta(days=730), timedelta(days=7)
_CLOCK_SKEW = timedelta(hours=1)


@dataclass(frozen=True, eq=False)
class Authority:
    key: PrivateKey = field(repr=False)
    chain: list[x509.Certificate]  # From its own certificate to the root.

    @classmethod
    def parse(cls, pem: bytes) -> Self:
        """Reads a key and its certificates. A ValueError's text says what is wrong with them."""
        try:
            key, certificates = load_pem_private_key(pem, None), x509.load_pem_x509_certificates(pem)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            raise ValueError("it needs an unencrypted private key and its certificate, in PEM") from None
        chain = list(dict.fromkeys(certificates))
        if not isinstance(key, PrivateKey) or key.public_key() != chain[0].public_key():
            raise ValueError("its key must be RSA or ECDSA, and belong to its first certificate")
        if not any(isinstance(each.value, x509.BasicConstraints) and each.value.ca for each in chain[0].extensions):
            raise ValueError("its certificate is not a CA's")
        if chain[-1].issuer != chain[-1].subject:  # Many programs trust only a chain that ends in such a certificate.
            raise ValueError("its chain must end in a self-signed certificate")
        return cls(key, chain)

    @cached_property
    def root(self) -> str:
        """The certificate that sandboxes trust, in PEM."""
        return self.chain[-1].public_bytes(Encoding.PEM).decode()

    @property
    def expires_at(self) -> datetime:
        return min(each.not_valid_after_utc for each in self.chain)

    def issue(self, host: str, now: datetime) -> bytes:
        """Returns a new key and a certificate chain for the host, in PEM."""
        key, own = ec.generate_private_key(ec.SECP256R1()), self.chain[0]
        name = x509.IPAddress(ipaddress.ip_address(host)) if hosts.is_address(host) else x509.DNSName(host)
        identifiers = (each.value for each in own.extensions if isinstance(each.value, x509.SubjectKeyIdentifier))
        identifier = next(identifiers, None) or x509.SubjectKeyIdentifier.from_public_key(self.key.public_key())
        certificate = (
            _draft(key, _name("Witnessbox proxy"), own.subject, now, _HOST_LIFETIME)
            .add_extension(x509.SubjectAlternativeName([name]), critical=False)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(identifier), critical=False)
            .sign(self.key, hashes.SHA256())
        )
        return _pem(key, certificate, *self.chain[:-1])


def new_authority(now: datetime) -> bytes:
    """Returns the key and the certificate of a new CA, in PEM."""
    key, name = ec.generate_private_key(ec.SECP256R1()), _name(f"Witnessbox proxy CA {now:%Y-%m-%dT%H:%M:%S.%fZ}")
    usages = ("digital_signature", "content_commitment", "key_encipherment", "data_encipherment", "key_agreement")
    unused = dict.fromkeys((*usages, "encipher_only", "decipher_only"), False)
    certificate = (
        _draft(key, name, name, now, _CA_LIFETIME)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(x509.KeyUsage(key_cert_sign=True, crl_sign=True, **unused), critical=True)
        .sign(key, hashes.SHA256())
    )
    return _pem(key, certificate)


def _draft(
    key: PrivateKey, subject: x509.Name, issuer: x509.Name, now: datetime, lifetime: timedelta
) -> x509.CertificateBuilder:
    builder = x509.CertificateBuilder(
        issuer, subject, key.public_key(), x509.random_serial_number(), now - _CLOCK_SKEW, now + lifetime
    )
    return builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _pem(key: PrivateKey, *certificates: x509.Certificate) -> bytes:
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return private + b"".join(each.public_bytes(Encoding.PEM) for each in certificates)
