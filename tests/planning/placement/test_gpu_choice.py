"""What decides among options: links, the objective, calibration, quota and the present plan."""

import re

import pytest

from llm_operator.planning.fleet.quotas import QuotaLimit, read_quota_limits
from llm_operator.planning.placement.options import capacity_name
from llm_operator.planning.planner import make_plan, plan_with_alternatives
from tests.support.deployments import request_for
from tests.support.fleets import (
    A100,
    H100,
    L4,
    L40S,
    T4,
    changed,
    cordoned,
    mig_mixed,
    shared,
    tainted,
    whole,
)

LARGE = "llama-3.1-70b"
TP2, REQUIRED = {"gpu.tensorParallel": 2}, {"gpu.nvlink": "Required"}
FP8 = {"engine.quantization.format": "fp8"}
SLOW_TO_FAST = [whole("a", L4, 1), whole("b", L40S, 1), whole("c", H100, 1)]
GPU, SLICE = "nvidia.com/gpu", "nvidia.com/mig-3g.40gb"


def plan(nodes, edits=None, model="llama-3.1-8b", **rest):
    return make_plan(request_for(edits, model, nodes, **rest))


def rejected(nodes, edits=None, model="llama-3.1-8b", **rest):
    return dict(plan_with_alternatives(request_for(edits, model, nodes, **rest)).rejected)


def quota(hard, used=None, name="gpus", **spec):
    return {"metadata": {"name": name}, "spec": {"hard": hard, **spec}, "status": {"used": used or {}}}


def allowing(hard):
    return read_quota_limits([quota({f"requests.{resource}": count for resource, count in hard.items()})], {})


@pytest.mark.parametrize(
    ("group", "edits", "link"),
    [
        (8, TP2, "Guaranteed"),
        (7, TP2, "BestEffort"),
        (2, TP2, "BestEffort"),
        (2, TP2 | REQUIRED, "BestEffort"),
        (2, {"gpu.tensorParallel": 4}, "None"),
        (1, TP2, "None"),
        (None, TP2, "BestEffort"),
        (8, TP2 | {"gpu.nvlink": "Ignored"}, "None"),
        (8, REQUIRED, "None"),
    ],
)
def test_nvlink_is_guaranteed_only_where_every_pair_is_linked(group, edits, link):
    assert plan([whole("a", group=group)], edits).gpu.nvlink == link


def test_of_equal_gpus_the_best_linked_win():
    nodes = [whole("a", group=1), whole("b", group=2), whole("c", group=8)]
    assert [plan(nodes[:count], TP2).gpu.nvlink for count in (1, 2, 3)] == [
        "None",
        "BestEffort",
        "Guaranteed",
    ]


def test_nvlink_beats_a_lower_price_unless_it_is_ignored_or_times_are_given():
    nodes = [whole("a", group=8), whole("b", L40S)]
    assert plan(nodes, TP2).gpu.product == H100
    assert plan(nodes, TP2 | {"gpu.nvlink": "Ignored"}).gpu.product == L40S
    assert plan(nodes, TP2 | {"objective.tpotMs": 100}).gpu.product == L40S


def test_the_estimate_counts_on_a_likely_link_only_if_the_launcher_checks_it():
    def estimate(group, edits):
        return plan([whole("a", group=group)], edits).estimate

    assert estimate(8, TP2).ttft_ms < estimate(1, TP2).ttft_ms
    assert estimate(2, TP2) == estimate(1, TP2)
    assert estimate(2, TP2 | REQUIRED) == estimate(8, TP2)


def test_gpus_with_room_for_all_replicas_beat_cheaper_ones():
    nodes = [whole("a", L40S, 3), whole("b", L40S, 3), whole("c")]
    edits = TP2 | {"gpu.nvlink": "Ignored"}
    assert [plan(nodes, edits | {"replicas": count}).gpu.product for count in (2, 3)] == [L40S, H100]


def test_replicas_that_the_linked_nodes_cannot_hold_go_without_the_link():
    nodes = [whole("a", group=8), whole("b", group=1)]
    assert [plan(nodes, {"replicas": count}, LARGE).gpu.nvlink for count in (2, 3)] == ["Guaranteed", "None"]


@pytest.mark.parametrize("field", ["ttftMs", "tpotMs"])
def test_the_cheapest_option_that_meets_the_objective_wins(field):
    for each, product in zip(SLOW_TO_FAST, (L4, L40S, H100), strict=True):
        limit = plan([each], {"objective": {}}).estimate.to_json()[field]
        assert plan(SLOW_TO_FAST, {f"objective.{field}": limit}).gpu.product == product


def test_an_objective_can_call_for_more_gpus_than_the_memory_does():
    found = plan([whole("a", group=8)], {"objective.tpotMs": 5})
    assert (found.gpu.tensor_parallel, found.estimate.tpot_ms <= 5) == (2, True)


def test_an_objective_out_of_reach_names_the_nearest_and_its_times():
    best = plan(SLOW_TO_FAST[-1:], {"objective": {}}).estimate
    refusal = plan(SLOW_TO_FAST, {"objective": {"ttftMs": 2, "tpotMs": 1}})
    assert refusal.reason == "ObjectiveUnmet"
    assert refusal.message.startswith(
        f"Nothing meets spec.objective. The nearest, 1 x {H100}, takes {best.ttft_ms:g} ms to the first token"
        f" instead of 2 and takes {best.tpot_ms:g} ms per token instead of 1. Relax the objective"
    )


def test_the_objectives_requests_must_fit_the_kv_cache_together():
    load = {"objective": {"inputTokens": 4000, "outputTokens": 96, "concurrency": 32}}
    assert plan(SLOW_TO_FAST, load).gpu.product == L40S
    assert "of the 32 requests" in plan(SLOW_TO_FAST[:1], load).message


def test_the_objective_raises_limits_that_are_left_out_and_is_refused_by_those_that_are_set():
    load = {"objective.inputTokens": 9000, "objective.concurrency": 100}
    for larger, limits in (({"inputTokens": 40000}, (65536, 256)), ({"concurrency": 300}, (32768, 512))):
        engine = plan([whole("a", group=8)], {"objective": larger}).engine
        assert (engine.max_seq_len, engine.max_batch_size) == limits
    for field in ("maxSeqLen", "maxBatchSize"):
        assert f"spec.engine.{field} is 64" in plan([whole("a")], load | {f"engine.{field}": 64}).message


def test_calibration_gets_gpus_for_the_unquantized_model():
    found = plan([mig_mixed("a"), whole("b")], FP8, "gemma-2-9b")
    assert (found.gpu.mig_profile, found.calibration.mig_profile) == ("2g.20gb", "3g.40gb")
    found = plan([whole("a", group=8)], {"engine.quantization.format": "int4_awq"}, LARGE)
    assert (found.gpu.count, found.calibration.count) == (1, 2)


@pytest.mark.parametrize("edits", [{}, {"engine.quantization.format": "int8_wo"}])
def test_what_needs_no_calibration_gets_no_gpus_for_it(edits):
    assert plan([whole("a")], edits).calibration is None


def test_calibration_prefers_gpus_that_have_the_format():
    assert plan([whole("a"), whole("b", A100)], FP8).calibration.product == H100


def test_calibration_takes_no_share_and_joins_no_slices():
    refusal = plan([mig_mixed("a", ["2g.20gb"]), shared(whole("b"), 2)], FP8, "gemma-2-9b")
    assert refusal.reason == "CalibrationTooLarge"
    assert "cannot be calibrated: that Job needs 1 x " in refusal.message


def test_calibration_counts_against_the_quota():
    refusal = plan(
        [whole("a")], {"engine.quantization.format": "int4_awq"}, LARGE, quota_limits=allowing({GPU: 1})
    )
    assert refusal.reason == "QuotaExceeded"
    assert f"that Job needs 2 {GPU}, and ResourceQuota gpus leaves 1 of 1" in refusal.message


def test_a_quota_limits_only_its_own_resource():
    nodes = [mig_mixed("a"), whole("b")]
    assert plan(nodes, quota_limits=allowing({GPU: 0})).gpu.resource == SLICE
    assert plan(nodes, quota_limits=allowing({SLICE: 0})).gpu.resource == GPU
    assert plan(nodes, quota_limits=allowing({GPU: 0, SLICE: 0})).reason == "QuotaExceeded"


@pytest.mark.parametrize(
    ("edits", "needed"),
    [({"replicas": 3}, 12), ({"replicas": 0}, 4), ({"autoscaling": {"minReplicas": 2, "maxReplicas": 9}}, 8)],
)
def test_a_quota_must_hold_the_least_replicas(edits, needed):
    nodes = [whole("a", group=8)]
    assert plan(nodes, edits, LARGE, quota_limits=allowing({GPU: needed})).gpu.count == 4
    assert (
        f"needs {needed} {GPU}" in plan(nodes, edits, LARGE, quota_limits=allowing({GPU: needed - 1})).message
    )


def test_the_tightest_quota_counts_and_the_deployments_own_pods_are_credited():
    key = f"requests.{GPU}"
    quotas = [quota({key: "8"}, {key: "7"}), quota({key: "20", "pods": "1"}, {key: "7"}, name="wide")]
    for own_use, free in (({}, 1), ({GPU: 4}, 5), ({GPU: 9}, 8)):
        request = request_for(quota_limits=read_quota_limits(quotas, own_use))
        assert request.quota_limit(GPU, job=False) == QuotaLimit(GPU, "gpus", free, 8)


def test_a_key_that_kubernetes_does_not_count_is_no_quota():
    assert read_quota_limits([quota({f"limits.{GPU}": 0})], {}) == []


def test_the_present_engine_is_kept_while_it_fits_even_if_its_links_change():
    edits = TP2 | {"objective.tpotMs": 100}
    present, nodes = plan([whole("a", group=8)], edits), [whole("a", group=7), whole("b", L40S)]
    assert plan(nodes, edits).gpu.product == L40S
    kept = plan(nodes, edits, previous=present).gpu
    assert (kept.product, kept.nvlink) == (H100, "BestEffort")


def test_gpus_that_were_passed_over_are_the_last_resort():
    tried = [capacity_name(plan(SLOW_TO_FAST).gpu, "None")]
    assert plan(SLOW_TO_FAST, passed_over=tried).gpu.product == L40S
    assert plan(SLOW_TO_FAST[:1], passed_over=tried).gpu.product == L4


def test_each_rejected_option_has_a_cause_and_no_advice():
    prices = {"gpuProducts": [{"name": L40S, "price": 2}, {"name": H100, "price": 3}]}
    nodes = [
        *SLOW_TO_FAST[1:],
        whole("d", T4, 1),
        whole("e", A100, 1, driver=560),
        tainted(whole("f"), "sku"),
        cordoned(whole("g")),
    ]
    image = "nvcr.io/nvidia/tritonserver:26.07-trtllm-python-py3"
    assert rejected(nodes, platform=prices) == {
        f"1 x {H100}": "costs 1.50 times as much",
        f"1 x {T4}": "is ruled out: TensorRT-LLM needs compute capability 8.0 (Ampere) or later, not 7.5",
        f"1 x {A100}": f"has NVIDIA driver 560, and {image} needs driver 580 or later,"
        " or a forward-compatible one (535, 550, 570, 575)",
        "f": "has the taint sku:NoSchedule",
        "g": "is cordoned",
    }


def test_the_rejected_options_say_why_fewer_gpus_would_not_do():
    ((name, reason),) = rejected([whole("a", group=8)], model=LARGE).items()
    assert name.startswith(f"2 x {H100}")
    assert reason.endswith("and has 81,559 MiB")


def test_a_node_too_small_for_the_split_is_among_the_rejected_options():
    assert "asks for 2" in rejected([whole("a"), whole("b", L40S, 1)], TP2)[f"1 x {L40S}"]


def test_a_refusal_gives_the_advice_for_the_nearest_option_and_for_nodes_left_out():
    message = plan([whole("a", A100), tainted(whole("b"), "sku")], FP8).message
    assert f"The nearest, 1 x {A100}, is ruled out: TensorRT-LLM cannot build fp8" in message
    assert "Set spec.engine.quantization.format to one of" in message
    assert message.endswith("Left out: b has the taint sku:NoSchedule (add it to spec.pod.tolerations).")


def test_no_toleration_is_advised_for_gpus_that_the_spec_rules_out():
    found = rejected([tainted(whole("a"), "sku")], {"gpu.products": [L4]})
    assert found == {"a": f"has {H100}, which is not in spec.gpu.products"}


def test_the_size_that_a_refusal_names_does_fit():
    message = plan([whole("a", count=1)], model=LARGE).message
    mib = int(re.search(r"build and run on 1 x ([\d,]+) MiB", message)[1].replace(",", ""))
    assert plan([changed(whole("a", count=1), {"gpu.memory": mib})], model=LARGE).gpu.count == 1
    smaller = [changed(whole("a", count=1), {"gpu.memory": mib - 1})]
    assert plan(smaller, {"backend": "tensorrt"}, LARGE).reason == "ModelTooLarge"
