"""Scale to zero."""

import pytest

from llm_operator.api import labels
from llm_operator.api.frontend import IDLE_METRIC, IN_FLIGHT_METRIC
from llm_operator.api.schema import API_VERSION
from llm_operator.api.settings import Platform
from llm_operator.controller.decisions.load import Load
from llm_operator.controller.decisions.snapshot import timestamp
from llm_operator.controller.informer import triggers
from llm_operator.controller.informer.cache import Cache
from llm_operator.controller.scraping.parsing import parse
from llm_operator.controller.scraping.samples import SampleStore
from llm_operator.controller.scraping.targets import Target, targets
from llm_operator.kube.kinds import Reference
from llm_operator.portable.report import Report
from tests.support.statuses import conditions_of

SPEC = {"autoscaling": {"minReplicas": 0, "maxReplicas": 4, "idleSeconds": 60}}
EDITED = SPEC | {"serving": {"maxQueue": 1}}
DATASET = {"dataset": {"uri": "pvc://data/eval.jsonl"}}
BATCH = {
    "apiVersion": API_VERSION,
    "kind": "LLMBatchJob",
    "metadata": {"name": "questions"},
    "spec": {
        "deployment": "chat",
        "input": {"uri": "s3://team/in.jsonl"},
        "output": {"uri": "s3://team/out"},
    },
}
AGES = 10**6


@pytest.fixture
def serving(world):
    world.platform = Platform(has_gateway=True)
    world.serve(SPEC)


@pytest.fixture
def asleep(world, serving):
    rest(world, 60)
    world.start_pods()
    assert (world.sizes(), world.status()["idle"]) == ([0], True)


def rest(world, seconds, idle_seconds=AGES):
    """Time passes, and then all pods of the revision in service tell this idle time."""
    world.loads.clear()
    world.wait(seconds)
    uids = frozenset(pod["metadata"]["uid"] for pod in world.all("Pod", "server"))
    world.loads[world.status()["revision"]] = Load(timed_pods=uids, idle_seconds=idle_seconds)
    world.settle()


def wake(world, value="1", spec=SPEC):
    world.apply(spec, annotations={labels.WAKE: value})


def ready(world):
    return world.ready()["status"], world.ready()["reason"]


def autoscaling(world):
    return conditions_of(world.get("LLMDeployment"))["Autoscaling"]


def test_it_goes_idle_after_idle_seconds_without_work_and_stays_ready(world, serving):
    assert world.all("HorizontalPodAutoscaler")[0]["spec"]["minReplicas"] == 1
    offer = world.status()["offer"]
    rest(world, AGES, idle_seconds=59)
    assert (world.sizes(), world.status()["idle"]) == ([1], False)
    rest(world, 1, idle_seconds=60)
    assert (world.sizes(), world.all("HorizontalPodAutoscaler"), world.status()["idle"]) == ([0], [], True)
    world.start_pods()
    world.wait(10**8)
    assert (ready(world), world.status()["offer"], world.jobs_made("evict")) == (("True", "Idle"), offer, [])


def test_the_default_is_a_quarter_of_an_hour(world, serving):
    world.apply({"autoscaling": {"minReplicas": 0, "maxReplicas": 4}})
    rest(world, 899)
    assert world.sizes() == [1]
    rest(world, 1)
    assert world.sizes() == [0]


def test_the_autoscalers_count_stands_while_there_is_work_and_nothing_is_written(world, serving):
    world.all("Deployment")[0]["spec"]["replicas"] = 3
    world.start_pods()
    rest(world, 0, idle_seconds=0)
    world.writes.clear()
    for idle_seconds in (0, 5, 59, 1):
        world.loads = {name: load._replace(idle_seconds=idle_seconds) for name, load in world.loads.items()}
        world.wait(100)
    assert (world.sizes(), world.writes) == ([3], [])


def test_a_new_value_of_the_annotation_wakes_it_and_ready_never_turns_false(world, asleep):
    since, revision = world.ready()["lastTransitionTime"], world.status()["revision"]
    world.wait(100)
    wake(world)
    assert (world.sizes(), world.status()["idle"], ready(world)) == ([1], False, ("True", "Waking"))
    world.all("Deployment")[0]["status"]["readyReplicas"] = 1  # seen before its pod is
    world.settle()
    world.start_pods()
    assert (ready(world), world.ready()["lastTransitionTime"]) == (("True", "Serving"), since)
    assert (world.status()["revision"], len(world.all("HorizontalPodAutoscaler"))) == (revision, 1)
    world.crash(world.all("Deployment")[0], Report(False, "ProgramFailed", "", True))
    assert ready(world) == ("False", "ProgramFailed")


def test_only_a_new_value_counts(world, serving):
    world.wait(59)
    wake(world)
    rest(world, 59)
    assert world.sizes() == [1]
    rest(world, 1)
    world.apply(SPEC)
    wake(world)
    assert world.sizes() == [0]
    wake(world, "2")
    assert world.sizes() == [1]


def test_the_idle_time_counts_from_readiness(world, asleep):
    wake(world)
    rest(world, 1800)
    world.start_pods()
    rest(world, 59)
    assert world.sizes() == [1]
    rest(world, 1)
    assert world.sizes() == [0]


def test_a_further_pod_that_is_starting_keeps_it_awake_for_an_hour_at_most(world, serving):
    world.put_pod(world.all("Deployment")[0], {"phase": "Pending"}, suffix=2)
    rest(world, 3599)
    assert world.sizes() == [1]
    rest(world, 1)
    assert world.sizes() == [0]


def test_a_busy_deployment_that_loses_its_pod_gets_another(world, serving):
    rest(world, AGES, idle_seconds=0)
    world.all("Deployment")[0]["status"]["readyReplicas"] = 0
    world.put_pod(world.all("Deployment")[0], {"phase": "Pending"})
    rest(world, 0)
    rest(world, 1800)
    assert (world.sizes(), ready(world)) == ([1], ("False", "Starting"))


def test_a_woken_pod_without_a_node_is_reported_and_at_last_given_up(world, asleep):
    wake(world)
    world.leave_pending(world.all("Deployment")[0])
    world.wait(599)
    assert (ready(world), "Insufficient" in world.ready()["message"]) == (("True", "Waking"), True)
    world.wait(1)
    assert ready(world) == ("False", "Unschedulable")
    world.wait(3000)
    world.start_pods()
    assert (world.sizes(), autoscaling(world)["reason"]) == ([0], "WakeFailed")
    assert "Insufficient" in autoscaling(world)["message"]
    wake(world, "2")
    assert (world.sizes(), autoscaling(world)["reason"]) == ([1], "Starting")


def test_a_woken_pod_that_keeps_crashing_frees_its_gpu_once_nobody_asks(world, asleep):
    wake(world)
    world.crash(world.all("Deployment")[0], Report(False, "OutOfGpuMemory", "Too big.", False))
    world.wait(59)
    assert (world.sizes(), world.status()["phase"]) == ([1], "Stalled")
    world.wait(1)
    assert (world.sizes(), "Too big." in autoscaling(world)["message"]) == ([0], True)


def test_a_pod_that_cannot_be_read_is_not_idle(world, serving):
    world.all("Deployment")[0]["spec"]["replicas"] = 2
    world.start_pods()
    read = frozenset([world.all("Pod", "server")[0]["metadata"]["uid"]])
    world.loads[world.routed_to()] = Load(timed_pods=read, idle_seconds=AGES)
    world.wait(AGES)
    assert (world.sizes(), ready(world)) == ([2], ("True", "Serving"))
    assert (autoscaling(world)["status"], autoscaling(world)["reason"]) == ("False", "IdleUnmeasured")


@pytest.mark.parametrize("before", ["busy", "unread", "idle"])
def test_a_new_controller_changes_nothing(world, serving, before):
    wake(world)
    rest(world, AGES, idle_seconds=AGES if before == "idle" else 0)
    world.loads.clear()
    if before == "unread":
        world.settle()
    world.writes.clear()
    world.measured_seconds = 1
    world.wait(AGES)
    assert (world.sizes(), world.writes) == ([0 if before == "idle" else 1], [])


def test_without_a_gateway_one_replica_is_kept(world, asleep):
    world.platform = Platform(has_gateway=False)
    world.settle()
    world.start_pods()
    rest(world, AGES)
    assert (world.sizes(), world.status()["idle"], autoscaling(world)["reason"]) == ([1], False, "NoGateway")


@pytest.mark.parametrize(
    ("spec", "size"),
    [({"autoscaling": {"maxReplicas": 4}}, 1), ({"replicas": 2}, 2), (SPEC | {"suspend": True}, 0)],
)
def test_a_spec_that_does_not_scale_to_zero_is_never_idle(world, asleep, spec, size):
    wake(world, spec=spec)
    assert (world.sizes(), world.status()["idle"], "activity" in world.status()) == ([size], False, False)


@pytest.mark.parametrize("strategy", ["BlueGreen", "Recreate"])
def test_an_edit_is_proven_without_the_old_revision_and_only_then_goes_idle(world, asleep, strategy):
    old = world.routed_to()
    world.apply(EDITED | {"rollout": {"strategy": strategy}})
    world.wait(AGES)
    assert (world.sizes(), world.routed_to(), world.ready()["status"]) == ([0, 1], old, "False")
    world.start_pods()
    rest(world, 59)
    assert (world.sizes(), world.routed_to() != old, ready(world)) == ([1], True, ("True", "Serving"))
    rest(world, 1)
    assert world.sizes() == [0]


def test_a_build_wakes_nothing_and_a_request_meanwhile_does(world, asleep):
    spec = SPEC | {"engine": {"maxSeqLen": 1024}, "rollout": {"strategy": "Canary"}}
    world.apply(spec)
    assert (world.sizes(), world.status()["rollout"]["revision"] != world.routed_to()) == ([0], True)
    wake(world, spec=spec)
    assert world.sizes() == [1]


@pytest.mark.parametrize(("score", "passes"), [(0.9, True), (0.1, False)])
def test_max_drop_wakes_the_revision_to_compare_with(world, asleep, score, passes):
    old = world.routed_to()
    world.apply(EDITED | {"rollout": {"gate": DATASET | {"maxDrop": 0.1}}})
    world.start_pods()
    rest(world, 600)
    assert world.sizes() == [1, 1]
    world.end_job("evaluate", Report(True, result={"cases": 1, "score": score, "baselineScore": 0.9}))
    rest(world, 60)
    assert (world.sizes(), world.routed_to() != old) == ([0], passes)
    assert world.ready()["reason"] == ("Idle" if passes else "GateFailed")


def test_a_canary_has_the_old_revision_beside_it_to_the_end(world, asleep):
    world.apply(EDITED | {"rollout": {"strategy": "Canary", "canary": {"steps": [{"weight": 5}]}}})
    world.start_pods()
    rest(world, 299)
    new = world.status()["rollout"]["revision"]
    assert (world.sizes(), world.status()["rollout"]["canary"]["weight"]) == ([1, 1], 5)
    world.loads[new] = Load()
    world.wait(1)
    assert (world.sizes(), world.routed_to()) == ([1], new)


def test_a_rollout_keeps_it_awake_until_it_stalls(world, serving):
    world.apply(EDITED)
    rest(world, AGES)
    assert world.sizes() == [1, 1]
    world.crash(world.all("Deployment")[1], Report(False, "OutOfGpuMemory", "", False))
    assert (world.sizes(), world.status()["phase"]) == ([0, 1], "Stalled")


def test_a_batch_wakes_it_and_keeps_it_awake_until_it_has_finished(world, asleep):
    world.put(BATCH | {"metadata": {"name": "other"}, "spec": BATCH["spec"] | {"deployment": "other"}})
    world.settle()
    assert world.sizes() == [0]
    world.put(BATCH)
    world.settle()
    world.start_pods()
    rest(world, 600)
    assert world.sizes() == [1]
    world.get("LLMBatchJob", "questions")["status"]["finishedAt"] = timestamp(world.now)
    world.settle()
    assert world.sizes() == [0]


def test_a_stalled_batch_holds_no_gpu(world, serving):
    world.put(BATCH | {"spec": BATCH["spec"] | {"input": {"uri": "pvc://missing/in.jsonl"}}})
    rest(world, 60)
    assert (world.sizes(), world.get("LLMBatchJob", "questions")["status"]["phase"]) == ([0], "Stalled")


def test_a_change_to_a_batch_concerns_its_deployment(world):
    concerned = triggers.affected_by(world.put(BATCH), Cache(lambda item: None))
    assert Reference("LLMDeployment", "team", "chat") in list(concerned)


@pytest.mark.parametrize(("least", "read"), [(0, 1), (1, 0)])
def test_pods_that_may_go_idle_are_read_whatever_they_scale_on(world, serving, least, read):
    metrics = [{"type": "CPU", "target": 50}]
    world.apply({"autoscaling": {"minReplicas": least, "maxReplicas": 4, "metrics": metrics}})
    world.all("Pod", "server")[0]["status"]["podIP"] = "127.0.0.1"
    assert len(list(targets(world.objects))) == read


def test_the_sample_store_keeps_the_work_of_a_pod_that_has_gone_and_assumes_nothing_since_a_reading():
    samples, pods = SampleStore(), {uid: Target(uid, "team", "chat", "") for uid in "abc"}
    for uid, idle in {"a": f"{IDLE_METRIC} 5", "b": f"{IDLE_METRIC} 900", "c": ""}.items():
        samples.record(pods[uid], parse(f"{IN_FLIGHT_METRIC} 0\n{idle}\n".encode()), 1000)
    assert samples.loads("team", {}, 1010)["chat"] == Load(timed_pods=frozenset("ab"), idle_seconds=5)
    samples.keep_only([pods["b"]], {})
    samples.record(pods["b"], parse(f"{IN_FLIGHT_METRIC} 0\n{IDLE_METRIC} 920\n".encode()), 1020)
    assert samples.loads("team", {}, 1020)["chat"] == Load(timed_pods=frozenset("b"), idle_seconds=25)
