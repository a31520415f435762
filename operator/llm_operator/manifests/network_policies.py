"""NetworkPolicies. One denies ingress to all our pods in a namespace, and each deployment's allow it to its servers."""

from collections.abc import Iterable

from llm_operator.api import LLMDeployment, labels
from llm_operator.api.frontend import Ports
from llm_operator.api.peers import Peer
from llm_operator.api.schema import Object
from llm_operator.api.settings import Platform
from llm_operator.manifests import batch_job
from llm_operator.manifests.metadata import child_name, common_labels, owned_by, owner_labels
from llm_operator.manifests.serving.revisions import COMPONENT, WORKER
from llm_operator.manifests.serving.server_pod import native_ports

KIND = "NetworkPolicy"
_NETWORK = "network"
_PORTS = Ports()


def service_ports(pod_specs: Iterable[Object]) -> list[int]:
    """The target ports of a Service in front of these pods. A peer gets them by default."""
    return [_PORTS.openai, *(port.number for port in native_ports(pod_specs) if port.app_protocol)]


def namespace_policy(namespace: str | None, platform: Platform) -> Object:
    """It has no owner, as it must outlast every pod. Without our pods it has no effect."""
    metadata = {"name": f"{labels.MANAGER}-pods", "namespace": namespace, "labels": common_labels(_NETWORK)}
    pods = {"matchLabels": {labels.MANAGED_BY: labels.MANAGER}}
    return _policy(metadata, pods, [_ingress_from(_release_peer("controller", [_PORTS.admin], platform))])


def job_peers(deployment: str) -> list[Peer]:
    """The deployment's evaluate Job, and the namespace's batch Jobs."""
    gate = common_labels("evaluate") | {labels.DEPLOYMENT: deployment}
    return [
        Peer(pod_labels=each, ports=[_PORTS.openai]) for each in (gate, common_labels(batch_job.COMPONENT))
    ]


def named_peers(own: Iterable[Peer], platform: Platform) -> list[Peer]:
    # With no gateway, nobody at all could call a deployment that names no peer.
    return [*([] if platform.has_gateway else [Peer()]), *platform.network_policies.peers, *own]


def server_policy(deployment: LLMDeployment, platform: Platform, pod_specs: Iterable[Object]) -> Object:
    """For every revision, so a change of peers starts no pod."""
    gateway = _release_peer("gateway", [_PORTS.openai, _PORTS.admin], platform)
    peers = [
        *([gateway] if platform.has_gateway else []),
        *job_peers(deployment.metadata.name),
        *named_peers(deployment.spec.peers, platform),
    ]
    pods = {"matchLabels": owner_labels(deployment, COMPONENT)}
    default_ports = service_ports(pod_specs)
    rules = (_ingress_from(peer, default_ports) for peer in peers)
    return _policy(_metadata(deployment, "servers"), pods, rules)


def group_policy(deployment: LLMDeployment) -> Object:
    """MPI and NCCL choose their ports at random."""
    pods = {
        "matchLabels": {labels.MANAGED_BY: labels.MANAGER, labels.DEPLOYMENT: deployment.metadata.name},
        "matchExpressions": [{"key": labels.COMPONENT, "operator": "In", "values": [COMPONENT, WORKER]}],
    }
    within_group = {"from": [{"podSelector": pods}], "ports": [{"protocol": "TCP"}]}
    return _policy(_metadata(deployment, "groups"), pods, [within_group])


def _release_peer(component: str, ports: list[int], platform: Platform) -> Peer:
    pods = {
        labels.NAME: labels.MANAGER,
        labels.INSTANCE: platform.release_name,
        labels.COMPONENT: component,
    }
    return Peer(namespace=platform.release_namespace, pod_labels=pods, ports=ports)


def _ingress_from(peer: Peer, default_ports: Iterable[int] = ()) -> Object:
    source: Object = {"podSelector": {"matchLabels": peer.pod_labels} if peer.pod_labels else {}}
    if peer.namespace:
        # The API server sets this label, so no other namespace can have it.
        source["namespaceSelector"] = {"matchLabels": {"kubernetes.io/metadata.name": peer.namespace}}
    ports = [{"protocol": "TCP", "port": port} for port in peer.ports or default_ports]
    return {"from": [source], "ports": ports}


def _metadata(deployment: LLMDeployment, purpose: str) -> Object:
    return owned_by(deployment, f"{child_name(deployment.metadata.name)}-{purpose}", _NETWORK)


def _policy(metadata: Object, pods: Object, rules: Iterable[Object]) -> Object:
    spec = {"podSelector": pods, "policyTypes": ["Ingress"], "ingress": list(rules)}
    return {"apiVersion": "networking.k8s.io/v1", "kind": KIND, "metadata": metadata, "spec": spec}
