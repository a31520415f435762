"""The cluster's keys, certificates and kubeconfig files."""

import base64
import ipaddress
import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from llm_operator.local.paths import API_PORT, API_SERVICE, BRIDGE_ADDRESS, Node

CONTEXT = "llm-operator-local"
API_NAMES = (
    "kubernetes",
    "kubernetes.default",
    "kubernetes.default.svc",
    "kubernetes.default.svc.cluster.local",
)
SIGNS_CERTIFICATES = x509.KeyUsage(
    digital_signature=True,
    key_cert_sign=True,
    crl_sign=False,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    encipher_only=False,
    decipher_only=False,
)


@dataclass(frozen=True)
class Identity:
    key: ec.EllipticCurvePrivateKey
    certificate: x509.Certificate

    @property
    def key_pem(self) -> str:
        return self.key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        ).decode()

    @property
    def certificate_pem(self) -> str:
        return self.certificate.public_bytes(serialization.Encoding.PEM).decode()


def issue(
    subject: str, issuer: Identity | None = None, *, addresses: Sequence[str] = (), names: Sequence[str] = ()
) -> Identity:
    """A CA if there is no issuer, else a client certificate. Addresses or names make it a server's too."""
    key = ec.generate_private_key(ec.SECP256R1())
    signer = issuer.key if issuer else key
    name = x509.Name.from_rfc4514_string(subject)
    now = datetime.now(UTC)
    builder = (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(issuer.certificate.subject if issuer else name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(hours=1))
        .not_valid_after(now + timedelta(days=365))
        .add_extension(x509.BasicConstraints(ca=issuer is None, path_length=None), critical=True)
        # Python 3.13 and later refuse a chain without key identifiers.
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False
        )
    )
    if issuer is None:
        builder = builder.add_extension(SIGNS_CERTIFICATES, critical=True)
    else:
        usages = [ExtendedKeyUsageOID.CLIENT_AUTH]
        hosts = [
            *(x509.IPAddress(ipaddress.ip_address(each)) for each in addresses),
            *map(x509.DNSName, names),
        ]
        if hosts:
            usages.append(ExtendedKeyUsageOID.SERVER_AUTH)
            builder = builder.add_extension(x509.SubjectAlternativeName(hosts), critical=False)
        builder = builder.add_extension(x509.ExtendedKeyUsage(usages), critical=False)
    return Identity(key, builder.sign(signer, hashes.SHA256()))


def kubeconfig(authority: Identity, user: Identity) -> str:
    def encoded(pem: str) -> str:
        return base64.b64encode(pem.encode()).decode()

    cluster = {
        "server": f"https://127.0.0.1:{API_PORT}",
        "certificate-authority-data": encoded(authority.certificate_pem),
    }
    credentials = {
        "client-certificate-data": encoded(user.certificate_pem),
        "client-key-data": encoded(user.key_pem),
    }
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": CONTEXT,
        "contexts": [{"name": CONTEXT, "context": {"cluster": CONTEXT, "user": CONTEXT}}],
        "clusters": [{"name": CONTEXT, "cluster": cluster}],
        "users": [{"name": CONTEXT, "user": credentials}],
    }
    return json.dumps(config, indent=2)


def files(nodes: Sequence[Node]) -> dict[str, str]:
    """NAME.key and NAME.crt for every identity, and NAME.conf for each client of the API server."""
    authority, proxy_authority = issue("CN=kubernetes-ca"), issue("CN=front-proxy-ca")
    clients = {"admin": issue("CN=admin,O=system:masters", authority)}
    for name in ("kube-controller-manager", "kube-scheduler", "kube-proxy"):
        clients[name] = issue(f"CN=system:{name}", authority)
    for node in nodes:
        subject = f"CN=system:node:{node.name},O=system:nodes"
        clients[node.name] = issue(subject, authority, addresses=[node.address])
    others = {
        "ca": authority,
        "front-proxy-ca": proxy_authority,
        "front-proxy": issue("CN=front-proxy", proxy_authority),
        "service-account": issue("CN=service-account"),
        "server": issue(
            "CN=kubernetes", authority, addresses=["127.0.0.1", BRIDGE_ADDRESS, API_SERVICE], names=API_NAMES
        ),
    }
    written = {f"{name}.conf": kubeconfig(authority, client) for name, client in clients.items()}
    for name, identity in (clients | others).items():
        written |= {f"{name}.key": identity.key_pem, f"{name}.crt": identity.certificate_pem}
    return written
