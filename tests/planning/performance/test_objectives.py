"""What an objective asks of a plan, and what a plan says of its estimate."""

import pytest

from llm_operator.cli.plan.render_estimate import estimate_rows
from llm_operator.planning.planner import make_plan
from tests.support.deployments import request_for
from tests.support.fleets import H100, L4, L40S, T4, whole

SLOW_TO_FAST = [whole("a", L4, 1), whole("b", L40S, 1), whole("c", H100, 1)]
ONE_H100 = SLOW_TO_FAST[-1:]


def plan(nodes, edits=None, model="llama-3.1-8b"):
    return make_plan(request_for(edits, model, nodes))


def test_the_cheapest_gpu_that_keeps_the_first_token_under_load_wins():
    for each, product in zip(SLOW_TO_FAST, (L4, L40S, H100), strict=True):
        limit = plan([each], {"objective": {}}).estimate.loaded_ttft_ms
        assert plan(SLOW_TO_FAST, {"objective.loadedTtftMs": limit}).gpu.product == product


def test_a_time_that_one_prompt_keeps_is_refused_under_load():
    alone = plan(ONE_H100, {"objective": {"concurrency": 64, "ttftMs": 100}}).estimate
    refusal = plan(ONE_H100, {"objective": {"concurrency": 64, "loadedTtftMs": 100}})
    assert refusal.reason == "ObjectiveUnmet"
    assert (
        f"takes {alone.loaded_ttft_ms:g} ms to the first token under load instead of 100" in refusal.message
    )


@pytest.mark.parametrize("backend", ["pytorch", "vllm"])
def test_without_cuda_graphs_a_python_server_is_no_faster_than_its_host(backend):
    edits = {"backend": backend, "objective.tpotMs": 10}
    assert "spec.serving.cudaGraphs" in plan(ONE_H100, edits | {"serving.cudaGraphs": False}).message
    assert plan(ONE_H100, edits).estimate.tpot_ms <= 10
    fast, faster = (
        plan([each], {"backend": backend, "serving.cudaGraphs": False}).estimate for each in SLOW_TO_FAST[1:]
    )
    assert faster.tpot_ms == 22 <= fast.tpot_ms


def test_a_compiled_engines_estimate_does_not_depend_on_cuda_graphs():
    assert plan(ONE_H100).estimate == plan(ONE_H100, {"serving.cudaGraphs": True}).estimate


@pytest.mark.parametrize("field", ["ttftMs", "loadedTtftMs", "tpotMs"])
@pytest.mark.parametrize(
    ("nodes", "edits", "model", "why"),
    [
        (ONE_H100, {}, "bart-large-cnn", "encoder-decoder models are not covered"),
        ([whole("a", T4, 1)], {"backend": "vllm"}, "llama-3.2-1b", "GPUs before Ampere are not covered"),
        (
            [whole(name, H100, 8, group=8) for name in "ab"],
            {"backend": "tensorrt"},
            "llama-3.1-405b",
            "a replica across nodes is not covered",
        ),
    ],
)
def test_a_plan_and_a_refusal_give_the_same_cause_for_no_estimate(nodes, edits, model, why, field):
    found = plan(nodes, edits, model)
    assert (found.estimate, found.no_estimate) == (None, f"There is no estimate, as {why}.")
    assert estimate_rows(found, None) == [("Estimate", found.no_estimate)]
    refusal = plan(nodes, edits | {f"objective.{field}": 1000}, model)
    assert refusal.reason == "ObjectiveUnmet"
    assert f"has no estimate, as {why}. Remove ttftMs, loadedTtftMs and tpotMs" in refusal.message


def test_the_text_has_both_first_tokens_and_the_arrivals():
    found = plan(ONE_H100)
    (_, times), (_, load) = estimate_rows(found, None)
    assert found.no_estimate is None
    assert f"{found.estimate.ttft_ms:g} ms alone and {found.estimate.loaded_ttft_ms:g} ms under load" in times
    assert load.endswith("sent together and each followed at once by the next")


def test_a_stored_plan_without_the_loaded_figure_claims_no_arrivals():
    found = plan(ONE_H100)
    (_, times), (_, load) = estimate_rows(
        found.replace(estimate=found.estimate.replace(loaded_ttft_ms=None)), None
    )
    assert times.startswith(f"first token {found.estimate.ttft_ms:g} ms, then ")
    assert load == "for 8 requests of 512 tokens in and 256 out"
