"""The CPUs that a plan's pods ask for, and how they fit the namespace's quotas."""

from collections.abc import Sequence
from typing import NamedTuple

from llm_operator.api.plan import Backend, HostPlan
from llm_operator.api.pods import Resources
from llm_operator.api.quantities import to_millicores
from llm_operator.api.sources import Location
from llm_operator.planning.placement.obstacles import Obstacle
from llm_operator.planning.request import Request
from llm_operator.planning.sizing import kernel_sidecar
from llm_operator.planning.sizing.frontend_workers import CPUS_PER_RANK, LEAST_MILLICORES, STEP_MILLICORES
from llm_operator.runtimes.capabilities import CAPABILITIES

GPU_BUILD_CPUS = 4
# Of the containers that users cannot size. They always have a limit, as a quota may demand one.
INSTALLING_LIMIT, TRANSFER_LIMIT, FETCHING_REQUEST = 1, 4, 1
# At its request alone a container would be throttled in every burst.
LIMIT_FACTOR = 2


def for_server(gpus: int) -> int:
    return CPUS_PER_RANK * gpus or 1


def for_build(gpus: int) -> int:
    return GPU_BUILD_CPUS if gpus else 1


class _Container(NamedTuple):
    """Amounts are in millicores."""

    planned: int
    chosen: Resources

    def amount(self, part: str, factor: int) -> int:
        request, limit = (
            None if each.cpu is None else to_millicores(each.cpu)
            for each in (self.chosen.requests, self.chosen.limits)
        )
        if request is None:
            request = self.planned if limit is None else min(self.planned, limit)
        if part == "requests":
            return request
        return request * factor if limit is None else limit


def within_quota(
    request: Request, backend: Backend, plan: HostPlan, gpus: int = 0, nodes: int = 1
) -> HostPlan | Obstacle:
    """`gpus` are one pod's, and `nodes` the pods of one replica. Only hard limits count."""
    if not any(limit.resource in ("requests.cpu", "limits.cpu") for limit in request.quota_limits):
        return plan
    while obstacle := _check_servers(request, backend, plan, gpus, nodes):
        if plan.frontend_millicores <= LEAST_MILLICORES:
            return obstacle
        # The frontend's request is only for speed, so it is lowered before the plan is refused.
        plan = plan.replace(frontend_millicores=plan.frontend_millicores - STEP_MILLICORES)
    return _check_jobs(request, plan, gpus) or with_limits(request, backend, plan, gpus, nodes)


def with_limits(request: Request, backend: Backend, plan: HostPlan, gpus: int, nodes: int) -> HostPlan:
    """Under a quota on limits.cpu, Kubernetes refuses a pod with a container that has no limit."""
    # Limits are generous only if that leaves room for a rollout, which runs a second set of pods.
    if quota_limit := request.quota_limit("limits.cpu", job=False):
        scaling = request.spec.autoscaling
        replicas = max(scaling.max_replicas if scaling else request.spec.least_replicas, 1)
        needed = 2 * replicas * _replica(request, backend, plan, gpus, nodes, "limits", LIMIT_FACTOR)
        plan = plan.replace(server_cpu_limit_factor=LIMIT_FACTOR if needed <= quota_limit.hard else 1)
    if quota_limit := request.quota_limit("limits.cpu", job=True):
        needed = 2 * _builder(request, gpus).amount("limits", LIMIT_FACTOR)
        plan = plan.replace(build_cpu_limit_factor=LIMIT_FACTOR if needed <= quota_limit.hard else 1)
    return plan


def _builder(request: Request, gpus: int) -> _Container:
    return _Container(1000 * for_build(gpus), request.spec.build.resources)


def _replica(
    request: Request, backend: Backend, plan: HostPlan, gpus: int, nodes: int, part: str, factor: int = 1
) -> int:
    """A pod counts as the sum of its containers, or as its largest init container, plus its sidecar."""
    chosen, store = request.spec.pod.resources, request.platform.store_for(request.spec.store)
    server = _Container(1000 * for_server(gpus), chosen.server).amount(part, factor)
    frontend = _Container(plan.frontend_millicores, chosen.frontend).amount(part, factor)
    first = TRANSFER_LIMIT if Location.parse(store.uri).is_bucket else INSTALLING_LIMIT
    least = 1000 * first if part == "limits" else 0
    has_sidecar = CAPABILITIES[backend].stores_kernels
    sidecar = _Container(0, kernel_sidecar.RESOURCES).amount(part, factor) if has_sidecar else 0
    return max(server + frontend, least) + (nodes - 1) * max(server, least) + nodes * sidecar


def _check_servers(
    request: Request, backend: Backend, plan: HostPlan, gpus: int, nodes: int
) -> Obstacle | None:
    replicas = max(request.spec.least_replicas, 1)
    task = "serve" if replicas == 1 else f"serve {replicas} replicas"
    needs = [
        replicas * _replica(request, backend, plan, gpus, nodes, part) for part in ("requests", "limits")
    ]
    return _check_quota(request, task, needs, "spec.pod.resources.server", job=False)


def _check_jobs(request: Request, plan: HostPlan, gpus: int) -> Obstacle | None:
    if plan.build_memory_mib:
        needs = [_builder(request, gpus).amount(part, 1) for part in ("requests", "limits")]
        if obstacle := _check_quota(request, "build", needs, "spec.build.resources", job=True):
            return obstacle
    return _check_quota(
        request, "fetch the model", [1000 * FETCHING_REQUEST, 1000 * TRANSFER_LIMIT], None, job=True
    )


def _check_quota(
    request: Request, task: str, needs: Sequence[int], field: str | None, *, job: bool
) -> Obstacle | None:
    for part, needed in zip(("requests", "limits"), needs, strict=True):
        if (quota_limit := request.quota_limit(f"{part}.cpu", job=job)) and needed > quota_limit.hard:
            allows = f"ResourceQuota {quota_limit.quota} allows {quota_limit.hard / 1000:g}"
            advice = f"Raise the quota, or lower {field}.{part}.cpu." if field else "Raise the quota."
            return Obstacle(
                "QuotaExceeded", f"needs {needed / 1000:g} of {part}.cpu to {task}, and {allows}", advice
            )
    return None
