"""Everything that one revision consists of."""

from llm_operator.api import LLMDeployment
from llm_operator.api.schema import Object
from llm_operator.manifests.serving import hpa, revisions, services, workloads
from llm_operator.manifests.serving.revisions import Revision


def revision_objects(
    deployment: LLMDeployment, revision: Revision, replicas: int, *, autoscaled: bool
) -> list[Object]:
    objects = [
        revisions.record(deployment, revision),
        workloads.workload(deployment, revision, replicas),
        workloads.disruption_budget(deployment, revision),
        services.private_service(deployment, revision),
    ]
    if autoscaled and (scaling := deployment.spec.autoscaling):
        objects.append(hpa.autoscaler(deployment, revision, scaling))
    return objects
