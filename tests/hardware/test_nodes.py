"""Every kind of node. These are made up; test_captured_nodes.py has real ones."""

import pytest

from llm_operator.api.pods import Toleration
from llm_operator.hardware.nodes import read_node
from tests.support.deployments import node
from tests.support.fleets import (
    A100,
    H100,
    L4,
    changed,
    cordoned,
    listed,
    mig_mixed,
    mig_single,
    nvidia,
    pool,
    shared,
    tainted,
    vgpu,
    whole,
)

TWO = whole("n", count=2)
GKE, KARPENTER = "cloud.google.com/gke-", "karpenter.k8s.aws/instance-gpu-"
INSTANCE = "node.kubernetes.io/instance-type"
MIXED = mig_mixed("n", ["3g.40gb"])
KINDS = {
    "whole": (TWO, [("gpu", "Whole", 2, 81559)]),
    "single": (mig_single("n"), [("gpu", "MIG", 2, 40320)]),
    "mixed": (MIXED, [("mig-3g.40gb", "MIG", 2, 40320)]),
    "mixed with whole GPUs": (
        mig_mixed("n", ["1g.10gb"], uncut=3),
        [("gpu", "Whole", 3, 81559), ("mig-1g.10gb", "MIG", 2, 9984)],
    ),
    "time-sliced": (shared(TWO, 4), [("gpu", "TimeSliced", 8, 20389)]),
    "time-sliced, renamed": (shared(TWO, 4, renamed=True), [("gpu.shared", "TimeSliced", 8, 20389)]),
    "MPS": (shared(TWO, 4, "mps"), [("gpu", "MPS", 8, 20389)]),
    "MPS, renamed": (shared(TWO, 4, "mps", renamed=True), [("gpu.shared", "MPS", 8, 20389)]),
    "single, time-sliced": (shared(mig_single("n"), 2), [("gpu", "TimeSliced", 4, 20160)]),
    "single, renamed": (shared(mig_single("n"), 2, renamed=True), [("gpu.shared", "TimeSliced", 4, 20160)]),
    "mixed, time-sliced": (
        shared(MIXED, 2, resource="mig-3g.40gb"),
        [("mig-3g.40gb", "TimeSliced", 4, 20160)],
    ),
    "mixed, renamed": (
        shared(MIXED, 2, resource="mig-3g.40gb", renamed=True),
        [("mig-3g.40gb.shared", "TimeSliced", 4, 20160)],
    ),
    "vGPU": (vgpu("n", 20), [("gpu", "vGPU", 1, 20480)]),
}


def offers_of(raw):
    return [
        (offer.resource.removeprefix("nvidia.com/"), offer.kind, offer.count, offer.memory_mib)
        for offer in read_node(raw).offers
    ]


def without(raw, *keys):
    labels = {key: value for key, value in raw["metadata"]["labels"].items() if key not in keys}
    return raw | {"metadata": raw["metadata"] | {"labels": labels}}


def in_a_cloud(labels, count=1):
    return node("n", labels, nvidia({"gpu": count}))


@pytest.mark.parametrize(("raw", "offers"), KINDS.values(), ids=KINDS)
def test_a_node_offers_what_one_pod_may_take(raw, offers):
    assert offers_of(raw) == offers
    assert all(row["usable"] for row in listed(raw))


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "mixed with whole GPUs"])
def test_without_allocatable_capacity_and_then_labels_say_the_same(kind):
    raw, offers = KINDS[kind]
    assert offers_of(raw | {"status": {"capacity": raw["status"]["allocatable"]}}) == offers
    assert offers_of(raw | {"status": {}}) == offers


@pytest.mark.parametrize("kind", KINDS)
def test_a_pod_that_follows_an_offer_cannot_land_on_another_kind_of_gpu(kind):
    for offer in read_node(KINDS[kind][0]).offers:
        for other in (read_node(raw) for raw, _ in KINDS.values()):
            if set(offer.selector) <= other.labels.items():
                alike = {
                    (each.kind, each.memory_mib) for each in other.offers if each.resource == offer.resource
                }
                assert alike <= {(offer.kind, offer.memory_mib)}


def test_old_labels_without_replicas_still_give_the_shares():
    old = without(shared(TWO, 4), "nvidia.com/gpu.replicas", "nvidia.com/gpu.sharing-strategy")
    assert offers_of(old) == [("gpu", "TimeSliced", 8, 20389)]


def test_a_slice_does_not_borrow_the_labels_of_a_larger_profile():
    relabelled = changed(
        whole("n"), {"mig-1g.20gb.count": 4, "mig-1g.20gb.memory": 20096}, {"mig-1g.10gb": 7}
    )
    assert [row["memoryMiB"] for row in listed(relabelled)] == [9984]


def test_other_resources_of_nvidia_are_no_gpus():
    assert listed(node("n", {}, nvidia({"hostdev": 8, "mlnxnics": 2}))) == []


def test_a_group_is_compared_with_all_gpus_and_not_only_the_allocatable():
    half_lost = changed(
        whole("n", count=4, labels={"llmoperator.dev/nvlink-group": "2"}), resources={"gpu": 2}
    )
    assert not read_node(half_lost).offers[0].nvlink_all


@pytest.mark.parametrize(
    ("labels", "product", "kind", "mib"),
    [
        ({f"{GKE}accelerator": "nvidia-l4"}, L4, "Whole", 23034),
        (
            {f"{GKE}accelerator": "nvidia-a100-80gb", f"{GKE}gpu-partition-size": "3g.40gb"},
            A100,
            "MIG",
            40192,
        ),
        (
            {
                f"{GKE}accelerator": "nvidia-l4",
                f"{GKE}gpu-sharing-strategy": "mps",
                f"{GKE}max-shared-clients-per-gpu": "2",
            },
            L4,
            "MPS",
            11517,
        ),
        ({f"{KARPENTER}name": "a100", f"{KARPENTER}memory": "81920"}, A100, "Whole", 81920),
        ({"eks.amazonaws.com/instance-gpu-name": "h100"}, H100, "Whole", 81559),
        ({INSTANCE: "g6.xlarge"}, L4, "Whole", 23034),
        ({INSTANCE: "Standard_ND96amsr_A100_v4"}, A100, "Whole", 81920),
    ],
)
def test_a_clouds_labels_name_the_gpu_and_select_the_node(labels, product, kind, mib):
    (row,) = listed(in_a_cloud(labels))
    assert (row["product"], row["kind"], row["memoryMiB"], row["usable"]) == (product, kind, mib, True)
    assert dict(read_node(in_a_cloud(labels)).offers[0].selector) == labels


@pytest.mark.parametrize(
    ("raw", "words"),
    [
        (cordoned(TWO), "is cordoned"),
        (tainted(TWO, "sku", "gpu"), "has the taint sku=gpu:NoSchedule; add it to spec.pod.tolerations"),
        (tainted(TWO, "node.kubernetes.io/not-ready", effect="NoExecute"), "is not ready"),
        (changed(TWO, resources={"gpu": 0}), "check its device plugin"),
        (changed(TWO, {"gpu.product": f"{H100}-MIG-INVALID", "gpu.count": 0}, {}), "one profile"),
        (changed(MIXED, resources={"gpu": 1}), "stale"),
        (without(changed(MIXED, resources={"gpu": 1}), "nvidia.com/gpu.replicas"), "stale"),
        (changed(TWO, {"mig.config": "all-1g.10gb"}), "no MIG strategy"),
        (changed(TWO, resources={"gpu": 3}), "several models"),
        (changed(TWO, resources={"mig-1g.6gb": 1}), "size on NVIDIA-H100-80GB-HBM3 is not known"),
        # No default image has forward compatibility for this branch.
        (whole("n", driver=560), "needs driver 580 or later"),
        (in_a_cloud(nvidia({"gpu.product": "NVIDIA-Z9"})), "add NVIDIA-Z9 to the chart's gpuProducts"),
        (in_a_cloud({INSTANCE: "g99.large"}), "no label that names its GPU"),
        (in_a_cloud({INSTANCE: "g6.xlarge", f"{KARPENTER}count": "1"}, count=4), "4 slices or shares"),
        (
            in_a_cloud({f"{GKE}accelerator": "nvidia-l4", f"{GKE}gpu-sharing-strategy": "time-sharing"}),
            "how many",
        ),
    ],
)
def test_an_unusable_node_says_why(raw, words):
    (row,) = listed(raw)
    assert not row["usable"]
    assert words in row["reason"]


@pytest.mark.parametrize(
    "raw", [tainted(TWO, "nvidia.com/gpu", "present"), tainted(TWO, "spot", effect="PreferNoSchedule")]
)
def test_the_usual_gpu_taint_and_a_mere_preference_are_no_obstacle(raw):
    assert listed(raw)[0]["usable"]


@pytest.mark.parametrize(
    ("toleration", "tolerated"),
    [
        ({"key": "sku", "value": "gpu"}, True),
        ({"key": "sku", "operator": "Exists", "effect": "NoSchedule"}, True),
        ({"operator": "Exists"}, True),
        ({"key": "sku", "value": "cpu"}, False),
        ({"key": "sku"}, False),
        ({"key": "sku", "value": "gpu", "effect": "NoExecute"}, False),
        ({"key": "team", "operator": "Exists"}, False),
    ],
)
def test_tolerations_match_as_in_kubernetes(toleration, tolerated):
    obstacle = read_node(tainted(TWO, "sku", "gpu")).obstacle({}, [Toleration.from_json(toleration)])
    assert (obstacle is None) == tolerated


def test_a_pool_is_listed_like_a_node():
    (row,) = listed(platform={"gpuPools": [pool(resource="nvidia.com/mig-2g.20gb", count=3)]})
    assert (row["node"], row["kind"], row["count"], row["memoryMiB"]) == ("pool h100", "MIG", 3, 20096)
