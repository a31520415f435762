"""Made-up nodes of every kind, labelled as GPU Feature Discovery documents it."""

from llm_operator.api.settings import Platform
from llm_operator.hardware.nodes import read_node
from llm_operator.planning.fleet.inventory import inventory
from tests.support.deployments import node

H100, A100, L40S, L4, T4 = (
    "NVIDIA-H100-80GB-HBM3",
    "NVIDIA-A100-SXM4-80GB",
    "NVIDIA-L40S",
    "NVIDIA-L4",
    "Tesla-T4",
)
# MiB and compute capability.
CARDS = {H100: (81559, 90), A100: (81920, 80), L40S: (46068, 89), L4: (23034, 89), T4: (15360, 75)}
H100_SLICES = {"1g.10gb": 9984, "2g.20gb": 20096, "3g.40gb": 40320}


def nvidia(labels):
    return {f"nvidia.com/{key}": str(value) for key, value in labels.items()}


def whole(name, product=H100, count=8, *, group=None, driver=590, labels=None, memory="2Ti"):
    """`group` is the agent's finding; None stands for a node without the agent."""
    mib, capability = CARDS[product]
    own = {
        "gpu.product": product,
        "gpu.count": count,
        "gpu.memory": mib,
        "gpu.replicas": 1,
        "gpu.sharing-strategy": "none",
        "gpu.compute.major": capability // 10,
        "gpu.compute.minor": capability % 10,
        "cuda.driver-version.major": driver,
    }
    links = {
        "llmoperator.dev/nvlink-group": str(group),
        "llmoperator.dev/nvlink-all": str(group == count).lower(),
    }
    return node(name, nvidia(own) | (links if group else {}) | (labels or {}), nvidia({"gpu": count}), memory)


def changed(base, labels=None, resources=None):
    """Names are under nvidia.com/. `resources` replaces the node's GPUs."""
    amounts = base["status"]["allocatable"]
    gpus = amounts if resources is None else nvidia(resources)
    return node(
        base["metadata"]["name"], base["metadata"]["labels"] | nvidia(labels or {}), gpus, amounts["memory"]
    )


def mig_single(name, profile="3g.40gb", count=2):
    labels = {
        "gpu.product": f"{H100}-MIG-{profile}",
        "gpu.memory": H100_SLICES[profile],
        "mig.strategy": "single",
    }
    return changed(whole(name, count=count), labels)


def mig_mixed(name, profiles=tuple(H100_SLICES), uncut=0):
    """One card is cut into two of each profile, more than a real one holds."""
    labels, resources = {"mig.strategy": "mixed", "gpu.replicas": int(uncut > 0)}, {"gpu": uncut}
    for profile in profiles:
        own = {"product": f"{H100}-MIG-{profile}", "memory": H100_SLICES[profile], "count": 2, "replicas": 1}
        labels |= {f"mig-{profile}.{key}": value for key, value in own.items()}
        resources[f"mig-{profile}"] = 2
    return changed(whole(name, count=uncut + 1), labels, resources)


def shared(base, shares, strategy="time-slicing", *, renamed=False, resource="gpu"):
    labels = base["metadata"]["labels"]
    product, devices = labels[f"nvidia.com/{resource}.product"], int(labels[f"nvidia.com/{resource}.count"])
    own = {
        "product": product if renamed else f"{product}-SHARED",
        "replicas": shares,
        "sharing-strategy": strategy,
    }
    amounts = (
        {resource: 0, f"{resource}.shared": devices * shares} if renamed else {resource: devices * shares}
    )
    return changed(base, {f"{resource}.{key}": value for key, value in own.items()}, amounts)


def vgpu(name, gib=40, count=1):
    labels = {"gpu.product": f"GRID-A100-{gib}C", "gpu.memory": gib * 1024, "vgpu.present": "true"}
    return changed(whole(name, A100, count), labels)


def tainted(base, key, value=None, effect="NoSchedule"):
    return base | {"spec": {"taints": [{"key": key, "value": value, "effect": effect}]}}


def cordoned(base):
    return base | {"spec": {"unschedulable": True}}


def pool(name="h100", product=H100, **rest):
    return {"name": name, "product": product, "nodeSelector": {"pool": name}} | rest


def listed(*nodes, platform=None):
    """What `llm-operator gpus -o json` prints."""
    return list(inventory(map(read_node, nodes), Platform.from_json(platform or {})))
