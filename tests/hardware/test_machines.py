"""Nodes that only a cloud's labels describe, and nodes whose product label was dropped."""

import pytest

from llm_operator.hardware.catalogue import RTX_PRO_4500, RTX_PRO_6000
from llm_operator.hardware.nodes import read_node
from tests.support.deployments import node, plan_for
from tests.support.fleets import H100, L4, L40S, changed, listed, nvidia, whole

INSTANCE, ACCELERATOR = "node.kubernetes.io/instance-type", "cloud.google.com/gke-accelerator"
KARPENTER = "karpenter.k8s.aws/instance-gpu-"
G4 = {ACCELERATOR: "nvidia-rtx-pro-6000"}
SLICES_WITHOUT_A_NAME = {
    "gpu.memory": 24192,
    "gpu.compute.major": 12,
    "gpu.compute.minor": 0,
    "gpu.count": 4,
    "gpu.replicas": 1,
    "gpu.slices.gi": 1,
    "gpu.slices.ci": 1,
    "gpu.multiprocessors": 46,
    "mig.strategy": "single",
    "mig.config": "all-1g.24gb",
}


def machine(name, count=1, labels=None):
    return node("n", {INSTANCE: name} | (labels or {}), nvidia({"gpu": count}))


def unnamed(edits=None, count=4, labels=None):
    return node("n", nvidia(SLICES_WITHOUT_A_NAME | (edits or {})) | (labels or {}), nvidia({"gpu": count}))


def selects(gpus, raw):
    labels = raw["metadata"]["labels"]
    absent = [each.key for each in gpus.node_requirements if each.operator == "DoesNotExist"]
    return gpus.node_selector.items() <= labels.items() and labels.keys().isdisjoint(absent)


@pytest.mark.parametrize(
    ("name", "product", "gpus"),
    [
        ("g4dn.metal", "Tesla-T4", 8),
        ("g5.16xlarge", "NVIDIA-A10G", 1),
        ("g6.xlarge", L4, 1),
        ("gr6.8xlarge", L4, 1),
        ("g6e.4xlarge", L40S, 1),
        ("g6e.12xlarge", L40S, 4),
        ("g7.24xlarge", RTX_PRO_4500, 4),
        ("g7e.12xlarge", RTX_PRO_6000, 2),
        ("p5.4xlarge", H100, 1),
        ("p5en.48xlarge", "NVIDIA-H200", 8),
        ("p6-b300.48xlarge", "NVIDIA-B300-SXM6-AC", 8),
        ("g2-standard-24", L4, 2),
        ("g2-standard-32", L4, 1),
        ("g4-standard-192", RTX_PRO_6000, 4),
        ("a3-highgpu-2g", H100, 2),
        ("a4x-maxgpu-4g-metal", "NVIDIA-GB300", 4),
        ("Standard_NV36ads_A10_v5", "NVIDIA-A10", 1),
        ("Standard_NC48ads_A100_v4", "NVIDIA-A100-80GB-PCIe", 2),
        ("Standard_NC80adis_H100_v5", "NVIDIA-H100-NVL", 2),
        ("Standard_ND96isr_H200_v5", "NVIDIA-H200", 8),
        ("Standard_NC288lds_xl_RTXPRO6000BSE_v6", RTX_PRO_6000, 2),
    ],
)
def test_a_machine_type_gives_the_gpu_and_more_gpus_than_it_has_are_shares(name, product, gpus):
    (row,) = listed(machine(name, gpus))
    assert (row["product"], row["kind"], row["usable"]) == (product, "Whole", True)
    (row,) = listed(machine(name, gpus + 1))
    assert not row["usable"]
    assert f"as {gpus + 1} slices or shares" in row["reason"]


@pytest.mark.parametrize(
    ("name", "labels", "mib"),
    [
        ("g6f.large", {}, 2861),
        ("gr6f.4xlarge", {f"{KARPENTER}name": "l4", f"{KARPENTER}count": "0"}, 11444),
        ("g4-standard-6", G4, 11444),
        ("g4-standard-24", G4, 45776),
        ("Standard_NV12ads_A10_v5", {}, 7629),
        ("Standard_NC36ds_xl_RTXPRO6000BSE_v6", {}, 22888),
    ],
)
def test_a_fractional_size_is_a_virtual_gpu_with_its_part_of_the_memory(name, labels, mib):
    (row,) = listed(machine(name, labels=labels))
    assert (row["kind"], row["memoryMiB"], row["usable"]) == ("vGPU", mib, True)
    assert not listed(machine(name, 2, labels))[0]["usable"]


def test_a_fractional_size_is_no_whole_gpu_with_gfd_either():
    part = changed(whole("n", L4, 1, labels={INSTANCE: "g6f.4xlarge"}), {"gpu.product": "NVIDIA-L4-12Q"})
    assert listed(part)[0]["kind"] == "vGPU"


def test_an_h200_on_aks_is_planned_on():
    gpu = plan_for(nodes=[machine("Standard_ND96isr_H200_v5", 8)]).gpu
    assert (gpu.product, gpu.count) == ("NVIDIA-H200", 1)


def test_pods_for_a_whole_or_half_rtx_pro_6000_on_gke_keep_to_that_size():
    full, half = (machine(f"g4-standard-{size}", labels=G4) for size in (48, 24))
    on_full, on_half = plan_for(nodes=[full]), plan_for(nodes=[half])
    assert (on_full.gpu.product, on_full.memory.available_mib) == (RTX_PRO_6000, 97887)
    assert [selects(plan.gpu, raw) for plan in (on_full, on_half) for raw in (full, half)] == [
        True,
        False,
        False,
        True,
    ]
    assert on_half.estimate.tpot_ms > 1.5 * on_full.estimate.tpot_ms


def test_the_shares_of_one_gpu_are_not_split_over():
    edits = {"backend": "vllm", "gpu.tensorParallel": 2}
    assert plan_for(edits, nodes=[machine("g6e.12xlarge", 4)]).gpu.count == 2
    refusal = plan_for(edits, nodes=[machine("g6e.4xlarge", 4)])
    assert refusal.reason == "NoGpu"
    assert "offers its one GPU as 4 slices or shares" in refusal.message


def test_shares_that_gke_labels_stay_usable():
    sharing = {
        "cloud.google.com/gke-gpu-sharing-strategy": "time-sharing",
        "cloud.google.com/gke-max-shared-clients-per-gpu": "4",
    }
    (row,) = listed(machine("g2-standard-8", 4, {ACCELERATOR: "nvidia-l4"} | sharing))
    assert (row["kind"], row["usable"]) == ("TimeSliced", True)
    assert not listed(machine("g2-standard-8", 4, {ACCELERATOR: "nvidia-l4"}))[0]["usable"]


def test_slices_whose_product_label_was_dropped_are_planned_by_their_figures():
    plan = plan_for(nodes=[unnamed()])
    assert (plan.gpu.kind, plan.gpu.mig_profile, plan.memory.available_mib) == ("MIG", "1g.24gb", 24192)
    others = [
        unnamed({"gpu.memory": 48512}),
        unnamed({"gpu.replicas": 2}, 8),
        unnamed({"gpu.product": "Other"}),
    ]
    assert [selects(plan.gpu, raw) for raw in (unnamed(), *others)] == [True, False, False, False]


@pytest.mark.parametrize(
    ("edits", "count", "read"),
    [
        ({"mig.config": "custom"}, 4, ("MIG", "1g.24gb", 24192)),
        ({"gpu.replicas": 2}, 8, ("TimeSliced", "1g.24gb", 12096)),
        ({"gpu.slices.gi": 2, "gpu.memory": 48512}, 4, ("MIG", "1c.2g.48gb", 48512)),
    ],
)
def test_the_kind_of_a_gpu_without_a_name_is_still_read(edits, count, read):
    (offer,) = read_node(unnamed(edits, count)).offers
    assert (offer.kind, offer.mig_profile, offer.memory_mib) == read


def test_a_machine_type_names_slices_whose_label_was_dropped():
    (row,) = listed(unnamed(labels={INSTANCE: "g7e.4xlarge"}))
    assert (row["product"], row["kind"], row["usable"]) == (RTX_PRO_6000, "MIG", True)
