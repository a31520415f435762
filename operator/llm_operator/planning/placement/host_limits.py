"""Checks a pod's host memory and disk against the nodes, and its memory and GPUs against ResourceQuotas."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from llm_operator.api.deployment import DeploymentSpec
from llm_operator.api.plan import Backend, HostPlan
from llm_operator.api.pods import Resources, Scratch
from llm_operator.api.quantities import to_mib
from llm_operator.api.sources import Location
from llm_operator.planning.fleet.gpu_kinds import Host
from llm_operator.planning.placement.obstacles import Obstacle
from llm_operator.planning.request import Request
from llm_operator.planning.sizing import frontend_workers, kernel_sidecar
from llm_operator.portable import kernels
from llm_operator.runtimes.capabilities import CAPABILITIES
from llm_operator.runtimes.protocol import Objection

# The planned memory is an estimate: the scheduler reserves that, and the container may take more.
MEMORY_LIMIT_FACTOR = 1.5
_FIELDS = {
    "build": ("spec.build.resources", "spec.build.scratch"),
    "serve": ("spec.pod.resources.server", "spec.pod.scratch"),
}


def _requested(resources: Resources, amount: str, planned_mib: int) -> int:
    request, limit = getattr(resources.requests, amount), getattr(resources.limits, amount)
    if request is not None:
        return to_mib(request)
    return planned_mib if limit is None else min(planned_mib, to_mib(limit))


def _memory_limit(resources: Resources, planned_mib: int) -> int:
    if resources.limits.memory is not None:
        return to_mib(resources.limits.memory)
    return max(math.ceil(planned_mib * MEMORY_LIMIT_FACTOR), _requested(resources, "memory", planned_mib))


def _memory_field(spec: DeploymentSpec, task: str, part: str) -> str:
    """What to lower, so that the pod asks for less memory."""
    serves = task == "serve"
    field = f"{_FIELDS['serve' if serves else 'build'][0]}.{part}.memory"
    return f"spec.serving.kvCacheOffload or {field}" if serves and spec.serving.kv_cache_offload else field


def _check_hosts(
    spec: DeploymentSpec, hosts: Iterable[Host], task: str, memory_mib: int, disk_mib: int
) -> Obstacle | None:
    field, scratch = _memory_field(spec, task, "requests"), _FIELDS[task][1]

    def shortage(host: Host) -> Obstacle | None:
        if host.memory_mib is not None and memory_mib > host.memory_mib:
            numbers = f"needs {memory_mib:,} MiB of host memory and has {host.memory_mib:,} MiB"
            return Obstacle("HostTooSmall", numbers, f"Add a larger node, or lower {field}.")
        if host.disk_mib is not None and disk_mib > host.disk_mib:
            numbers = f"needs {disk_mib:,} MiB of disk to {task} and has {host.disk_mib:,} MiB"
            return Obstacle("HostTooSmall", numbers, f"Name a storage class in {scratch}.")
        return None

    shortages = [
        shortage(host) for host in sorted(hosts, key=lambda host: (host.memory_mib or 0, host.disk_mib or 0))
    ]
    return shortages[-1] if shortages and all(shortages) else None


def check_job(
    spec: DeploymentSpec, hosts: Iterable[Host], memory_mib: int, scratch_mib: int
) -> Obstacle | None:
    resources = spec.build.resources
    disk = 0 if spec.build.scratch else _requested(resources, "ephemeral_storage", scratch_mib)
    return _check_hosts(spec, hosts, "build", _requested(resources, "memory", memory_mib), disk)


def _is_in_a_bucket(request: Request) -> bool:
    """Then a pod copies what it needs of the store to its own disk."""
    return Location.parse(request.platform.store_for(request.spec.store).uri).is_bucket


def build_disk_mib(request: Request, plan: HostPlan) -> int:
    return plan.scratch_mib and plan.scratch_mib + (plan.store_mib if _is_in_a_bucket(request) else 0)


class ServerDisk(NamedTuple):
    scratch_mib: int
    # The packed kernels are on the node's disk even if the scratch space is a volume.
    archive_mib: int

    def on_node_mib(self, scratch: Scratch | None) -> int:
        return self.archive_mib + (0 if scratch else self.scratch_mib)


def server_disk(backend: Backend, plan: HostPlan, adapters: int, *, in_bucket: bool) -> ServerDisk:
    staged = (plan.served_mib if in_bucket else 0) + adapters * plan.adapter_disk_mib
    kernels_mib = kernels.MAX_MIB if CAPABILITIES[backend].stores_kernels else 0
    return ServerDisk(staged + kernels_mib, kernels_mib)


def server_memory_mib(spec: DeploymentSpec, plan: HostPlan) -> int:
    return plan.server_memory_mib + len(spec.adapters) * plan.adapter_memory_mib + spec.serving.offload_mib


def check_offload(spec: DeploymentSpec) -> Objection | None:
    """The server pins all of that memory when it starts, so the container must have more."""
    resources, offload = spec.pod.resources.server, spec.serving.offload_mib
    for part, amount in (("limits", resources.limits.memory), ("requests", resources.requests.memory)):
        if offload and amount is not None and to_mib(amount) <= offload:
            return Objection(
                "UnsupportedOption",
                f"spec.pod.resources.server.{part}.memory is {amount}, which leaves the server nothing beyond "
                f"spec.serving.kvCacheOffload of {spec.serving.kv_cache_offload}. Raise it, or remove it.",
            )
    return None


def check_server(
    request: Request, backend: Backend, hosts: Iterable[Host], plan: HostPlan
) -> Obstacle | None:
    pod = request.spec.pod
    use = server_disk(backend, plan, len(request.spec.adapters), in_bucket=_is_in_a_bucket(request))
    planned = use.on_node_mib(pod.scratch)
    memory = _requested(pod.resources.server, "memory", server_memory_mib(request.spec, plan))
    disk = _requested(pod.resources.server, "ephemeral_storage", planned) if planned else 0
    return _check_hosts(request.spec, hosts, "serve", memory, disk)


def check_scratch(request: Request, plan: HostPlan) -> Obstacle | None:
    spec, needed = request.spec, build_disk_mib(request, plan)
    size = spec.build.scratch.size if spec.build.scratch else None
    if size is None or to_mib(size) >= needed:
        return None
    given = f"spec.build.scratch.size is {size} ({to_mib(size):,} MiB)"
    advice = f"Raise that to {math.ceil(needed / 1024)}Gi, or leave it out."
    return Obstacle("HostTooSmall", f"needs {needed:,} MiB of disk to build, and {given}", advice)


def check_memory_quota(request: Request, backend: Backend, plan: HostPlan) -> Obstacle | None:
    """Each pod by itself, against the hard limit."""
    build, serve = request.spec.build.resources, request.spec.pod.resources
    pods = {
        "build": [(build, plan.build_memory_mib)] if plan.build_memory_mib else [],
        "calibrate": [(build, plan.quantize_memory_mib)] if plan.quantize_memory_mib else [],
        "serve": [
            (serve.server, server_memory_mib(request.spec, plan)),
            (serve.frontend, frontend_workers.memory_mib(plan, serve.frontend)),
            *([(kernel_sidecar.RESOURCES, 0)] if CAPABILITIES[backend].stores_kernels else []),
        ],
    }
    for part in ("requests", "limits"):
        needs = {
            task: sum(
                _requested(chosen, "memory", mib) if part == "requests" else _memory_limit(chosen, mib)
                for chosen, mib in containers
            )
            for task, containers in pods.items()
        }
        for task in sorted(needs, key=needs.__getitem__, reverse=True):
            quota_limit = request.quota_limit(f"{part}.memory", job=task != "serve")
            if quota_limit is None or needs[task] <= quota_limit.hard:
                continue
            allows = f"ResourceQuota {quota_limit.quota} allows {quota_limit.hard:,} MiB"
            field = _memory_field(request.spec, task, part)
            message = f"needs {needs[task]:,} MiB of {part}.memory to {task}, and {allows}"
            return Obstacle("QuotaExceeded", message, f"Raise the quota, or lower {field}.")
    return None


def check_quota(request: Request, resource: str, needed: int, *, job: bool) -> Obstacle | None:
    quota_limit = request.quota_limit(resource, job=job)
    if quota_limit is None or needed <= quota_limit.free:
        return None
    left = f"ResourceQuota {quota_limit.quota} leaves {quota_limit.free} of {quota_limit.hard}"
    return Obstacle(
        "QuotaExceeded", f"needs {needed} {resource}, and {left}", "Raise the quota, or free what holds it."
    )
