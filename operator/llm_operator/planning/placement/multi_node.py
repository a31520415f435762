"""A replica that is larger than one node: tensor parallelism within each node, and stages across them."""

from dataclasses import replace

from llm_operator.api.deployment import Gpu
from llm_operator.api.plan import HostPlan
from llm_operator.api.settings import RuntimeImage
from llm_operator.planning import refusals
from llm_operator.planning.fleet import drivers
from llm_operator.planning.placement import host_limits, options
from llm_operator.planning.placement.obstacles import Obstacle
from llm_operator.planning.placement.options import SPLIT_SIZES, Option
from llm_operator.planning.request import Request
from llm_operator.runtimes.protocol import Recipe

# Unless spec.gpu.pipelineParallel asks for more.
MOST_NODES = 16
INSTALL = "Install LeaderWorkerSet (github.com/kubernetes-sigs/lws)"


def recipes(whole: Recipe, gpu: Gpu) -> list[Recipe]:
    """A node holds one stage, or several if the spec sets their number."""
    if stages := gpu.pipeline_parallel:
        spans = [(stages, nodes) for nodes in range(2, stages + 1) if stages % nodes == 0]
    else:
        spans = [(nodes, nodes) for nodes in range(2, MOST_NODES + 1)]
    return [
        replace(whole, tensor_parallel=tensor, pipeline_parallel=pipeline, nodes=nodes)
        for tensor in ((gpu.tensor_parallel,) if gpu.tensor_parallel else SPLIT_SIZES)
        for pipeline, nodes in spans
    ]


def check_nodes(option: Option, image: RuntimeImage, host: HostPlan, request: Request) -> Obstacle | None:
    needed = option.recipe.nodes
    if needed == 1 or option.offer.pool:
        return None
    alike = options.nodes_for(option, request.spec.gpu)
    if (found := sum(alike.values())) < needed:
        advice = "Add such nodes, or a pool of them."
        return Obstacle(
            refusals.TOO_FEW_NODES, f"needs {needed} such nodes, and the cluster has {found}", advice
        )
    obstacles = []
    for (offer, size), count in sorted(alike.items(), key=repr):
        driver = drivers.image_for([image], offer)
        if (
            obstacle := driver
            if isinstance(driver, Obstacle)
            else host_limits.check_server(request, [size], host)
        ):
            found -= count
            obstacles.append(obstacle)
    return obstacles[0] if found < needed else None


def check_cluster(option: Option, request: Request) -> Obstacle | None:
    """Checked last, so that a refusal names a split that would run."""
    if option.recipe.nodes == 1:
        return None
    if request.single_node:
        message = "would fit, but its nodes cannot share the store's ReadWriteOnce PVC"
        return Obstacle("StoreUnusable", message, "Name a ReadWriteMany PVC or a bucket in spec.store.uri.")
    if not request.has_leader_worker_set:
        message = (
            "would fit, but the cluster has no LeaderWorkerSet CRD, which a replica on several nodes needs"
        )
        return Obstacle("LeaderWorkerSetMissing", message, f"{INSTALL}.")
    return None
