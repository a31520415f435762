"""How `vllm serve` spreads a replica over GPUs and nodes, with its own multiprocessing executor and no Ray."""

from llm_operator.portable import launch
from llm_operator.runtimes.engineless import LOOPBACK
from llm_operator.runtimes.protocol import Recipe

# As long as the startup probe. A node that has read its weights waits for the others, by default for 10 minutes.
LOAD_SECONDS = 3600


def flags(recipe: Recipe) -> list[str]:
    across_nodes = [
        f"--nnodes={recipe.nodes}",
        *("--master-addr", launch.node(0)),
        f"--distributed-timeout-seconds={LOAD_SECONDS}",
        f"--cpu-distributed-timeout-seconds={LOAD_SECONDS}",
    ]
    return [
        f"--tensor-parallel-size={recipe.tensor_parallel}",
        f"--pipeline-parallel-size={recipe.pipeline_parallel}",
        *(["--enable-expert-parallel"] if recipe.expert_parallel else []),
        *(["--distributed-executor-backend=mp"] if recipe.ranks > 1 else []),
        *(across_nodes if recipe.nodes > 1 else []),
    ]


def worker_flags(recipe: Recipe) -> list[str]:
    """The leader has the default rank, 0, and the only HTTP server."""
    if recipe.nodes == 1:
        return []
    # It refuses --headless with the count that spec.serving.extraArgs may give.
    return ["--headless", "--api-server-count=0", "--node-rank", launch.OWN_INDEX]


def environment(recipe: Recipe) -> dict[str, str]:
    """Where its message queues, Gloo and NCCL listen. None of them authenticates."""
    if recipe.nodes > 1:
        # The interfaces are left to the chart's multiNode.env.
        return {"VLLM_HOST_IP": launch.OWN_ADDRESS}
    return {"VLLM_HOST_IP": LOOPBACK, "GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
