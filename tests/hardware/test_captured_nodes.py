"""Nodes that people published, against the model-labelled readings in the captures' index."""

import pytest
import yaml

from llm_operator.hardware.nodes import read_node
from tests.support.fleets import H100, T4, listed
from tests.support.shared import shared_file

A100 = "NVIDIA-A100-SXM4-40GB"
# Resource, product, kind, count, MiB and MIG profile.
READINGS = {
    "h100-8x-full": [("gpu", H100, "Whole", 8, 81559, None)],
    "h100-full-strategy-single": [("gpu", H100, "Whole", 1, 81559, None)],
    "a100-full-old-gfd": [("gpu", A100, "Whole", 1, 40537, None)],
    "h100-pcie-mig-single": [("gpu", "NVIDIA-H100-PCIe", "MIG", 7, 9856, "1g.10gb")],
    "h100-mig-mixed": [
        ("mig-1g.10gb", H100, "MIG", 2, 9984, "1g.10gb"),
        ("mig-2g.20gb", H100, "MIG", 1, 20096, "2g.20gb"),
        ("mig-3g.40gb", H100, "MIG", 1, 40320, "3g.40gb"),
    ],
    "a100-mig-mixed-old-gfd": [
        ("mig-1g.5gb", A100, "MIG", 1, 4864, "1g.5gb"),
        ("mig-2g.10gb", A100, "MIG", 1, 9984, "2g.10gb"),
        ("mig-3g.20gb", A100, "MIG", 1, 20096, "3g.20gb"),
    ],
    # The file alone cannot show that the first is stale.
    "mig-mixed-stale-resources": [
        ("gpu", None, "Whole", 2, None, None),
        ("mig-1g.10gb", None, "MIG", 6, None, "1g.10gb"),
        ("mig-2g.20gb", None, "MIG", 4, None, "2g.20gb"),
    ],
    "t4-time-sliced-memory-in-bytes": [("gpu", T4, "TimeSliced", 8, 15360, None)],
    # These two give no memory, so it comes from the catalogue.
    "t4-time-sliced-renamed": [("gpu.shared", T4, "TimeSliced", 16, 15360, None)],
    "h200-mps": [("gpu", "NVIDIA-H200", "MPS", 80, 143771 // 10, None)],
    "a100-vgpu": [("gpu", "GRID-A100-4C", "vGPU", 1, 4096, None)],
    "eks-karpenter-a100-8x-no-gfd": [("gpu", A100, "Whole", 8, 40960, None)],
    "gke-no-gfd": [("gpu", None, "Whole", 1, None, None)],
    "aks-no-gfd": [("gpu", None, "Whole", 1, None, None)],
}
UNUSABLE = {
    "a100-full-old-gfd": "driver 450",
    "h100-pcie-mig-single": "driver 525",
    "a100-mig-mixed-old-gfd": "driver 450",
    "mig-mixed-stale-resources": "no label that names its GPU",
    "t4-time-sliced-memory-in-bytes": "driver 510",
    "gke-no-gfd": "no label that names its GPU",
    "aks-no-gfd": "no label that names its GPU",
}


def captured(name):
    return yaml.safe_load(shared_file(f"captures/nodes/{name}.yaml").read_text())


def test_every_capture_has_a_reading():
    assert {path.stem for path in shared_file("captures/nodes").iterdir()} == set(READINGS)


@pytest.mark.parametrize("name", READINGS)
def test_a_captured_node_is_read_as_the_index_says(name):
    fields = ("resource", "product", "kind", "count", "memoryMiB", "migProfile")
    found = [tuple(row[field] for field in fields) for row in listed(captured(name))]
    assert found == [(f"nvidia.com/{resource}", *rest) for resource, *rest in READINGS[name]]


@pytest.mark.parametrize("name", READINGS)
def test_a_captured_node_is_usable_or_says_why_not(name):
    for row in listed(captured(name)):
        assert row["usable"] == (name not in UNUSABLE)
        assert UNUSABLE.get(name, "") in (row["reason"] or "")


@pytest.mark.parametrize(
    ("name", "shares"),
    [("t4-time-sliced-memory-in-bytes", 8), ("t4-time-sliced-renamed", 4), ("h200-mps", 10)],
)
def test_a_captured_gpu_has_as_many_shares_as_the_index_says(name, shares):
    assert [offer.shares for offer in read_node(captured(name)).offers] == [shares]


def test_eight_h100s_with_no_word_of_nvlink_are_not_known_to_have_it():
    (offer,) = read_node(captured("h100-8x-full")).offers
    assert (offer.nvlink_assumed, offer.nvlink_all) == (True, False)
