"""Identifies a node's GPUs from its cloud's labels, where GPU Feature Discovery is not installed."""

from collections.abc import Mapping
from dataclasses import replace

from llm_operator.api.quantities import MIB
from llm_operator.hardware.catalogue import RTX_PRO_4500, RTX_PRO_6000
from llm_operator.hardware.machines import Machine, machine_of
from llm_operator.hardware.offers import Offer
from llm_operator.hardware.problems import Problem

_INSTANCE_TYPE = "node.kubernetes.io/instance-type"
_AWS_PREFIXES = ("karpenter.k8s.aws/instance-gpu-", "eks.amazonaws.com/instance-gpu-")
_GKE = "cloud.google.com/gke-"
_GKE_ACCELERATOR, _GKE_PARTITION = f"{_GKE}accelerator", f"{_GKE}gpu-partition-size"
_GKE_SHARING, _GKE_SHARES = f"{_GKE}gpu-sharing-strategy", f"{_GKE}max-shared-clients-per-gpu"
GKE_DRIVER, GKE_POOL = "cloud.google.com/cuda.driver-version.major", f"{_GKE}nodepool"

_GKE_PRODUCTS = {
    "nvidia-tesla-t4": "Tesla-T4",
    "nvidia-tesla-v100": "Tesla-V100-SXM2-16GB",
    "nvidia-l4": "NVIDIA-L4",
    "nvidia-tesla-a100": "NVIDIA-A100-SXM4-40GB",
    "nvidia-a100-80gb": "NVIDIA-A100-SXM4-80GB",
    "nvidia-h100-80gb": "NVIDIA-H100-80GB-HBM3",
    "nvidia-h100-mega-80gb": "NVIDIA-H100-80GB-HBM3",
    "nvidia-h200-141gb": "NVIDIA-H200",
    "nvidia-b200": "NVIDIA-B200",
    "nvidia-gb200": "NVIDIA-GB200",
    "nvidia-gb300": "NVIDIA-GB300",
    "nvidia-rtx-pro-6000": RTX_PRO_6000,
}
# By Karpenter's bare name and its memory per GPU. None stands for any.
_KARPENTER_PRODUCTS = {
    ("t4", None): "Tesla-T4",
    ("a10g", None): "NVIDIA-A10G",
    ("l40s", None): "NVIDIA-L40S",
    ("a100", "40960"): "NVIDIA-A100-SXM4-40GB",
    ("a100", "81920"): "NVIDIA-A100-SXM4-80GB",
    ("h100", None): "NVIDIA-H100-80GB-HBM3",
    ("h200", None): "NVIDIA-H200",
    ("b200", None): "NVIDIA-B200",
    ("b300", None): "NVIDIA-B300-SXM6-AC",
    ("rtx-pro-4500", None): RTX_PRO_4500,
    ("rtx-pro-server-6000", None): RTX_PRO_6000,
}


def with_product(offer: Offer, labels: Mapping[str, str]) -> Offer:
    offer, machine = _named(offer, labels), _machine(labels)
    if not (machine and machine.part_gb):
        return offer
    return replace(
        offer,
        # As NVIDIA names virtual GPUs, so that a fractional GPU does not share an engine with a whole one.
        product=f"{machine.product}-{machine.part_gb}Q",
        kind="vGPU" if offer.kind in ("Whole", "MIG") else offer.kind,
        mig_profile=None,
        # In decimal GB, as AWS counts it. That leaves room for what the vGPU software reserves.
        device_mib=offer.device_mib or machine.part_gb * 10**9 // MIB,
    )


def with_count_checked(offer: Offer, labels: Mapping[str, str]) -> Offer:
    """These labels describe the machine, and not how the device plugin partitions or shares its GPUs."""
    machine = _machine(labels)
    if offer.kind == "Whole" and machine and machine.part_gb:
        offer = replace(offer, kind="vGPU")
    counts = (labels.get(f"{prefix}count", "") for prefix in _AWS_PREFIXES)
    # Karpenter counts a fractional GPU as 0.
    known = [*(int(count) for count in counts if count.isdecimal()), machine.devices if machine else 0]
    devices = next(filter(None, known), offer.count)
    if offer.problem or offer.kind not in ("Whole", "vGPU") or devices >= offer.count:
        return offer
    own = "its one GPU" if devices == 1 else f"its {devices} GPUs"
    cause = f"offers {own} as {offer.count} slices or shares, and no label says which"
    return replace(offer, problem=Problem(cause, "install GPU Feature Discovery"))


def _machine(labels: Mapping[str, str]) -> Machine | None:
    return machine_of(labels.get(_INSTANCE_TYPE, ""))


def _named(offer: Offer, labels: Mapping[str, str]) -> Offer:
    if product := _GKE_PRODUCTS.get(labels.get(_GKE_ACCELERATOR, "").removesuffix("-vws")):
        return _on_gke(replace(offer, product=product), labels)
    for prefix in _AWS_PREFIXES:
        name, memory = labels.get(f"{prefix}name", ""), labels.get(f"{prefix}memory")
        if product := _KARPENTER_PRODUCTS.get((name, memory)) or _KARPENTER_PRODUCTS.get((name, None), ""):
            return replace(
                offer, product=product, selector=_present(labels, f"{prefix}name", f"{prefix}memory")
            )
    if machine := _machine(labels):
        return replace(offer, product=machine.product, selector=_present(labels, _INSTANCE_TYPE))
    return offer


def _present(labels: Mapping[str, str], *keys: str) -> tuple[tuple[str, str], ...]:
    return tuple((key, labels[key]) for key in keys if key in labels)


def _on_gke(offer: Offer, labels: Mapping[str, str]) -> Offer:
    """On GKE, whole GPUs, MIG slices and shared GPUs are all requested as nvidia.com/gpu."""
    # Only the machine type tells a whole RTX PRO 6000 from a part of one.
    size = [_INSTANCE_TYPE] if offer.product == RTX_PRO_6000 else []
    offer = replace(
        offer,
        selector=_present(labels, _GKE_ACCELERATOR, _GKE_PARTITION, _GKE_SHARING, _GKE_SHARES, *size),
        absent_labels=tuple(key for key in (_GKE_PARTITION, _GKE_SHARING) if key not in labels),
    )
    if profile := labels.get(_GKE_PARTITION):
        offer = replace(offer, kind="MIG", mig_profile=profile)
    if strategy := labels.get(_GKE_SHARING):
        shares = labels.get(_GKE_SHARES, "")
        offer = replace(
            offer,
            kind="MPS" if strategy == "mps" else "TimeSliced",
            shares=int(shares) if shares.isdecimal() else 0,
        )
    return offer
