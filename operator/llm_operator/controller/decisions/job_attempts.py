"""Runs a Job, and retries it with backoff."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

from llm_operator.api.schema import Object
from llm_operator.api.status import JobFailure, JobProgress
from llm_operator.controller.decisions import earlier_writers, pod_refusals, pod_status, termination
from llm_operator.controller.decisions.conditions import State
from llm_operator.controller.decisions.snapshot import Decision, Snapshot, owner_uid, timestamp
from llm_operator.portable.reasons import Reason

FIRST_DELAY_SECONDS = 5
LONGEST_DELAY_SECONDS = 300
# A finished Job's pod may show up in our watch a little later.
POD_LAG_SECONDS = 15


@dataclass(frozen=True)
class Task:
    doing: str
    reason: Reason
    job: Callable[[int], Object]
    # Digest of the settings that the Job is made from. A change retries at once and resets the failures.
    settings: str
    # Raises ValueError if the result that a Job reported is not what this task gives.
    check: Callable[[Object], object]
    # None for a Job without a GPU: it is retried for ever, as the cause may be fixed outside the cluster.
    most_failures: int | None = None
    memory_advice: str = ""
    timeout_advice: str = "Raise spec.build.timeoutSeconds."
    # The kubelet takes another second to end the pod, which matters only if the next step needs what it holds.
    done_on_exit: bool = False
    # Its Job waits for others that write the same files. See earlier_writers.
    writes_to_store: bool = False


@dataclass(frozen=True)
class Attempt:
    progress: JobProgress
    state: State
    job_name: str
    result: Object | None = None


def follow(task: Task, progress: JobProgress | None, snapshot: Snapshot, decision: Decision) -> Attempt:
    """Adds the Job to the decision while it should exist."""
    progress = _current_attempt(task, progress, snapshot)
    wanted = task.job(progress.attempt)
    name = wanted["metadata"]["name"]
    if not progress.waiting:
        job = _live_job(wanted, snapshot)
        if not job and task.writes_to_store and (writer := earlier_writers.awaited(wanted, snapshot)):
            decision.recheck_in(5)
            state = _working(task, progress, f"{task.doing} starts once {writer} has stopped.")
            return Attempt(progress, state, name)
        outcome = job and _outcome(task, job, snapshot, decision)
        if isinstance(outcome, dict):
            done = JobProgress(attempt=progress.attempt, settings=progress.settings)
            return Attempt(done, State("done", task.reason, ""), name, outcome)
        if not isinstance(outcome, JobFailure):
            decision.objects.append(wanted)
            return Attempt(progress, _running(task, progress, name, job, snapshot), name)
        progress = _after_failure(task, progress, outcome, snapshot)
    if progress.retry_at:
        decision.recheck_in(1 - snapshot.seconds_since(progress.retry_at))
    return Attempt(progress, _failed(progress), name)


def _live_job(wanted: Object, snapshot: Snapshot) -> Object | None:
    job = snapshot.get("Job", wanted["metadata"]["name"])
    return job if job and owner_uid(job) == owner_uid(wanted) else None


def _current_attempt(task: Task, progress: JobProgress | None, snapshot: Snapshot) -> JobProgress:
    if progress is None:
        return JobProgress(attempt=1, settings=task.settings)
    if progress.settings != task.settings:
        job = None if progress.waiting else _live_job(task.job(progress.attempt), snapshot)
        pods = snapshot.owned("Pod", job["metadata"]["uid"]) if job else []
        # Work under way is not thrown away. If it fails, the new settings are tried at once.
        if not any(pod_status.is_working(pod) or pod["status"].get("phase") == "Succeeded" for pod in pods):
            return JobProgress(attempt=progress.attempt + 1, settings=task.settings)
    if progress.waiting and progress.retry_at and snapshot.seconds_since(progress.retry_at) >= 0:
        return progress.replace(attempt=progress.attempt + 1, waiting=False, retry_at=None)
    return progress


def _outcome(task: Task, job: Object, snapshot: Snapshot, decision: Decision) -> Object | JobFailure | None:
    for pod in snapshot.owned("Pod", job["metadata"]["uid"]):
        if pod["status"].get("phase") in ("Succeeded", "Failed"):
            return _pod_outcome(task, pod)
        if task.done_on_exit and (ending := _own_termination(pod)).get("exitCode") == 0:
            return _result(task, ending)
    ending = pod_status.final_condition(job)
    if not ending:
        return None
    if snapshot.seconds_since(ending["lastTransitionTime"]) < POD_LAG_SECONDS:
        decision.recheck_in(POD_LAG_SECONDS)
        return None
    return _interrupted("its pod was deleted")


def _interrupted(cause: str) -> JobFailure:
    return JobFailure(reason="Interrupted", message=f"The Job did not finish: {cause}.", retry=True)


def _terminations(pod: Object) -> dict[str, Object]:
    return {
        container["name"]: container["state"]["terminated"]
        for container in pod_status.container_statuses(pod)
        if "terminated" in container.get("state", {})
    }


def _own_termination(pod: Object) -> Object:
    ending: Object = pod_status.own_state(pod).get("terminated", {})
    return ending


def _pod_outcome(task: Task, pod: Object) -> Object | JobFailure:
    status, terminations = pod["status"], _terminations(pod)
    if status["phase"] == "Succeeded":
        return _result(task, _own_termination(pod))
    if status.get("reason") == "DeadlineExceeded":
        working = (each for each in pod_status.container_statuses(pod) if each["name"] != "launcher")
        if not any(container.get("containerID") for container in working):
            return _interrupted("its pod never started")
        message = (
            f"{task.doing} took more than {pod['spec'].get('activeDeadlineSeconds')} s. {task.timeout_advice}"
        )
        return JobFailure(reason="Timeout", message=message, retry=False)
    if (disruption := pod_status.condition_of(pod, "DisruptionTarget")).get("status") == "True":
        return _interrupted(disruption.get("message", "its pod was disrupted")[:1000].rstrip(". "))
    if status.get("reason"):
        # The kubelet failed the pod itself, as for exceeding its disk limit. That would recur.
        return JobFailure(
            reason="PodFailed", message=f"{status['reason']}: {status.get('message', '')[:1000]}", retry=True
        )
    failed = [(name, end) for name, end in terminations.items() if end["exitCode"]]
    # An injected sidecar may fail too, as it is stopped. It leaves no report.
    name, terminated = min(failed, key=lambda each: not termination.read_report(each[1]), default=("", {}))
    return termination.failure_of(name, terminated, task.memory_advice)


def _result(task: Task, terminated: Object) -> Object | JobFailure:
    invalid = JobFailure(
        reason="InvalidReport", message="The Job succeeded, but left no valid report.", retry=True
    )
    report = termination.read_report(terminated)
    if report is None and termination.is_cut(text := terminated.get("message", "")):
        message = (
            f"The kubelet cut the Job's report to {len(text.encode()):,} bytes, as its pod has too many containers. "
            "Turn sidecar injection off for it in spec.build.labels or spec.build.annotations."
        )
        return JobFailure(reason="InvalidReport", message=message, retry=True)
    if report is None or not report.ok:
        return invalid
    try:
        task.check(report.result)
    except ValueError:
        return invalid
    return report.result


def _after_failure(task: Task, progress: JobProgress, failure: JobFailure, snapshot: Snapshot) -> JobProgress:
    failures = progress.failures + (failure.reason != "Interrupted")
    progress = progress.replace(
        failures=failures, setbacks=progress.setbacks + 1, failure=failure, waiting=True
    )
    if task.most_failures and (not failure.retry or failures >= task.most_failures):
        return progress
    delay = min(FIRST_DELAY_SECONDS * 2 ** min(progress.setbacks - 1, 16), LONGEST_DELAY_SECONDS)
    return progress.replace(retry_at=timestamp(snapshot.now + timedelta(seconds=delay)))


def _failed(progress: JobProgress) -> State:
    failure = progress.failure
    assert failure
    given_up = progress.waiting and not progress.retry_at
    message = termination.with_last_line(failure)
    if given_up and failure.retry:
        message = f"Gave up after {progress.failures} attempts. {message}"
    return State(
        "stalled" if given_up or not failure.retry else "waiting", failure.reason, message, failure.log
    )


def _running(task: Task, progress: JobProgress, name: str, job: Object | None, snapshot: Snapshot) -> State:
    if job and job["spec"].get("suspend"):
        return State("waiting", "Queued", f"Job {name} is suspended, and waits for its queue to admit it.")
    if job:
        pods = snapshot.owned("Pod", job["metadata"]["uid"])
        if pods and (wait := pod_status.pod_wait(pods[0], snapshot)):
            return wait
        if refusal := pod_refusals.refusal_of(job, snapshot):
            return pod_refusals.refused_state(f"Job {name} cannot create its pod:", refusal)
    return _working(task, progress, f"{task.doing} (Job {name}).")


def _working(task: Task, progress: JobProgress, message: str) -> State:
    if progress.failure and not progress.failure.retry:
        return _failed(progress)  # this attempt only checks whether the cause is gone
    return State("working", task.reason, message)
