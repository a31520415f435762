import pytest

from llm_operator.portable.report import Report
from tests.support.deployments import container_of
from tests.support.statuses import is_true

LEGAL, MEDICAL = ({"name": name, "uri": f"hf://org/{name}"} for name in ("legal", "medical"))


def finish_adapter(world, key="1", rank=8, modules=("q_proj",)):
    world.end_job("adapter", Report(True, result={"key": key * 64, "rank": rank, "modules": list(modules)}))


def serve(world, spec=None):
    world.apply({"adapters": [LEGAL]} | (spec or {}))
    world.finish_inspection()
    assert (world.ready()["reason"], world.all("LLMEngine")) == ("FetchingAdapter", [])
    finish_adapter(world)
    world.finish_fetch()
    world.finish_build()
    world.start_pods()


def test_a_further_adapter_within_the_limits_needs_new_pods_and_no_build(world):
    serve(world)
    world.apply({"adapters": [LEGAL, MEDICAL]})
    finish_adapter(world, "2", rank=64)
    world.start_pods()
    (workload,) = world.all("Deployment")
    paths = [mount["mountPath"] for mount in container_of(workload, "server")["volumeMounts"]]
    assert paths[-2:] == [f"/store/adapters/{key * 64}" for key in "12"]
    assert (world.ready()["status"], len(world.jobs_made("adapter")), len(world.jobs_made("build"))) == (
        "True",
        2,
        1,
    )


def test_an_adapter_for_another_base_leaves_the_revision_in_service_alone(world):
    world.serve()
    before = world.all("Deployment")
    world.apply({"adapters": [LEGAL]})
    world.fail_job("adapter", "AdapterMismatch", retry=False)
    assert (world.ready()["reason"], world.all("Deployment")) == ("AdapterMismatch", before)
    assert (is_true(world.get("LLMDeployment"), "Available"), len(world.all("LLMEngine"))) == (True, 1)


@pytest.mark.parametrize(
    ("found", "field"), [({"rank": 17}, "maxRank"), ({"modules": ["q_proj", "up_proj"]}, "targetModules")]
)
def test_an_adapter_past_the_engines_limits_names_the_field(world, found, field):
    limits = {"engine": {"lora": {"maxRank": 16, "targetModules": ["q_proj"]}}}
    serve(world, limits)
    world.apply(limits | {"adapters": [LEGAL, MEDICAL]})
    finish_adapter(world, "2", **found)
    assert "Adapter medical" in world.ready()["message"]
    assert f"spec.engine.lora.{field}" in world.ready()["message"]
    assert world.sizes() == [1]


def test_adapters_are_checked_again_against_another_base(world):
    serve(world)
    world.apply({"adapters": [LEGAL], "model": {"uri": "hf://org/other"}})
    world.finish_inspection("qwen2.5-7b")
    assert (world.ready()["reason"], len(world.jobs_made("adapter"))) == ("FetchingAdapter", 2)


def test_a_lost_adapter_is_fetched_again_and_the_engine_left_alone(world):
    serve(world)
    world.wait(10)
    loss = Report(False, "StoreEntryMissing", f"The store has no /store/adapters/{'1' * 64}.", retry=True)
    world.crash(world.all("Deployment")[0], loss)
    finish_adapter(world)
    world.wait(60)
    assert (len(world.jobs_made("adapter")), len(world.jobs_made("fetch"))) == (2, 1)


def test_an_adapter_is_offered_under_every_name_once_it_is_in_service(world):
    names = {"serving": {"modelNames": ["org/a"]}}
    serve(world, names)
    world.apply({"adapters": [LEGAL, MEDICAL]} | names)
    finish_adapter(world, "2")
    assert world.status()["offer"]["models"] == ["chat", "org/a", "chat:legal", "org/a:legal"]
