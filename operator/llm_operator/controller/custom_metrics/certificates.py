"""Self-signed serving certificates. The API server is told to trust all that the Secret holds."""

import base64
import contextlib
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

LIFETIME = timedelta(days=365)
RENEW_AFTER = timedelta(days=240)
# A new certificate is trusted for this long before it is served.
OVERLAP = timedelta(days=7)
CLOCK_SKEW = timedelta(hours=1)


class Certificate(NamedTuple):
    issued: datetime
    expires: datetime
    public: bytes
    with_key: bytes


def _parse(pem: bytes) -> Certificate:
    certificate = x509.load_pem_x509_certificate(pem)
    if serialization.load_pem_private_key(pem, None).public_key() != certificate.public_key():
        raise ValueError("the private key does not match the certificate")
    issued = certificate.not_valid_before_utc + CLOCK_SKEW
    public = certificate.public_bytes(serialization.Encoding.PEM)
    return Certificate(issued, certificate.not_valid_after_utc, public, pem)


def issue(host: str, now: datetime) -> Certificate:
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"llm-operator {now:%Y-%m-%d %H:%M:%S}")])
    certificate = (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - CLOCK_SKEW)
        .not_valid_after(now + LIFETIME)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return _parse(certificate.public_bytes(pem) + private)


def from_secret(data: Mapping[str, str], now: datetime) -> list[Certificate]:
    """Oldest first, without what is damaged or has expired."""
    found = []
    for text in data.values():
        with contextlib.suppress(ValueError, TypeError):
            found.append(_parse(base64.b64decode(text)))
    return sorted(each for each in found if each.issued - CLOCK_SKEW <= now < each.expires)


def to_secret(certificates: Sequence[Certificate]) -> dict[str, str]:
    return {
        f"{each.issued:%Y%m%dT%H%M%S}.pem": base64.b64encode(each.with_key).decode() for each in certificates
    }


def renewed(certificates: Sequence[Certificate], host: str, now: datetime) -> list[Certificate]:
    is_due = not certificates or now >= certificates[-1].issued + RENEW_AFTER
    return [*certificates, issue(host, now)] if is_due else [*certificates]


def to_serve(certificates: Sequence[Certificate], now: datetime) -> Certificate:
    return max((each for each in certificates if now >= each.issued + OVERLAP), default=certificates[0])


def bundle(certificates: Sequence[Certificate]) -> str:
    return base64.b64encode(b"".join(each.public for each in certificates)).decode()
