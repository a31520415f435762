"""The input and the output of a check: Facts and Finding."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

from llm_operator.api.schema import Object
from llm_operator.cli.doctor.settings import Settings
from llm_operator.hardware.nodes import Node
from llm_operator.hardware.resource_slices import Slice

Level = Literal["ok", "unknown", "warning", "error"]
LEADER_WORKER_SET = "leaderworkerset.x-k8s.io/v1"
MONITORING = "monitoring.coreos.com/v1"
GATEWAY_API = "gateway.networking.k8s.io/v1"
OPENSHIFT = "security.openshift.io/v1"


class Finding(NamedTuple):
    level: Level
    code: str
    message: str
    fix: str = ""
    # The nodes, namespaces or other objects that it is about.
    objects: tuple[str, ...] = ()


@dataclass(frozen=True)
class Unread:
    """Stands in for what could not be read, so that no check takes it for an empty list."""

    what: str
    cause: str

    def finding(self, question: str) -> Finding:
        is_denied = "(Forbidden)" in self.cause
        fix = f"Run doctor as a user who may read {self.what}." if is_denied else "Run doctor again."
        return Finding("unknown", "NotReadable", f"Cannot tell {question}. {self.cause}", fix)


Objects = list[Object] | Unread


@dataclass(frozen=True)
class Release:
    namespace: str
    # None if none is installed.
    controller: Object | Unread | None
    workloads: list[Object] = field(default_factory=list)
    # The workloads or pods that could not be read.
    unread: list[Unread] = field(default_factory=list)
    pods: list[Object] = field(default_factory=list)
    # The watchNamespaces of each other release that was seen, by NAMESPACE/NAME.
    others: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # Set if other namespaces could not be searched for releases.
    unread_others: Unread | None = None
    has_readable_settings: bool = True
    # Set if no values were given, and the agent's DaemonSet could not be read in their place.
    unread_agent: Unread | None = None


@dataclass(frozen=True)
class Facts:
    now: datetime
    version: str
    settings: Settings
    release: Release
    # Each with its kubelet's version.
    nodes: list[tuple[Node, str]] | Unread
    slices: list[Slice] | Unread
    device_classes: Objects
    storage_classes: Objects
    csi_drivers: Objects
    claims: Objects
    api_services: Objects
    daemon_sets: Objects
    cilium_config: Objects
    namespaces: Objects
    crds: Objects
    deployments: Objects
    # The resources of each optional API version. Empty if the cluster does not serve it.
    apis: Mapping[str, set[str] | Unread]


def name_of(item: Object) -> str:
    metadata = item["metadata"]
    return "/".join(filter(None, (metadata.get("namespace"), metadata["name"])))


def names_of(items: Iterable[Object]) -> tuple[str, ...]:
    return tuple(sorted(map(name_of, items)))


def known(items: Objects) -> list[Object]:
    """For a check that has reported the gap already, or only looks for more evidence."""
    return [] if isinstance(items, Unread) else items


def pod_counts(workload: Object) -> tuple[int, int]:
    """The pods that are ready and those that are wanted, of a Deployment, a StatefulSet or a DaemonSet."""
    status = workload.get("status", {})
    if "replicas" in workload["spec"]:
        return status.get("readyReplicas", 0), workload["spec"]["replicas"]
    return status.get("numberReady", 0), status.get("desiredNumberScheduled", 0)
