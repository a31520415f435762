import pytest

from llm_operator.api import frontend


def test_the_offer_is_that_of_the_revision_in_service_until_the_takeover(world):
    engine = {"engine": {"maxSeqLen": 2048}}
    world.serve(engine | {"serving": {"modelNames": ["org/a"], "maxQueue": 7, "defaults": {"maxTokens": 9}}})
    offer = {
        "models": ["chat", "org/a"],
        "concurrency": world.status()["plan"]["concurrency"],
        "maxQueue": 7,
        "maxSeqLen": 2048,
        "maxTokens": 9,
        "greedy": False,
    }
    assert world.status()["offer"] == offer
    world.apply(engine | {"serving": {"modelNames": ["b"]}})
    assert world.status()["offer"] == offer
    world.start_pods()
    assert world.status()["offer"]["models"] == ["chat", "b"]


def test_a_revision_without_pods_has_an_offer_and_a_deployment_without_a_revision_has_none(world):
    world.reach_build({"replicas": 0})
    assert "offer" not in world.status()
    world.finish_build()
    assert (world.sizes(), world.status()["offer"]["models"]) == ([0], ["chat"])


@pytest.mark.parametrize(
    ("model", "defaults", "greedy"),
    [
        ("llama-3.1-8b", {"temperature": 0}, True),
        ("llama-3.1-8b", {"temperature": 0.1}, False),
        ("t5-small", {}, True),
        ("t5-small", {"topP": 0.9}, False),
        ("t5-small", {"temperature": 1}, False),
    ],
)
def test_greedy_says_what_a_request_without_a_temperature_gets(world, model, defaults, greedy):
    world.serve({"serving": {"defaults": defaults}}, model)
    assert world.status()["offer"]["greedy"] is greedy


@pytest.mark.parametrize(
    ("edit", "offered"),
    [
        (lambda text: text.replace("{", '{"later":1,', 1), True),
        (lambda text: "[]", False),
        (str.upper, False),
    ],
)
def test_a_config_of_another_release_is_read_and_a_damaged_one_stops_nothing(world, edit, offered):
    world.serve()
    data = world.all("ControllerRevision")[0]["data"]
    data["formatVersion"] = 1
    del data["frontend"], data["inputs"]
    container = data["template"]["spec"]["containers"][1]
    (variable,) = (each for each in container["env"] if each["name"] == frontend.VARIABLE)
    variable["value"] = edit(variable["value"])
    world.settle()
    assert ("offer" in world.status(), world.ready()["status"]) == (offered, "True")
