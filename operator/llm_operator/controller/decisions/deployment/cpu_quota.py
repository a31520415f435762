"""A quota on limits.cpu that came after the plan."""

from llm_operator.api import LLMDeployment
from llm_operator.controller.decisions.snapshot import Snapshot
from llm_operator.planning.request import Request, read_allowances
from llm_operator.planning.sizing import cpu_requests

_REFUSAL = "must specify limits.cpu"


def with_demanded_limits(deployment: LLMDeployment, snapshot: Snapshot) -> LLMDeployment:
    """Only once Kubernetes has refused a pod: a LimitRange may give limits, and then nothing need restart."""
    status = deployment.status
    plan, ready = status.plan, status.condition("Ready")
    if not (plan and status.model and ready and _REFUSAL in ready.message):
        return deployment
    allowances = read_allowances(snapshot.all("ResourceQuota"), {})
    request = Request(deployment.spec, status.model.facts, (), snapshot.platform, allowances)
    host = cpu_requests.with_limits(
        request, plan.host, *((plan.gpu.count, plan.gpu.nodes) if plan.gpu else (0, 1))
    )
    return deployment.replace(status=status.replace(plan=plan.replace(host=host)))
