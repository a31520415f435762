"""The workers, CPU and memory that a replica's frontend needs to keep up with the GPUs."""

import math
from collections.abc import Iterable

from llm_operator.api.plan import HostPlan
from llm_operator.api.pods import Resources
from llm_operator.api.quantities import parse_quantity, to_mib
from llm_operator.planning.fleet.gpu_kinds import Host

CPUS_PER_RANK = 2
# Below what benchmarks/streams.py measures, which leaves room for prompts and for slower cores.
TOKENS_PER_CORE_SECOND = 3500
LEAST_MILLICORES, STEP_MILLICORES = 500, 250
MOST_WORKERS = 8
# Of a node's CPUs. The rest is for its DaemonSets.
USABLE_SHARE = 0.8
# Where the node's size is not known, a larger request might never be scheduled.
UNKNOWN_ROOM_CORES = 1
FIRST_WORKER_MIB, FURTHER_WORKER_MIB = 768, 128


def with_frontend(plan: HostPlan, tokens_per_second: float, hosts: Iterable[Host], gpus: int) -> HostPlan:
    """The request leaves every GPU of the smallest node usable. With no limit, workers can take idle cores too."""
    cores = min(tokens_per_second / TOKENS_PER_CORE_SECOND, MOST_WORKERS)
    rooms = (
        gpus * (USABLE_SHARE * host.cpus_per_gpu - CPUS_PER_RANK) if host.cpus_per_gpu else UNKNOWN_ROOM_CORES
        for host in hosts
    )
    steps = 1000 / STEP_MILLICORES
    granted = min(math.ceil(cores * steps), math.floor(min(rooms, default=UNKNOWN_ROOM_CORES) * steps))
    return plan.replace(
        frontend_workers=max(1, math.ceil(cores)),
        frontend_millicores=max(LEAST_MILLICORES, granted * STEP_MILLICORES),
    )


def workers(plan: HostPlan, chosen: Resources) -> int:
    """One for each core that the user requests, or else as planned, and no more than the limits allow."""
    request, limits = chosen.requests.cpu, chosen.limits
    bounds = [plan.frontend_workers if request is None else math.ceil(parse_quantity(request)), MOST_WORKERS]
    if limits.cpu is not None:
        bounds.append(math.ceil(parse_quantity(limits.cpu)))
    if limits.memory is not None:
        bounds.append(1 + (to_mib(limits.memory) - FIRST_WORKER_MIB) // FURTHER_WORKER_MIB)
    return max(1, min(bounds))


def memory_mib(plan: HostPlan, chosen: Resources) -> int:
    return FIRST_WORKER_MIB + (workers(plan, chosen) - 1) * FURTHER_WORKER_MIB
