"""A namespace as release 0.1.0 left it, with Llama-3.1-8B in service, meets today's controller."""

import json
from pathlib import Path

import pytest

from llm_operator.api import frontend, labels, tasks
from llm_operator.api.facts import INSPECTION_VERSION, Amendments, InspectedModel
from llm_operator.manifests.serving import revisions
from llm_operator.models.config import read_facts
from llm_operator.portable.report import Report
from tests.support.deployments import pod_of, variables_of
from tests.support.models import config
from tests.support.statuses import conditions_of
from tests.support.world import World

STORED = Path(__file__).parents[1] / "fixtures/namespace-v1/serving.jsonl"
SPEC = {"autoscaling": {"maxReplicas": 4}}
DIGEST = "0123456789abcdef"


@pytest.fixture
def before():
    items = map(json.loads, STORED.read_text().splitlines())
    return {item["kind"]: item for item in items if item["metadata"]["name"] != "chat" or "status" in item}


@pytest.fixture
def world(world):
    world.restore(map(json.loads, STORED.read_text().splitlines()))
    world.start_pods()
    return world


def task_of(job):
    return json.loads(variables_of(pod_of(job)["containers"][0])[tasks.VARIABLE])


def assert_untouched(world, before):
    assert world.ready()["status"] == "True"
    assert world.status()["plan"] == before["LLMDeployment"]["status"]["plan"]
    assert [engine["spec"]["key"] for engine in world.all("LLMEngine")] == [
        before["LLMEngine"]["spec"]["key"]
    ]
    assert [pod_of(each) for each in world.all("Deployment")] == [pod_of(before["Deployment"])]
    assert world.all("HorizontalPodAutoscaler")[0]["spec"] == before["HorizontalPodAutoscaler"]["spec"]
    assert not world.jobs_made("fetch")


@pytest.mark.parametrize("amendments", [None, Amendments(chat_templates=DIGEST)])
def test_an_engine_that_was_built_correctly_stays(world, before, amendments):
    assert_untouched(world, before)
    (job,) = world.all("Job")
    assert task_of(job)["content"] == "a" * 40
    world.finish_inspection(amendments=amendments)
    assert_untouched(world, before)
    assert not world.all("Job")
    assert "ModelInspected" not in conditions_of(world.get("LLMDeployment"))


@pytest.mark.parametrize("part", ["rope", "tokenizer"])
def test_an_engine_from_misread_files_is_replaced_by_a_rollout(world, before, part):
    old = world.routed_to()
    world.finish_inspection(amendments=Amendments(**{part: DIGEST}))
    plan = before["LLMDeployment"]["status"]["plan"]
    assert world.status()["plan"]["engine"] == plan["engine"] | {"amendments": {part: DIGEST}}
    assert world.status()["plan"]["gpu"] == plan["gpu"]
    # The stored weights hold the misread files too.
    entries = before["Deployment"]["spec"]["template"]["metadata"]["annotations"][labels.ENTRIES]
    fetch = task_of(world.all("Job", "fetch")[0])
    assert not fetch["engineEntry"].endswith(entries)
    assert fetch["amendments"] == {part: DIGEST}
    world.finish_fetch()
    world.finish_build()
    assert world.routed_to() == old
    world.start_pods()
    assert (world.ready()["status"], len(world.all("Deployment"))) == ("True", 1)
    assert world.routed_to() != old


def test_a_model_that_cannot_be_read_again_keeps_serving_and_says_so(world, before):
    world.fail_job("inspect", "ModelNotFound", retry=False)
    world.wait(86400)
    assert_untouched(world, before)
    unknown = conditions_of(world.get("LLMDeployment"))["ModelInspected"]
    assert (unknown["status"], unknown["reason"]) == ("False", "ModelNotFound")
    assert len(world.jobs_made("inspect")) == 1

    world.apply(SPEC, annotations={labels.RETRY: "1"})
    world.finish_inspection()
    assert "ModelInspected" not in conditions_of(world.get("LLMDeployment"))


def test_an_inspection_by_an_older_image_is_repeated_only_after_a_pause(world, before):
    world.end_job("inspect", Report(True, result=before["LLMDeployment"]["status"]["model"]))
    assert_untouched(world, before)
    assert conditions_of(world.get("LLMDeployment"))["ModelInspected"]["reason"] == "InvalidReport"
    assert len(world.jobs_made("inspect")) == 1
    world.wait(5)
    assert len(world.jobs_made("inspect")) == 2


def test_a_second_inspection_never_moves_the_pin(world, before):
    world.finish_inspection(content="b" * 40, amendments=Amendments(rope=DIGEST))
    assert world.status()["model"] == before["LLMDeployment"]["status"]["model"]
    assert_untouched(world, before)


def test_an_edit_that_needs_no_build_keeps_the_engine(world, before):
    world.finish_inspection()
    world.apply(SPEC | {"serving": {"kvCacheFraction": 0.8}})
    world.start_pods()
    assert world.status()["engine"] == before["LLMDeployment"]["status"]["engine"]
    assert world.routed_to() != before["Deployment"]["metadata"]["name"]


def test_a_format_1_revision_opens_whole_and_is_not_rewritten(world, before):
    stored = before["ControllerRevision"]
    revision = revisions.from_record(stored)
    config = json.loads(variables_of(revision.template["spec"]["containers"][1])[frontend.VARIABLE])
    assert stored["data"]["formatVersion"] == 1
    assert (revision.template, revision.inputs) == (stored["data"]["template"], None)
    assert world.status()["offer"]["models"] == revision.frontend.model_names == ["chat"]
    assert (revision.frontend.max_queue, revision.frontend.max_seq_len) == (
        config["maxQueue"],
        config["maxSeqLen"],
    )
    assert world.all("ControllerRevision")[0]["data"] == stored["data"]


def test_the_successor_of_a_format_1_revision_is_announced_without_fields(world):
    world.finish_inspection()
    world.apply(SPEC | {"serving": {"maxQueue": 7}})
    (event,) = (each for each in world.events if each["reason"] == "NewRevision")
    assert event["message"].endswith("The old revision has no record of its inputs to compare.")


def test_a_fresh_plan_takes_todays_defaults(world, before):
    world.finish_inspection()
    world.apply(SPEC | {"gpu": {"migProfile": "3g.40gb"}})
    assert world.status()["plan"]["engine"]["buildFlags"] == ["multiple_profiles"]
    assert len({engine["spec"]["key"] for engine in world.all("LLMEngine")}) == 2


def test_a_plan_with_no_engine_yet_gives_way_to_what_a_second_inspection_finds():
    world = World()
    world.reach_build()
    world.status()["model"]["version"] = 1
    world.settle()
    second_format = {
        "quant_method": "gptq",
        "bits": 4,
        "group_size": 128,
        "sym": True,
        "checkpoint_format": "gptq_v2",
    }
    facts = read_facts(config("llama-3.1-8b") | {"quantization_config": second_format})
    found = InspectedModel(content="a" * 40, facts=facts, version=INSPECTION_VERSION)
    world.end_job("inspect", Report(True, result=found.to_json()))
    assert world.status()["plan"]["backend"] == "vllm"


def test_a_replacement_that_waits_for_a_gpu_takes_no_other_kind(world, before):
    world.finish_inspection(amendments=Amendments(rope=DIGEST))
    world.finish_fetch()
    world.leave_pending(world.all("Job", "build")[0])
    world.wait(7200)
    assert world.status()["plan"]["gpu"] == before["LLMDeployment"]["status"]["plan"]["gpu"]
