"""The gateway authenticates to a pod with a proof: an Ed25519 signature of that pod's uid.

The API server chooses uids, so a tenant who reads the proof sent to its own pod can use it on no other pod.
"""

import base64
from typing import Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from llm_operator.api.schema import Object

_ENTRY = "ed25519"


def _message(pod_uid: str) -> bytes:
    return f"llm-operator gateway to pod {pod_uid}".encode()


def _text(data: bytes) -> str:
    return base64.b64encode(data).decode()


class SigningKey:
    def __init__(self, private: Ed25519PrivateKey | None = None) -> None:
        self._private = private or Ed25519PrivateKey.generate()
        self.public = _text(self._private.public_key().public_bytes_raw())

    @classmethod
    def from_secret(cls, secret: Object | None) -> Self | None:
        """None if the Secret is missing, empty or damaged."""
        try:
            data = base64.b64decode((secret or {}).get("data", {}).get(_ENTRY, ""))
            return cls(Ed25519PrivateKey.from_private_bytes(data))
        except ValueError:
            return None

    def to_data(self) -> dict[str, str]:
        return {_ENTRY: _text(self._private.private_bytes_raw())}

    def proof(self, pod_uid: str) -> str:
        return _text(self._private.sign(_message(pod_uid)))


def is_valid(proof: str, pod_uid: str, public: str) -> bool:
    try:
        key = Ed25519PublicKey.from_public_bytes(base64.b64decode(public))
        key.verify(base64.b64decode(proof), _message(pod_uid))
    except (ValueError, InvalidSignature):
        return False
    return True
