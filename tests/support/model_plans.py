"""Plans for a model on one kind of node."""

from llm_operator.api import LLMDeployment
from llm_operator.api.settings import Platform
from llm_operator.hardware.nodes import read_node
from llm_operator.planning.planner import make_plan
from llm_operator.planning.request import Request
from tests.support.deployments import manifest, node

# Memory in MiB, and the compute capability.
GPUS = {
    "NVIDIA-A100-SXM4-80GB": (81920, 8, 0),
    "NVIDIA-B200": (183359, 10, 0),
    "NVIDIA-H100-80GB-HBM3": (81559, 9, 0),
    "NVIDIA-H100-NVL": (95830, 9, 0),
    "NVIDIA-H200": (143771, 9, 0),
    "NVIDIA-L4": (23034, 8, 9),
    "NVIDIA-L40S": (46068, 8, 9),
}


def gpu_node(product, count, name="gpu-1"):
    memory, major, minor = GPUS[product]
    labels = {
        "product": product,
        "count": count,
        "memory": memory,
        "compute.major": major,
        "compute.minor": minor,
    }
    labelled = {f"nvidia.com/gpu.{name}": str(value) for name, value in labels.items()}
    return node(name, labelled, {"nvidia.com/gpu": str(count)})


def plan_on(facts, product, count=1, edits=None, nodes=1):
    spec = LLMDeployment.from_json(manifest(edits)).spec
    fleet = [read_node(gpu_node(product, count, f"gpu-{number + 1}")) for number in range(nodes)]
    return make_plan(Request(spec, facts, fleet, Platform()))
