"""A Job that writes to the store starts only once the pods of its earlier attempts have stopped.

A writer removes or resumes the partial files of those that are dead when it starts. A later death would leave them.
"""

from dataclasses import replace

from llm_operator.api import labels
from llm_operator.api.schema import Object
from llm_operator.controller.decisions.conditions import State
from llm_operator.controller.decisions.job_attempts import Attempt, Task
from llm_operator.controller.decisions.snapshot import Decision, Snapshot, is_terminating, lookup

# Past a pod's deletionTimestamp. A kubelet may keep to the first of two grace periods, and a lost one never reports.
OVERDUE_SECONDS = 60
_COMPONENT = ("metadata", "labels", labels.COMPONENT)


def hold_back(task: Task, attempt: Attempt, snapshot: Snapshot, decision: Decision) -> Attempt:
    """Takes the attempt's Job out of the decision, if it is new and has to wait."""
    job = next((each for each in decision.objects if each["metadata"]["name"] == attempt.job_name), None)
    if job is None or snapshot.get("Job", attempt.job_name):
        return attempt
    pods = snapshot.objects.get("Pod", {})
    running = [name for name, pod in pods.items() if _is_like(pod, job) and _may_write(pod, snapshot)]
    if not running:
        return attempt
    decision.objects.remove(job)
    decision.recheck_in(5)
    message = f"{task.doing} starts once pod {min(running)} of an earlier attempt has stopped."
    return replace(attempt, state=State("working", task.reason, message))


def _is_like(pod: Object, job: Object) -> bool:
    """The Jobs of one task differ only in the attempt's number, which ends their names."""
    stem = job["metadata"]["name"].rstrip("0123456789")
    return pod["metadata"]["name"].startswith(stem) and lookup(pod, *_COMPONENT) == lookup(job, *_COMPONENT)


def _may_write(pod: Object, snapshot: Snapshot) -> bool:
    is_overdue = (
        is_terminating(pod)
        and snapshot.seconds_since(pod["metadata"]["deletionTimestamp"]) >= OVERDUE_SECONDS
    )
    return pod["status"].get("phase") == "Running" and not is_overdue
