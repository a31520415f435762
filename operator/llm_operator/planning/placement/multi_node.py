"""A replica that is larger than one node: stages across the nodes if possible, as that sends the least."""

from dataclasses import replace

from llm_operator.api.deployment import Gpu
from llm_operator.api.plan import HostPlan
from llm_operator.api.settings import RuntimeImage
from llm_operator.planning import refusals
from llm_operator.planning.fleet import drivers
from llm_operator.planning.placement import expert_parallel, host_limits, options
from llm_operator.planning.placement.obstacles import Obstacle
from llm_operator.planning.placement.options import Option
from llm_operator.planning.request import Request
from llm_operator.runtimes.parallelism import MAX_RANKS_PER_NODE
from llm_operator.runtimes.protocol import Recipe, Runtime

# Unless spec.gpu.pipelineParallel asks for more.
MOST_NODES = 16
WIDE_TENSOR_SIZES = (16, 32, 64)
INSTALL = "Install LeaderWorkerSet (github.com/kubernetes-sigs/lws)"


def legal_recipes(whole: Recipe, gpu: Gpu, runtime: Runtime) -> list[Recipe]:
    def legal(recipes: list[Recipe]) -> list[Recipe]:
        decided = (expert_parallel.decide(each, gpu, runtime) for each in recipes)
        return [each for each in decided if not runtime.check_split(each)]

    return legal(_staged(whole, gpu)) or legal(_wide(whole, gpu))


def _wide(whole: Recipe, gpu: Gpu) -> list[Recipe]:
    """Tensor parallelism across full nodes, for a spec that asks for it or a model that has no stages."""
    stages = gpu.pipeline_parallel or 1
    return [
        replace(whole, tensor_parallel=tensor, pipeline_parallel=stages, nodes=nodes)
        for tensor in WIDE_TENSOR_SIZES
        if gpu.tensor_parallel in (None, tensor)
        and (nodes := tensor * stages // MAX_RANKS_PER_NODE) <= MOST_NODES
    ]


def _staged(whole: Recipe, gpu: Gpu) -> list[Recipe]:
    """A node holds one stage, or several if the spec sets their number."""
    if stages := gpu.pipeline_parallel:
        spans = [(stages, nodes) for nodes in range(2, stages + 1) if stages % nodes == 0]
    else:
        spans = [(nodes, nodes) for nodes in range(2, MOST_NODES + 1)]
    return [
        replace(whole, tensor_parallel=tensor, pipeline_parallel=pipeline, nodes=nodes)
        for tensor in options.tensor_sizes(gpu)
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
            else host_limits.check_server(request, image.backend, [size], host)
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
