"""NVLink on SXM boards that have no label."""

import pytest

from llm_operator.planning.planner import make_plan
from tests.support.deployments import objects_for, plan_for, pod_of, request_for
from tests.support.fleets import L40S, changed, pool, whole

TP2 = {"gpu.tensorParallel": 2}


def test_an_sxm_board_without_a_label_is_estimated_over_nvlink_as_best_effort():
    bare, linked, unlinked = (plan_for(TP2, nodes=[whole("a", group=group)]) for group in (None, 8, 1))
    assert [plan.gpu.nvlink for plan in (bare, linked, unlinked)] == ["BestEffort", "Guaranteed", "None"]
    assert bare.estimate == linked.estimate
    assert bare.estimate.ttft_ms < unlinked.estimate.ttft_ms


@pytest.mark.parametrize("product", [L40S, "NVIDIA-H100-PCIe", "NVIDIA-H100-NVL", "NVIDIA-H800-PCIe"])
def test_gpus_that_may_have_no_bridge_are_not(product):
    assert plan_for(TP2, nodes=[changed(whole("a"), {"gpu.product": product})]).gpu.nvlink == "None"


def test_its_pods_require_no_label_and_like_a_node_known_to_be_unlinked_least():
    rules = pod_of(objects_for(TP2, nodes=[whole("a")])["Deployment"])["affinity"]["nodeAffinity"]
    assert "nvlink" not in str(rules["requiredDuringSchedulingIgnoredDuringExecution"])
    weights = {
        each["preference"]["matchExpressions"][0]["operator"]: each["weight"]
        for each in rules["preferredDuringSchedulingIgnoredDuringExecution"]
    }
    assert weights == {"Gt": 100, "DoesNotExist": 50}


def test_a_labelled_board_wins_over_an_assumed_one():
    gpu = plan_for(TP2, nodes=[whole("a"), whole("b", group=8)]).gpu
    assert (gpu.nvlink, gpu.nvlink_assumed) == ("Guaranteed", False)


def test_an_assumption_does_not_meet_a_requirement():
    refusal = plan_for(TP2 | {"gpu.nvlink": "Required"}, nodes=[whole("a")])
    assert refusal.reason == "NVLinkUnavailable"
    assert "no label gives its NVLink group" in refusal.message


@pytest.mark.parametrize(("given", "link"), [({}, "BestEffort"), ({"nvlinkGroup": 1}, "None")])
def test_a_pool_of_sxm_boards_is_linked_unless_it_says_otherwise(given, link):
    request = request_for(TP2, nodes=[], platform={"gpuPools": [pool(count=8, **given)]})
    assert make_plan(request).gpu.nvlink == link


def test_a_plan_that_was_made_over_pcie_keeps_its_gpus_as_they_are():
    earlier = plan_for(TP2, nodes=[whole("a", group=1)])
    platform = {"gpuPools": [pool(count=8)]}
    assert (
        make_plan(request_for(TP2, nodes=[whole("a")], platform=platform, previous=earlier)).gpu
        == earlier.gpu
    )
