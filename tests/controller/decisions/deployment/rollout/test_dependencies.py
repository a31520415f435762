"""What the revision in service needs is restored, whatever has become of the spec."""

import copy
import json

import pytest

from llm_operator.api import tasks
from llm_operator.controller.informer import triggers
from llm_operator.controller.informer.cache import Cache
from llm_operator.kube.kinds import Reference
from llm_operator.portable import store
from tests.controller.decisions.deployment import test_draft_models as drafts
from tests.controller.decisions.deployment.test_adapters import LEGAL, MEDICAL, finish_adapter, serve
from tests.support.deployments import container_of, variables_of
from tests.support.statuses import conditions_of

NO_PLAN = {"gpu": {"products": ["none-such"]}}
EDITS = {
    "no plan": {"adapters": [LEGAL]} | NO_PLAN,
    "no plan and no adapter": NO_PLAN,
    "another model and store": {"model": {"uri": "hf://org/typo"}, "store": {"uri": "s3://other/store"}},
    "another adapter": {"adapters": [MEDICAL | {"name": "legal"}]},
    "a build under way": {"engine": {"maxSeqLen": 512}},
}


@pytest.fixture(params=EDITS)
def edited(request, world):
    serve(world)
    world.before = copy.deepcopy(world.objects)
    world.apply(EDITS[request.param])
    assert (world.ready()["status"], world.sizes()) == ("False", [1])
    return world


def lose_adapter(world):
    world.wait(1)
    world.crash(world.all("Deployment")[0], store.missing(f"/store/adapters/{'1' * 64}").report)


def adapter_problem(world):
    return conditions_of(world.get("LLMDeployment")).get("AdaptersAvailable", {}).get("reason")


@pytest.mark.parametrize("kind", ["LLMEngine", "PersistentVolumeClaim"])
def test_a_deleted_object_comes_back_as_it_was(edited, kind):
    ((name, before),) = edited.before[kind].items()
    edited.delete(before)
    edited.settle()
    assert edited.get(kind, name)["spec"] == before["spec"]
    engine = edited.get("LLMEngine", edited.status()["engine"]["name"])
    assert engine["status"]["phase"] == "Fetching"


def test_a_lost_adapter_is_fetched_again_from_its_source_to_its_store(edited):
    made = len(edited.jobs_made("adapter"))
    lose_adapter(edited)
    task = json.loads(variables_of(container_of(edited.all("Job", "adapter")[-1], "adapter"))[tasks.VARIABLE])
    assert (task["source"]["uri"], task["baseUri"]) == (LEGAL["uri"], "hf://org/model")
    assert (task["store"], adapter_problem(edited)) == ("/store/default/team", "FetchingAdapter")
    finish_adapter(edited)
    edited.wait(1)
    assert (len(edited.jobs_made("adapter")), adapter_problem(edited)) == (made + 1, None)


@pytest.mark.parametrize("finished", [False, True])
def test_a_corrected_spec_takes_over_the_repair(world, finished):
    serve(world)
    world.apply(EDITS["no plan"])
    lose_adapter(world)
    if finished:
        finish_adapter(world)
    world.apply({"adapters": [LEGAL]})
    if not finished:
        finish_adapter(world)
    world.start_pods()
    assert (len(world.jobs_made("adapter")), world.ready()["status"]) == (2, "True")


def test_an_adapter_whose_source_has_changed_is_reported_and_not_fetched_for_ever(world):
    serve(world)
    world.apply(EDITS["no plan"])
    lose_adapter(world)
    finish_adapter(world, "2")
    lose_adapter(world)
    assert (len(world.jobs_made("adapter")), adapter_problem(world)) == (2, "AdapterChanged")


def test_a_full_store_makes_room_for_it(world):
    serve(world, {"engine": {"maxSeqLen": 512}})
    (unused,) = world.all("LLMEngine")
    world.apply({"adapters": [LEGAL]})
    world.finish_fetch()
    world.finish_build()
    world.start_pods()
    world.apply(NO_PLAN)
    lose_adapter(world)
    world.fail_job("adapter", store.FULL, retry=True)
    assert (adapter_problem(world), len(world.all("Job", "evict"))) == ("MakingRoom", 1)
    cache = Cache(lambda _: None)
    cache.put(deployment := world.get("LLMDeployment"))
    assert Reference.to(deployment) in set(triggers.affected_by(unused, cache))


@pytest.mark.parametrize("lost", ["LLMEngine", "files"])
def test_a_draft_model_is_fetched_again(world, lost):
    entry = drafts.serve(world)
    world.apply({"backend": "vllm"} | NO_PLAN)
    world.wait(10)
    if lost == "files":
        world.crash(world.all("Deployment")[0], store.missing(f"/store/{entry}").report)
    else:
        world.delete(world.all("LLMEngine")[0])
        world.settle()
    assert (world.status()["phase"], len(world.jobs_made("fetch"))) == ("Stalled", 2)
    assert drafts.entry_being_fetched(world) == entry
