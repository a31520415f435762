import json

import pytest

from llm_operator.portable.report import Report
from tests.support.statuses import is_true

BUCKET = {"store": {"uri": "s3://engines/all/", "secretName": "bucket"}}
WAITING = {"waiting": {"reason": "PodInitializing"}}
RUNNING = {"running": {"startedAt": "2030-01-01T00:00:00Z"}}
EXITED = {"terminated": {"exitCode": 0, "reason": "Completed"}}


def test_each_phase_is_announced_once(world):
    world.serve()
    reasons = [
        event["reason"] for event in world.events if event["involvedObject"]["kind"] == "LLMDeployment"
    ]
    assert reasons == ["Inspecting", "Fetching", "Building", "Starting", "Serving"]
    assert not world.all("Job", "inspect")


def test_a_reason_that_this_release_does_not_know_is_stored_and_read_again(world):
    world.apply({})
    world.fail_job("inspect", "FromALaterRelease", retry=False)
    world.wait(6)
    assert (world.ready()["reason"], len(world.jobs_made("inspect"))) == ("FromALaterRelease", 2)


def test_a_gated_model_stalls_and_is_looked_at_again(world):
    world.apply({})
    world.fail_job("inspect", "ModelGated", retry=False)
    assert (world.status()["phase"], world.ready()["reason"]) == ("Stalled", "ModelGated")
    world.wait(6)
    assert (len(world.jobs_made("inspect")), world.ready()["reason"]) == (2, "ModelGated")
    world.finish_inspection()
    assert world.ready()["reason"] == "Fetching"


def test_retries_of_a_job_without_a_gpu_slow_down_and_never_end(world):
    world.apply({})
    for _ in range(12):
        world.fail_job("inspect", "HubUnreachable", retry=True)
        world.wait(300)
    world.fail_job("inspect", "HubUnreachable", retry=True)
    world.wait(299)
    assert len(world.jobs_made("inspect")) == 13
    assert len(world.all("Job")) == 1


def test_a_build_is_tried_three_times(world):
    world.reach_build()
    for _ in range(3):
        world.fail_job("build", "ProgramFailed", retry=True)
        world.wait(3600)
    assert len(world.jobs_made("build")) == 3
    assert world.ready()["message"].startswith("Gave up after 3 attempts")
    assert world.status()["phase"] == "Stalled"


def test_a_build_that_cannot_succeed_is_not_tried_again(world):
    world.reach_build()
    world.fail_job("build", "GpuOutOfMemory", retry=False)
    world.delete(world.all("Job", "build")[0])
    world.wait(86400)
    assert (len(world.jobs_made("build")), world.ready()["reason"]) == (1, "GpuOutOfMemory")


def test_p3_oom_killed_names_host_memory_and_the_setting(world):
    world.reach_build({"gpu": {"tensorParallel": 2}}, "codellama-34b")
    world.end_job("build", "Loading weights\n", exit_code=137, reason="OOMKilled")
    world.wait(86400)
    assert "host memory, not GPU memory" in world.ready()["message"]
    assert "spec.build.resources.requests.memory" in world.ready()["message"]
    assert (len(world.jobs_made("build")), world.status()["log"]) == (1, ["Loading weights"])


@pytest.mark.parametrize("verdict", [{}, {"reason": "Evicted"}, {"reason": "Terminated"}])
def test_a_disrupted_build_uses_up_no_attempt(world, verdict):
    world.reach_build()
    for _ in range(5):
        disruption = {"type": "DisruptionTarget", "status": "True", "message": "node shutdown"}
        world.end_job("build", "", exit_code=143, status={"conditions": [disruption]} | verdict)
        world.wait(300)
    assert (len(world.jobs_made("build")), world.ready()["reason"]) == (6, "Building")


def test_a_build_evicted_for_passing_its_own_limit_uses_up_attempts(world):
    world.reach_build()
    for _ in range(3):
        world.end_job(
            "build", "", exit_code=137, status={"reason": "Evicted", "message": "exceeds the limit"}
        )
        world.wait(300)
    assert (len(world.jobs_made("build")), world.status()["phase"]) == (3, "Stalled")


def test_a_build_whose_pod_never_ends_on_a_lost_node_is_run_again(world):
    world.reach_build()
    (job,) = world.all("Job", "build")
    world.put_pod(job, {"phase": "Running"})
    world.all("Pod", "build")[0]["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:30Z"
    job["status"] = {"conditions": [{"type": "FailureTarget", "lastTransitionTime": "2030-01-01T00:00:00Z"}]}
    world.wait(20)
    world.wait(10)
    assert len(world.jobs_made("build")) == 2


def test_the_retry_annotation_of_any_user_tries_a_failed_build_again(world):
    world.reach_build()
    world.apply({}, "other")
    world.finish_inspection()
    world.fail_job("build", "GpuOutOfMemory", retry=False)
    world.apply({}, "other", {"llmoperator.dev/retry": "1"})
    assert (len(world.jobs_made("build")), world.ready()["reason"]) == (2, "Building")


def test_a_timeout_names_its_setting(world):
    world.reach_build({"build": {"timeoutSeconds": 60}})
    world.end_job("build", "", exit_code=143, status={"reason": "DeadlineExceeded"})
    assert "more than 60 s. Raise spec.build.timeoutSeconds" in world.ready()["message"]


def test_a_finished_job_whose_pod_is_gone_is_run_again(world):
    world.reach_build()
    world.all("Job", "build")[0]["status"] = {
        "conditions": [{"type": "Failed", "lastTransitionTime": "2030-01-01T00:00:00Z"}]
    }
    world.wait(20)
    world.wait(10)
    assert len(world.jobs_made("build")) == 2


def test_new_settings_replace_a_pending_build_but_not_a_running_one(world):
    world.reach_build()
    world.leave_pending(world.all("Job", "build")[0])
    world.apply({"build": {"priorityClassName": "high"}})
    (job,) = world.all("Job", "build")
    assert job["spec"]["template"]["spec"]["priorityClassName"] == "high"

    world.put_pod(job, {"phase": "Running"})
    world.apply({"build": {"priorityClassName": "low"}})
    assert world.all("Job", "build") == [job]


@pytest.mark.parametrize(
    "message",
    [
        "",
        "not json",
        '{"version": 2}',
        Report(True, result={"content": "a" * 40}),
        Report(False, "Fine", "", True),
    ],
)
def test_an_invalid_report_is_a_failure(world, message):
    world.apply({})
    world.end_job("inspect", message)
    assert (world.ready()["reason"], "model" in world.status()) == ("InvalidReport", False)


def test_a_report_cannot_put_terminal_escapes_or_a_bad_reason_in_the_status(world):
    world.apply({})
    world.end_job("inspect", Report(False, "Bad", "a\x1b[31mb\nc", log=["\x1b[2Jx\x07"]), exit_code=1)
    assert (world.ready()["message"], world.status()["log"]) == ("a b c Last log line: x", ["x"])
    world.wait(6)
    forged = json.loads(Report(False).encode()) | {"reason": "not a word"}
    world.end_job("inspect", json.dumps(forged), exit_code=1)
    assert world.ready()["reason"] == "ContainerFailed"


def test_an_engine_found_in_the_store_takes_no_gpu(world):
    world.apply({})
    world.finish_inspection()
    world.end_job("fetch", Report(True, result={"sizeBytes": 5}))
    assert (world.jobs_made("build"), world.ready()["reason"]) == ([], "Starting")


def test_two_engines_of_one_model_fetch_in_turn(world):
    for name, length in (("chat", 1024), ("long", 2048)):
        world.apply({"engine": {"maxSeqLen": length}}, name)
        world.finish_inspection()
    assert len(world.jobs_made("fetch")) == 1
    world.finish_fetch()
    assert len(world.jobs_made("fetch")) == 2


def test_a_retried_fetch_waits_its_turn_too(world):
    for name, length in (("chat", 1024), ("long", 2048)):
        world.apply({"engine": {"maxSeqLen": length}}, name)
        world.finish_inspection()
    world.fail_job("fetch", "DownloadFailed", retry=True)
    world.wait(10)
    assert len(world.jobs_made("fetch")) == 2
    assert world.all("Job", "fetch")[-1]["metadata"]["name"] in world.ready()["message"]
    world.finish_fetch()
    assert len(world.jobs_made("fetch")) == 3


def test_two_users_of_one_engine_do_not_fight_over_its_settings(world):
    world.reach_build()
    world.apply({"build": {"timeoutSeconds": 5}}, "other")
    world.finish_inspection()
    world.fail_job("build", "GpuOutOfMemory", retry=False)
    assert "settings of LLMDeployment chat" in world.ready("other")["message"]

    world.delete(world.get("LLMDeployment"))
    world.settle()
    assert world.all("Job", "build")[0]["spec"]["template"]["spec"]["activeDeadlineSeconds"] == 5


def test_a_typo_elsewhere_in_the_spec_does_not_end_a_running_build(world):
    world.reach_build()
    world.put_pod(world.all("Job", "build")[0], {"phase": "Running"})
    world.apply({"serving": {"extraArgs": ["--typo"]}})
    assert world.status()["phase"] == "Stalled"
    world.apply({})
    assert (world.ready()["reason"], len(world.jobs_made("build"))) == ("Building", 1)


def build_for_a_bucket(world, states):
    """Only `push` is a main container, so the pod is Pending until the build is over."""
    world.reach_build(BUCKET)
    (job,) = world.all("Job", "build")
    names = [each["name"] for each in job["spec"]["template"]["spec"]["initContainers"]]
    assert names == ["launcher", "pull", "build"]
    statuses = [
        {"name": name, "state": state} | ({} if state is WAITING else {"containerID": "ran"})
        for name, state in zip(names, states, strict=True)
    ]
    world.put_pod(job, {"phase": "Pending", "initContainerStatuses": statuses})
    world.settle()
    return job


@pytest.mark.parametrize("state", [RUNNING, EXITED], ids=["building", "about to push"])
@pytest.mark.parametrize(
    "edit", [{"build": {"timeoutSeconds": 9000}}, {"serving": {"extraArgs": ["--typo"]}}]
)
def test_an_edit_does_not_end_a_running_build_for_a_bucket(world, edit, state):
    job = build_for_a_bucket(world, [EXITED, EXITED, state])
    world.apply(BUCKET | edit)
    assert world.all("Job", "build") == [job]


def test_new_settings_replace_a_build_that_is_still_downloading_its_input(world):
    build_for_a_bucket(world, [EXITED, RUNNING, WAITING])
    world.apply(BUCKET | {"build": {"timeoutSeconds": 9000}})
    (job,) = world.all("Job", "build")
    assert job["spec"]["template"]["spec"]["activeDeadlineSeconds"] == 9000


def test_a_build_whose_image_never_came_is_tried_again(world):
    world.reach_build()
    world.put_pod(world.all("Job", "build")[0], {"phase": "Failed", "reason": "DeadlineExceeded"})
    world.settle()
    world.wait(10)
    assert len(world.jobs_made("build")) == 2


def test_a_pvc_that_cannot_be_provisioned_is_named_while_the_scheduler_is_silent(world):
    world.apply({})
    world.finish_inspection()
    claim = {"uid": world.get("PersistentVolumeClaim", "llm-engines")["metadata"]["uid"]}
    world.put(
        {"kind": "Event", "metadata": {"name": "e"}, "involvedObject": claim, "message": "no multi-node"}
    )
    world.put_pod(world.all("Job", "fetch")[0], {"phase": "Pending"}, scheduled=False)
    world.settle()
    assert world.ready()["reason"] == "ClaimPending"
    assert "no multi-node. Name a class that offers ReadWriteMany" in world.ready()["message"]


def test_an_engine_is_looked_for_again_on_a_new_pvc(world):
    world.serve()
    world.delete(world.get("PersistentVolumeClaim", "llm-engines"))
    world.settle()
    assert not is_true(world.get("LLMDeployment"), "EngineReady")
    world.finish_fetch()
    assert (len(world.jobs_made("fetch")), len(world.jobs_made("build"))) == (2, 2)


def test_a_models_own_pvc_is_attached_read_only(world):
    world.apply({"model": {"uri": "pvc://models/a"}})
    volumes = world.all("Job")[0]["spec"]["template"]["spec"]["volumes"]
    assert volumes[-1]["persistentVolumeClaim"] == {"claimName": "models", "readOnly": True}
