"""Which pods may call serving pods directly, bypassing the gateway."""

import ipaddress
from typing import Annotated

from pydantic import Field, field_validator

from llm_operator.api.pods import keys_rule
from llm_operator.api.schema import LabelValue, Namespace, Schema

_CIDR = r"^([0-9]{1,3}(\.[0-9]{1,3}){3}|[0-9a-fA-F]*:[0-9a-fA-F:]+)/[0-9]{1,3}$"


class Peer(Schema):
    """Pods that may call the deployment directly, with no API key."""

    namespace: Namespace | None = Field(
        None, description="Namespace of the calling pods. Default: the deployment's own."
    )
    pod_labels: dict[str, LabelValue] = Field(
        {},
        max_length=16,
        description="Labels that the calling pods must have. Default: every pod in the namespace.",
    )
    ports: list[Annotated[int, Field(ge=1, le=65535)]] | None = Field(
        None,
        min_length=1,
        max_length=16,
        description="TCP ports of the serving pods that they may use. Default: 8080, and Triton's 8000 and 8001"
        " where it runs. Metrics are on 8081, and Triton's on 8002.",
    )

    rules = (keys_rule("podLabels", "pod_labels"),)


class NetworkPolicies(Schema):
    enabled: bool = True
    peers: list[Peer] = Field(
        [], max_length=32, description="Pods that may call every deployment directly, with no API key."
    )
    trusted_cidrs: list[Annotated[str, Field(max_length=43, pattern=_CIDR)]] = Field(
        [],
        max_length=32,
        description="Source CIDRs that serving pods accept without authentication, for when NAT or a service mesh"
        " hides the caller's address. Only the NetworkPolicies or the mesh then keep others out.",
    )

    @field_validator("trusted_cidrs")
    @classmethod
    def _are_networks(cls, cidrs: list[str]) -> list[str]:
        for each in cidrs:
            ipaddress.ip_network(each, strict=False)
        return cidrs
