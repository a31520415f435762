"""Who may reach serving pods directly, past the gateway."""

import ipaddress
from typing import Annotated

from pydantic import Field, field_validator

from llm_operator.api.pods import keys_rule
from llm_operator.api.schema import LabelValue, Namespace, Schema

_CIDR = r"^([0-9]{1,3}(\.[0-9]{1,3}){3}|[0-9a-fA-F]*:[0-9a-fA-F:]+)/[0-9]{1,3}$"


class Peer(Schema):
    """Pods that may call the deployment with no key. A change starts no pod."""

    namespace: Namespace | None = Field(None, description="Default: the deployment's own.")
    pod_labels: dict[str, LabelValue] = Field(
        {}, max_length=16, description="Labels that the pods must have. Default: every pod there."
    )
    ports: list[Annotated[int, Field(ge=1, le=65535)]] | None = Field(
        None,
        min_length=1,
        max_length=16,
        description="TCP ports of the serving pods. Default: 8080, 8000 and 8001, to which the Service leads."
        " Metrics are on 8081 and 8002.",
    )

    rules = (keys_rule("podLabels", "pod_labels"),)


class NetworkPolicies(Schema):
    enabled: bool = True
    peers: list[Peer] = Field([], max_length=32, description="Let into every deployment.")
    trusted_cidrs: list[Annotated[str, Field(max_length=43, pattern=_CIDR)]] = Field(
        [],
        max_length=32,
        description="Source addresses that serving pods accept with no check, where NAT or a mesh hides the"
        " caller. Only the NetworkPolicies or the mesh then keep others out.",
    )

    @field_validator("trusted_cidrs")
    @classmethod
    def _are_networks(cls, cidrs: list[str]) -> list[str]:
        for each in cidrs:
            ipaddress.ip_network(each, strict=False)
        return cidrs
