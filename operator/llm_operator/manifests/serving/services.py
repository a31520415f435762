"""The Service that clients use, and each revision's own."""

from llm_operator.api import LLMDeployment, labels
from llm_operator.api.schema import Object
from llm_operator.manifests.metadata import owned_by
from llm_operator.manifests.serving.revisions import COMPONENT, Revision, revision_metadata, selector

_PORTS = [
    {"name": name, "port": port, "targetPort": name, "protocol": "TCP", "appProtocol": protocol}
    for name, port, protocol in (
        ("http", 80, "http"),
        ("triton-http", 8000, "http"),
        ("triton-grpc", 8001, "grpc"),
    )
]


def url(deployment: LLMDeployment, service: str | None = None) -> str:
    return f"http://{service or deployment.metadata.name}.{deployment.metadata.namespace}.svc/v1"


def public_service(deployment: LLMDeployment, revision: str | None, *, with_canary: bool = False) -> Object:
    """With no revision it selects no pod. With a canary it selects all of the deployment's servers."""
    metadata = owned_by(deployment, deployment.metadata.name, COMPONENT)
    if not with_canary:
        return _service(metadata, selector(deployment, revision or "none"))
    servers = {labels.DEPLOYMENT: deployment.metadata.name, labels.COMPONENT: COMPONENT}
    return _service(metadata | {"annotations": {labels.REVISION: revision}}, servers)


def private_service(deployment: LLMDeployment, revision: Revision) -> Object:
    return _service(revision_metadata(deployment, revision), selector(deployment, revision.name))


def _service(metadata: Object, pods: dict[str, str]) -> Object:
    spec = {"selector": pods, "ports": _PORTS}
    return {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}
