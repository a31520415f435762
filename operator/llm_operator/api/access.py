"""LLMAccessKey: an API key for the gateway, with its model allowlist and rate limits."""

import hashlib
import re
import secrets
from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field, field_validator

from llm_operator.api.schema import Schema, Timestamp
from llm_operator.api.status import Metadata

ServedName = Annotated[str, Field(max_length=256, pattern=r"^[A-Za-z0-9][-A-Za-z0-9_./:]*$")]
_RFC_3339 = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?(Z|[-+][0-9]{2}:[0-9]{2})$"
_BOUND_TOKEN = re.compile(r"llm_([-a-z0-9]{1,63})_[0-9a-f]{48}")
# So that a key's usage and audit lines belong to one token.
_IMMUTABLE = {"rule": "self == oldSelf", "message": "cannot be changed; create a new key and delete this one"}
INDEX_DIGITS = 16


def new_token(namespace: str) -> str:
    """The token contains its namespace, so copying its hash into another namespace has no effect."""
    return f"llm_{namespace}_{secrets.token_hex(24)}"


def namespace_of(token: str) -> str | None:
    bound = _BOUND_TOKEN.fullmatch(token)
    return bound[1] if bound else None


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()


def index_of(token: str) -> str:
    """The prefix that the token's hash has in every namespace, so that the gateway need not try them all."""
    return _sha256(token)[:INDEX_DIGITS]


def hash_of(token: str, namespace: str) -> str:
    """The hash is valid in one namespace, and cannot be computed for another without the token.

    A namespace has no colon, so no two pairs of namespace and token give the same text.
    """
    if namespace_of(token) == namespace:
        return _sha256(token)
    return index_of(token) + _sha256(f"{namespace}:{token}")[INDEX_DIGITS:]


class AccessKeySpec(Schema):
    sha256: str = Field(
        max_length=64,
        pattern=r"^[0-9a-fA-F]{64}$",
        json_schema_extra={"x-kubernetes-validations": [dict(_IMMUTABLE)]},
        description="Hash of the bearer token in 64 hex digits, as `llm-operator keys create` prints it for this"
        " namespace. Immutable.",
    )
    models: list[ServedName] | None = Field(
        None,
        max_length=256,
        description="Allowlist of the models that the key may call. An LLMDeployment's name covers its aliases"
        " and adapters. Default: all models in the namespace. An empty list allows none.",
    )
    requests_per_minute: int | None = Field(
        None, ge=1, le=10**9, description="Rate limit on requests, over a sliding minute. Default: no limit."
    )
    tokens_per_minute: int | None = Field(
        None,
        ge=1,
        le=10**12,
        description="Rate limit on prompt plus output tokens, over a sliding minute. Default: no limit.",
    )
    max_concurrent: int | None = Field(
        None,
        ge=1,
        le=10**6,
        description="Limit on concurrent requests, running or queued. Default: no limit.",
    )
    expires_at: Timestamp | None = Field(
        None,
        pattern=_RFC_3339,
        description="When the key expires, in RFC 3339 format, such as 2030-01-31T00:00:00Z. Default: never.",
    )

    @field_validator("expires_at")
    @classmethod
    def _is_valid_date(cls, value: str | None) -> str | None:
        """The API server checks this through the field's format."""
        if value:
            datetime.fromisoformat(value)
        return value


class LLMAccessKey(Schema):
    """An API key for calling this namespace's models through the gateway. It holds only the token's hash,
    so it is safe to commit to Git.
    """

    api_version: Literal["llmoperator.dev/v1alpha1"]
    kind: Literal["LLMAccessKey"]
    metadata: Metadata
    spec: AccessKeySpec
