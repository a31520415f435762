"""The Service that clients use, and each revision's own."""

from collections.abc import Iterable

from llm_operator.api import LLMDeployment, labels
from llm_operator.api.schema import Object
from llm_operator.manifests.metadata import owned_by
from llm_operator.manifests.serving.revisions import COMPONENT, Revision, revision_metadata, selector
from llm_operator.manifests.serving.server_pod import native_ports


def url(deployment: LLMDeployment, service: str | None = None) -> str:
    return f"http://{service or deployment.metadata.name}.{deployment.metadata.namespace}.svc/v1"


def public_service(
    deployment: LLMDeployment, revision: str | None, behind: Iterable[Revision], *, with_canary: bool = False
) -> Object:
    """With no revision it selects no pod. With a canary it selects all of the deployment's servers.

    It has the ports of every revision `behind` it. A named target port leads only to the pods that have it.
    """
    metadata = owned_by(deployment, deployment.metadata.name, COMPONENT)
    if not with_canary:
        return _service(metadata, selector(deployment, revision or "none"), behind)
    servers = {labels.DEPLOYMENT: deployment.metadata.name, labels.COMPONENT: COMPONENT}
    return _service(metadata | {"annotations": {labels.REVISION: revision}}, servers, behind)


def private_service(deployment: LLMDeployment, revision: Revision) -> Object:
    return _service(revision_metadata(deployment, revision), selector(deployment, revision.name), [revision])


def _service(metadata: Object, pods: dict[str, str], behind: Iterable[Revision]) -> Object:
    native = native_ports(revision.template["spec"] for revision in behind)
    offered = [("http", 80, "http"), *(port for port in native if port.app_protocol)]
    ports = [
        {"name": name, "port": number, "targetPort": name, "protocol": "TCP", "appProtocol": protocol}
        for name, number, protocol in offered
    ]
    spec = {"selector": pods, "ports": ports}
    return {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}
