"""What status.gateway holds, and what the conditions say, when the gateway cannot use spec.gateway."""

import pytest
import re2

from llm_operator.api.settings import Platform
from tests.support.noisy_tenant import costly_patterns
from tests.support.statuses import conditions_of

GOOD = {"filter": {"denyPatterns": ["falcon"]}}
UNUSABLE = [
    ({"denyPatterns": ["a", r"\pL{1000}"]}, "FilterTooLarge", "denyPatterns[1] has a compiled size of 1,"),
    ({"denyPatterns": costly_patterns(0)}, "FilterTooLarge", "denyPatterns[9], the filter's compiled size"),
    ({"denyPatterns": [r"\p{Letter}"]}, "FilterInvalid", r"not valid RE2: invalid character class range"),
    ({"moderation": True}, "NoModeration", "gateway.moderation.url"),
    ({"later": 1}, "GatewayUnreadable", "filter.later: unknown field"),
]


@pytest.fixture
def world(world):
    world.platform = Platform(has_gateway=True)
    return world


def condition(world, name="chat", kind="GatewayConfigured"):
    return conditions_of(world.get("LLMDeployment", name))[kind]


def large(number, **spec):
    """Over half of a namespace's limit."""
    return {"gateway": {"filter": {"denyPatterns": costly_patterns(number)[:5]}}, **spec}


@pytest.mark.parametrize(("wanted", "reason", "words"), UNUSABLE)
@pytest.mark.parametrize("before", [GOOD, {}])
def test_the_last_good_settings_stay_and_the_condition_names_the_cause(world, before, wanted, reason, words):
    world.serve({"gateway": before})
    world.apply({"gateway": {"filter": wanted}, "replicas": 2})
    world.start_pods()
    assert (world.status()["gateway"], world.sizes()) == (before, [2])
    assert condition(world)["reason"] == condition(world, kind="Stalled")["reason"] == reason
    assert words in condition(world)["message"]
    assert condition(world, kind="Available")["status"] == "True"
    world.apply({"gateway": {"cache": {}}, "replicas": 2})
    assert (world.status()["gateway"], world.ready()["status"]) == ({"cache": {}}, "True")


@pytest.mark.parametrize(("wanted", "reason", "_"), UNUSABLE)
def test_a_model_that_never_had_good_settings_is_not_served_unfiltered(world, wanted, reason, _):
    world.reach_build({"gateway": {"filter": wanted}})
    world.finish_build()
    world.start_pods()
    assert (world.status()["gateway"], world.ready()["reason"]) == ({"blocked": True}, reason)
    world.apply({"gateway": GOOD})
    assert (world.status()["gateway"], condition(world)["status"]) == (GOOD, "True")


def test_moderation_is_accepted_once_the_chart_has_an_endpoint(world):
    world.serve()
    world.apply({"gateway": {"filter": {"moderation": True}}})
    world.platform = Platform(has_gateway=True, has_moderation=True)
    world.settle()
    assert world.status()["gateway"] == {"filter": {"moderation": True}}


def test_without_a_gateway_the_condition_says_that_nothing_is_filtered(world):
    world.platform = Platform()
    world.serve({"gateway": GOOD})
    assert (condition(world)["status"], condition(world)["reason"]) == ("False", "NoGateway")


def test_the_limit_is_for_the_distinct_patterns_of_a_namespace_s_running_deployments(world):
    for name, number in {"first": 0, "same": 0, "other": 1}.items():
        world.apply(large(number), name)
    assert [condition(world, name)["status"] for name in ("first", "same", "other")] == [
        "True",
        "True",
        "False",
    ]
    assert "with the namespace's other filters" in condition(world, "other")["message"]
    for name in ("first", "same"):
        world.apply(large(0, suspend=True), name)
    assert world.status("other")["gateway"] == large(1)["gateway"]


def test_a_suspended_deployment_s_patterns_are_not_looked_at(world, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delattr(re2, "compile")
        world.apply(large(7, suspend=True))
    assert world.status()["gateway"] == {"blocked": True}
    world.apply(large(7))
    assert world.status()["gateway"] == large(7)["gateway"]


@pytest.mark.parametrize("suspend", [False, True])
def test_a_filter_that_an_earlier_release_applied_stays_though_it_is_over_the_limit(world, suspend):
    world.serve()
    del world.status()["gateway"]
    options = {"filter": {"denyPatterns": costly_patterns(0)}}
    world.apply({"gateway": options, "suspend": suspend})
    assert world.status()["gateway"] == options
