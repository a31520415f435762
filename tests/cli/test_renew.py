"""Outdated pods: the condition, the list of `status`, and `renew`."""

import json

import pytest

from llm_operator.api import labels
from llm_operator.api.settings import RuntimeImage
from llm_operator.controller.decisions.deployment.rollout import image_pull
from llm_operator.manifests.serving import revisions
from llm_operator.portable.report import Report
from tests.controller.test_triton_revisions import Upgraded
from tests.support.deployments import container_of
from tests.support.statuses import conditions_of, is_true

pytestmark = pytest.mark.usefixtures("kubectl")

NEW = "llm-operator:0.2.0"
GATE = {"rollout": {"gate": {"dataset": {"uri": "pvc://data/eval.jsonl"}, "minScore": 0.5}}}


def outdated(world, name="chat"):
    return conditions_of(world.get("LLMDeployment", name)).get("PodsUpToDate", {}).get("message")


def add(world, name, spec=None):
    world.apply({}, name)
    world.finish_inspection()
    world.start_pods()
    if spec:
        world.apply(spec, name)


@pytest.fixture
def rolling(kubectl, monkeypatch):
    """Pods start while `renew` waits, and every gate fails. Lists the deployments in a rollout at each wait."""
    seen = []

    def wait(_):
        world = kubectl.world
        seen.append(
            [each["metadata"]["name"] for each in world.all("LLMDeployment") if "rollout" in each["status"]]
        )
        world.start_pods()
        if world.all("Job", "evaluate"):
            world.end_job("evaluate", Report(True, result={"cases": 10, "score": 0.1}))

    monkeypatch.setattr("llm_operator.cli.renew.time.sleep", wait)
    return seen


def test_an_upgrade_is_named_once_and_neither_restarts_nor_degrades(world, run, monkeypatch):
    world.serve()
    assert outdated(world) is None
    workloads = world.all("Deployment")
    world.upgrade(operator_image=NEW, image_registry="mirror.example.com", gateway_key="another")
    assert (
        f"containers.frontend.image (llm-operator:0.1.0, now {NEW}); containers.server.image ("
        in outdated(world)
    )
    assert "gateway" not in outdated(world)
    assert (is_true(world.get("LLMDeployment"), "Ready"), world.all("Deployment")) == (True, workloads)
    assert "Outdated New pods would differ in" in " ".join(run("status", "chat").stdout.split())
    with monkeypatch.context() as patched:
        patched.setattr(revisions, "new_revision", None)
        world.start_pods()
        assert outdated(world)
    world.upgrade(operator_image="llm-operator:0.1.0", image_registry=None)
    assert outdated(world) is None


def test_a_change_of_the_frontends_settings_is_named_and_defaults_of_the_api_server_are_not(
    world, monkeypatch
):
    world.serve()
    stored = world.all("ControllerRevision")[0]["data"]["template"]["spec"]
    stored["dnsPolicy"], stored["containers"][0]["imagePullPolicy"] = "ClusterFirst", "IfNotPresent"
    monkeypatch.setattr("llm_operator.manifests.serving.server_pod.DRAIN_DELAY_SECONDS", 9.0)
    world.upgrade()
    assert "differ in: containers.frontend.env.LLM_FRONTEND_CONFIG.drainDelaySeconds. " in outdated(world)


def test_a_new_runtime_image_is_named_and_takes_a_new_plan(world, run, rolling):
    world.serve()
    old = world.status()["plan"]["image"]
    world.upgrade(
        operator_image=NEW, runtime_images=[RuntimeImage(backend="tensorrt", image="example.com/new:1")]
    )
    advice = (
        f"The pods run {old}, and the chart now lists example.com/new:1. Give the annotation {labels.REPLAN}"
    )
    assert f"is active. {advice}" in run("renew").stdout
    again = run("renew", "chat")
    assert (again.exit_code, f"skipped: {advice}" in again.stdout, len(rolling)) == (0, True, 1)

    world.apply({}, annotations={labels.REPLAN: "1"})
    world.finish_inspection()
    world.finish_fetch()
    world.finish_build()
    world.finish_pulls()
    world.start_pods()
    assert (world.status()["plan"]["image"], outdated(world)) == ("example.com/new:1", None)


def test_an_image_that_the_spec_names_is_never_outdated(world):
    world.serve({"image": "nvcr.io/nvidia/tritonserver:26.06-trtllm-python-py3"})
    world.upgrade()
    assert outdated(world) is None


def test_what_changed_during_a_pause_is_seen_when_it_ends(world):
    world.serve()
    world.apply({}, annotations={labels.PAUSED: "true"})
    world.upgrade(image_registry="mirror.example.com")
    world.apply({})
    assert "containers.server.image" in outdated(world)


def test_an_upgrade_during_a_failed_edit_is_seen_too(world):
    world.serve()
    world.apply({"model": {"uri": "hf://org/typo"}})
    world.upgrade(operator_image=NEW)
    assert "containers.frontend.image" in outdated(world)


def test_renew_goes_a_few_at_a_time_and_skips_what_it_must(world, run, rolling):
    world.serve()
    for name, spec in {"b": None, "c": None, "off": {"suspend": True}, "paused": None}.items():
        add(world, name, spec)
    world.start_pods()
    world.apply({}, "paused", {labels.PAUSED: "true"})
    world.upgrade(operator_image=NEW)
    assert "5 of 5 with outdated pods" in run("status").stdout
    writes, dry = len(world.writes), run("renew", "-A", "--dry-run").stdout
    assert "team/b: would be renewed. New pods would differ in: containers.frontend.image" in dry
    assert (dry.splitlines()[-1], len(world.writes)) == ("3 to renew, 2 skipped.", writes)

    result = run("renew")
    assert (result.exit_code, rolling) == (0, [["chat", "b"], ["c"]])
    assert "team/paused: skipped: it is paused" in result.stdout
    listed = json.loads(run("status", "-A", "-o", "json").stdout)
    assert [each["name"] for each in listed if each["outdated"]] == ["off", "paused"]
    assert container_of(world.get("Deployment", world.routed_to()), "frontend")["image"] == NEW
    assert (run("renew").stdout.splitlines()[-1], len(world.jobs_made("build"))) == (
        "0 renewed, 2 skipped.",
        1,
    )


def test_renew_stops_at_a_failure_and_a_second_run_goes_on_past_it(world, run, rolling):
    world.serve()
    world.apply(GATE)
    add(world, "b")
    old = world.routed_to()
    world.upgrade(operator_image=NEW)
    first = run("renew", "--parallel=1")
    assert (first.exit_code, bool(outdated(world, "b")), world.routed_to()) == (1, True, old)
    assert "team/chat: its rollout has failed." in first.stderr
    assert "0 renewed, 0 more rolling out and 1 not begun" in first.stderr
    second = run("renew")
    assert (second.exit_code, outdated(world, "b"), len(world.jobs_made("evaluate"))) == (1, None, 1)
    assert "team/chat: skipped: its renewal has failed." in second.stdout
    assert (run("undo", "chat").exit_code, world.ready()["reason"]) == (0, "Serving")


def test_a_run_that_timed_out_is_taken_up_and_starts_no_second_rollout(world, run, monkeypatch):
    world.serve()
    world.upgrade(operator_image=NEW)
    clock = [0]
    monkeypatch.setattr("llm_operator.cli.renew.time.monotonic", lambda: clock[0])
    monkeypatch.setattr(
        "llm_operator.cli.renew.time.sleep", lambda seconds: clock.insert(0, clock[0] + seconds)
    )
    assert "took more than --timeout 3. 0 of 1 pods" in run("renew", "--timeout=3").stderr
    begun = world.status()["rollout"]["revision"]
    monkeypatch.setattr("llm_operator.cli.renew.time.sleep", lambda _: world.start_pods())
    assert (run("renew").exit_code, world.routed_to()) == (0, begun)


def test_renew_stops_when_git_takes_its_annotation_back(world, run, monkeypatch):
    world.serve()
    world.upgrade(operator_image=NEW)
    synced = {"argocd.argoproj.io/tracking-id": "models"}
    monkeypatch.setattr("llm_operator.cli.renew.time.sleep", lambda _: world.apply({}, annotations=synced))
    assert "was changed meanwhile. Argo CD keeps it as it is in Git" in run("renew").stderr


def test_a_revision_in_triton_is_renewed_only_by_name_and_undo_brings_it_back(run, kubectl, rolling):
    world = kubectl.world = Upgraded("pytorch")
    assert "skipped: The pods run this backend in Triton" in run("renew").stdout
    assert "would be renewed" in run("renew", "chat", "--dry-run").stdout
    world.apply(world.spec, annotations={labels.RESTART: "1"})
    world.find_weights()
    world.wait(image_pull.PLACING_SECONDS)
    world.start_pods()
    assert (world.routed_to() != world.old["revision"], outdated(world)) == (True, None)
    jobs = world.all("Job")
    assert (run("undo", "chat").exit_code, world.all("Job")) == (0, jobs)
    world.start_pods()
    world.assert_only_the_old_revision_serves()


@pytest.mark.parametrize("command", ["status", "renew"])
def test_all_namespaces_excludes_a_name(run, command):
    assert "takes neither a NAME nor --namespace" in run(command, "chat", "-A").stderr
