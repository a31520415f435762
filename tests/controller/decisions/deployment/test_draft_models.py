"""A draft model is pinned, stored, mounted, repaired and evicted with the engine that uses it."""

import json

import pytest

from llm_operator.api import labels, tasks
from llm_operator.api.facts import INSPECTION_VERSION, InspectedModel
from llm_operator.portable import launch, store
from llm_operator.portable.report import Report
from tests.support.deployments import container_of, manifest, pod_of, variables_of
from tests.support.drafts import eagle3, head_facts
from tests.support.fleets import H100, whole
from tests.support.vllm_commands import facts_of

MODEL = InspectedModel(content="a" * 40, facts=facts_of(), version=INSPECTION_VERSION)


def spec(speculative=None, **edits):
    return manifest({"backend": "vllm", "engine.speculative": speculative or eagle3(), **edits})["spec"]


def task_of(world, step):
    return json.loads(variables_of(container_of(world.all("Job", step)[-1], step))[tasks.VARIABLE])


def finish_fetch(world):
    for claim in world.all("PersistentVolumeClaim"):
        claim["status"] = {"phase": "Bound"}
    world.end_job("fetch", Report(True, result={"sizeBytes": 1}))


def inspect(world, wanted, name="chat"):
    world.apply(wanted, name)
    world.end_job("inspect", Report(True, result=MODEL.with_draft(head_facts()).to_json()))


def serve(world, wanted=None):
    """Returns the draft model's entry."""
    inspect(world, wanted or spec())
    entry = entry_being_fetched(world)
    finish_fetch(world)
    world.start_pods()
    return entry


def entry_being_fetched(world):
    return "/".join(task_of(world, "fetch")["draftEntry"]["entry"].split("/")[-2:])


def change_head(world, wanted):
    world.apply(wanted)
    assert task_of(world, "inspect")["content"] == MODEL.content
    world.end_job("inspect", Report(True, result={"draft": head_facts(content="e" * 40).to_json()}))
    entry = entry_being_fetched(world)
    finish_fetch(world)
    world.start_pods()
    return entry


def linked_draft(pod):
    server = next(each for each in pod["containers"] if each["name"] == "server")
    links = json.loads(variables_of(server)[launch.VARIABLE])["links"]
    return next(target for link, target in links.items() if link.endswith("/draft")), server


def test_the_server_mounts_the_pinned_head(world):
    entry = serve(world)
    assert world.ready()["status"] == "True"
    assert world.status()["model"]["facts"]["draft"]["content"] == "d" * 40
    target, server = linked_draft(pod_of(world.all("Deployment")[0]))
    assert target == f"/store/{entry}"
    assert [each["readOnly"] for each in server["volumeMounts"] if each["mountPath"] == target] == [True]


def test_a_pod_pulls_it_from_a_bucket_store(world):
    entry = serve(world, spec(store={"uri": "s3://bucket/store"}))
    pod = pod_of(world.all("Deployment")[0])
    [puller] = (each for each in pod["initContainers"] if each["name"] == "pull")
    assert entry in json.loads(variables_of(puller)[tasks.VARIABLE])["entries"]
    assert linked_draft(pod)[0] == f"/scratch/store/{entry}"


def test_every_pod_of_a_group_has_it(world):
    world.has_leader_worker_set, world.nodes = True, {}
    for node in (whole(name, H100, 8) for name in "ab"):
        world.add_node(node["metadata"]["name"], node["metadata"]["labels"], node["status"]["allocatable"])
    inspect(world, spec(gpu={"tensorParallel": 16}))
    entry = entry_being_fetched(world)
    finish_fetch(world)
    group = world.all("LeaderWorkerSet")[0]["spec"]["leaderWorkerTemplate"]
    for role in ("leaderTemplate", "workerTemplate"):
        assert linked_draft(group[role]["spec"])[0] == f"/store/{entry}"


@pytest.mark.parametrize("step", ["inspect", "fetch"])
def test_the_model_and_the_head_each_have_their_own_token(world, step):
    wanted = spec(eagle3(secretName="heads"), **{"model.secretName": "models"})
    world.apply(wanted) if step == "inspect" else inspect(world, wanted)
    variables = variables_of(container_of(world.all("Job", step)[0], step))
    secrets = [variables[name]["secretKeyRef"]["name"] for name in ("HF_TOKEN", tasks.DRAFT_TOKEN_VARIABLE)]
    assert secrets == ["models", "heads"]


@pytest.mark.parametrize("step", ["inspect", "fetch"])
def test_a_head_on_a_pvc_is_mounted_for_the_jobs(world, step):
    wanted = spec(eagle3("pvc://heads/llama"))
    world.apply(wanted) if step == "inspect" else inspect(world, wanted)
    assert task_of(world, step)["draftFolder"] == "/draft/llama"
    claims = [each.get("persistentVolumeClaim") for each in pod_of(world.all("Job", step)[0])["volumes"]]
    assert {"claimName": "heads", "readOnly": True} in claims


@pytest.mark.parametrize("step", ["inspect", "fetch"])
def test_a_gated_head_stalls_until_it_gets_a_secret(world, step):
    world.apply(spec()) if step == "inspect" else inspect(world, spec())
    world.fail_job(step, "ModelGated", retry=False)
    assert world.ready()["reason"] == "ModelGated"
    world.apply(spec(eagle3(secretName="heads")))
    assert len(world.jobs_made(step)) == 2
    assert task_of(world, step)["draft"]["secretName"] == "heads"


@pytest.mark.parametrize("other", [eagle3("hf://org/other"), eagle3(revision="v2")])
def test_another_head_rolls_out_keeps_the_models_pin_and_is_evicted_in_time(world, other):
    retention = {"store": {"retentionSeconds": 60}}
    old, revision = serve(world, spec(**retention)), world.status()["revision"]
    new = change_head(world, spec(other, **retention))
    assert (new != old, world.status()["revision"] != revision) == (True, True)
    assert world.status()["model"]["content"] == MODEL.content
    for _ in range(3):
        world.wait(120)
        world.start_pods()
    eviction = task_of(world, "evict")
    assert [entry for entry in eviction["remove"] if entry.startswith("weights/")] == [old]
    assert new in eviction["keep"]


def test_other_edits_keep_the_heads_pin_and_its_removal_needs_no_inspection(world):
    entry = serve(world)
    world.apply(spec(eagle3() | {"tokens": 2}))
    assert entry_being_fetched(world) == entry
    world.apply({"backend": "vllm"})
    assert "draft" not in world.status()["model"]["facts"]
    assert "draftEntry" not in task_of(world, "fetch")
    assert len(world.jobs_made("inspect")) == 1


def test_replan_pins_both_afresh(world):
    serve(world)
    world.apply(spec(), annotations={labels.REPLAN: "1"})
    task = task_of(world, "inspect")
    assert ("content" in task, task["draft"]) == (False, {"uri": "hf://org/head"})


def test_deployments_share_a_head(world):
    entry = serve(world)
    inspect(world, spec(**{"engine.maxBatchSize": 4}), "other")
    assert (len(world.all("LLMEngine")), entry_being_fetched(world)) == (2, entry)


def test_a_lost_head_is_fetched_again(world):
    entry = serve(world)
    world.wait(10)
    world.crash(world.all("Deployment")[0], store.missing(f"/store/{entry}").report)
    assert (len(world.jobs_made("fetch")), entry_being_fetched(world)) == (2, entry)


def test_a_report_without_the_head_is_not_believed(world):
    world.apply(spec())
    world.end_job("inspect", Report(True, result=MODEL.to_json()))
    assert world.ready()["reason"] == "InvalidReport"
