"""What is known of a pool's nodes beyond its entry: their driver, labels and disk."""

import pytest

from llm_operator.planning.planner import make_plan
from tests.support.deployments import request_for
from tests.support.fleets import L4, listed, pool, tainted, whole

IMAGES = [
    {"backend": "tensorrt", "image": "new:1", "minDriver": 580},
    {"backend": "tensorrt", "image": "old:1", "minDriver": 535},
]
MEMBER = {"pool": "h100"}
ZONE = "topology.kubernetes.io/zone"


def plan(nodes, edits=None, **entry):
    platform = {"gpuPools": [pool(**entry)], "runtimeImages": IMAGES}
    return make_plan(request_for(edits, "llama-3.1-8b", nodes, platform))


def members(*drivers):
    return [whole(f"n{driver}", driver=driver, labels=MEMBER) for driver in drivers]


def unusable(name, labels):
    return tainted(whole(name, L4, labels=labels), "team", "other")


@pytest.mark.parametrize(
    ("nodes", "entry", "image"),
    [
        ([], {}, "new:1"),
        ([], {"driver": 579}, "old:1"),
        (members(590, 535), {}, "old:1"),
        (members(535), {"driver": 580}, "new:1"),
        ([whole("stranger", driver=535)], {}, "new:1"),
    ],
)
def test_a_pools_driver_is_the_stated_one_or_its_nodes_oldest(nodes, entry, image):
    found = plan(nodes, **entry)
    assert (found.gpu.pool, found.image, found.gpu.node_requirements) == ("h100", image, [])


@pytest.mark.parametrize(("nodes", "entry"), [([], {"driver": 525}), (members(525), {})])
def test_a_refusal_names_the_driver_that_a_pool_needs(nodes, entry):
    refusal = plan(nodes, **entry)
    assert refusal.reason == "DriverTooOld"
    assert "has NVIDIA driver 525, and old:1 needs driver 535" in refusal.message
    assert "needs driver 580" in listed(*nodes, platform={"gpuPools": [pool(**entry)]})[-1]["reason"]


@pytest.mark.parametrize(("entry", "driver"), [({}, 580), ({"driver": 535}, 535), ({"driver": 535}, 590)])
def test_the_plan_holds_when_nodes_with_an_adequate_driver_appear(entry, driver):
    assert plan(members(driver), **entry) == plan([], **entry)


@pytest.mark.parametrize("field", ["pod.nodeSelector", "build.nodeSelector"])
@pytest.mark.parametrize(
    ("selector", "nodes", "fits"),
    [
        ({"kubernetes.io/arch": "amd64"}, [], True),
        ({"kubernetes.io/arch": "amd64"}, [unusable("a", {"kubernetes.io/arch": "amd64"})], True),
        ({ZONE: "east"}, [unusable("a", {ZONE: "east"})], True),
        ({"kubernetes.io/hostname": "a"}, [unusable("a", {"kubernetes.io/hostname": "a"})], False),
        ({"team": "x"}, [unusable("a", {"team": "y"})], True),
        ({"team": "x"}, [unusable("a", {"team": "x"}), unusable("b", MEMBER | {"team": "x"})], True),
        ({"team": "x"}, [unusable("a", {"team": "x"})], False),
        ({"team": "x"}, [unusable("a", {"team": "x"}), unusable("b", MEMBER)], False),
        (MEMBER, [], True),
        ({"pool": "other"}, [], False),
    ],
)
def test_a_selector_rules_a_pool_out_only_if_it_plainly_means_other_nodes(field, selector, nodes, fits):
    found = plan(nodes, {field: selector})
    assert found.gpu.pool == "h100" if fits else found.reason == "NoGpu"


def test_a_pool_is_not_taken_for_another_zone_than_the_one_it_states():
    assert plan([], {"pod.nodeSelector": {ZONE: "east"}}, nodeSelector={ZONE: "west"}).reason == "NoGpu"


def test_a_pools_disk_must_hold_the_build_unless_that_has_a_volume():
    needed = plan([]).host.scratch_mib
    assert plan([], disk=f"{needed}Mi") == plan([])
    assert f"needs {needed:,} MiB of disk to build and has 1,024 MiB" in plan([], disk="1Gi").message
    assert plan([], {"build.scratch": {"storageClassName": "fast"}}, disk="1Gi").gpu.pool == "h100"
