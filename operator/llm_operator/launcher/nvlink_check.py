"""Checks that the container's GPUs share NVLink. The scheduler sees only their number, and labels can be stale."""

from llm_operator.portable.reasons import Reason
from llm_operator.portable.report import Failure

REASON: Reason = "NVLinkUnavailable"
MAX_PAIRS_SHOWN = 12
RELAX = "set spec.gpu.nvlink to Preferred to run over PCIe"


def require_nvlink(count: int) -> None:
    # Imported here, so that only a pod that requires NVLink needs a Python with ctypes.
    from llm_operator.portable import nvml

    try:
        reading = nvml.read(only_permitted=True)
    except nvml.NvmlUnavailable as error:
        raise _failure(f"the links cannot be checked. {error}", "Check the node's NVIDIA driver") from error
    topology = reading.topology
    faults = "".join(f" NVML reports {fault}." for fault in reading.faults[:2])
    if topology.gpus < count:
        raise _failure(
            f"the container sees {topology.gpus} of its {count} GPUs", "Check the node's GPUs", faults
        )
    # Where it sees more than it asked for, the ranks may take any of them.
    if unlinked := [f"{a}-{b}" for a, b in topology.unlinked_pairs()]:
        more = f" and {len(unlinked) - MAX_PAIRS_SHOWN} more" if len(unlinked) > MAX_PAIRS_SHOWN else ""
        raise _failure(
            f"these pairs of the pod's {topology.gpus} GPUs have no NVLink: "
            f"{', '.join(unlinked[:MAX_PAIRS_SHOWN])}{more}",
            "Check `nvidia-smi topo -m` and the NVLink labels on its node, then delete the pod to get other GPUs",
            faults,
        )
    print(f"launcher: all {topology.gpus} GPUs share NVLink", flush=True)


def _failure(cause: str, fix: str, faults: str = "") -> Failure:
    return Failure(REASON, f"spec.gpu.nvlink is Required, but {cause}.{faults} {fix}, or {RELAX}.")
