"""Adds CPU limits to a plan when a ResourceQuota that was created later demands limits.cpu."""

from llm_operator.api import LLMDeployment
from llm_operator.controller.decisions import pod_refusals
from llm_operator.controller.decisions.snapshot import Snapshot
from llm_operator.manifests.serving.workloads import group_name
from llm_operator.planning.fleet.quotas import read_quota_limits
from llm_operator.planning.request import Request
from llm_operator.planning.sizing import cpu_requests


def with_demanded_limits(deployment: LLMDeployment, snapshot: Snapshot) -> LLMDeployment:
    """Only once Kubernetes has refused a pod: a LimitRange may give limits, and then nothing need restart."""
    status = deployment.status
    plan = status.plan
    if not (plan and status.model and _was_refused(deployment, snapshot)):
        return deployment
    quota_limits = read_quota_limits(snapshot.all("ResourceQuota"), {})
    request = Request(deployment.spec, status.model.facts, (), snapshot.platform, quota_limits)
    host = cpu_requests.with_limits(
        request, plan.backend, plan.host, *((plan.gpu.count, plan.gpu.nodes) if plan.gpu else (0, 1))
    )
    return deployment.replace(status=status.replace(plan=plan.replace(host=host)))


def _was_refused(deployment: LLMDeployment, snapshot: Snapshot) -> bool:
    """Whether a pod of the present spec's revision, or of its engine's Jobs, was refused for lack of a limit."""
    status = deployment.status
    revision = status.rollout.revision if status.rollout else status.revision
    workloads = (
        snapshot.get("Deployment", revision),
        snapshot.get("LeaderWorkerSet", group_name(revision or "")),
    )
    engine = status.planned and status.planned.engine
    jobs = pod_refusals.unfinished_jobs(engine, snapshot) if engine else []
    refusals = (pod_refusals.refusal_of(each, snapshot) for each in (*workloads, *jobs) if each)
    return any(refusal and refusal.needs_cpu_limit for refusal in refusals)
