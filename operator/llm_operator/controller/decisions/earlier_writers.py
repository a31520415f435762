"""A Job that writes to the store starts only once earlier writers of the same files have stopped.

A writer removes or resumes the partial files of those that are dead when it starts. A later death would leave them.
"""

from llm_operator.api import labels
from llm_operator.api.schema import Object
from llm_operator.controller.decisions import pod_status
from llm_operator.controller.decisions.snapshot import Snapshot, lookup, owner_uid

# Past a pod's deletionTimestamp. A kubelet may keep to the first of two grace periods, and a lost one never reports.
OVERDUE_SECONDS = 60
_COMPONENT = ("metadata", "labels", labels.COMPONENT)
_WEIGHTS = ("metadata", "labels", labels.WEIGHTS)


def awaited(job: Object, snapshot: Snapshot) -> str | None:
    """What the Job, which does not exist yet, has to wait for."""
    weights = lookup(job, *_WEIGHTS)
    if isinstance(weights, str) and (other := running_fetch(weights, owner_uid(job), snapshot)):
        return f"another engine's Job {other}"
    pods = [
        pod["metadata"]["name"]
        for pod in snapshot.unfinished_pods(OVERDUE_SECONDS)
        if pod["status"].get("phase") == "Running"
        and (_is_like(pod, job) or (weights and lookup(pod, *_WEIGHTS) == weights))
    ]
    return f"pod {min(pods)} of an earlier attempt" if pods else None


def running_fetch(weights: str, engine_uid: str | None, snapshot: Snapshot) -> str | None:
    """Another engine's Job that is getting the same weights, and is not stuck."""
    for job in snapshot.labelled("Job", {labels.WEIGHTS: weights}):
        if not (
            owner_uid(job) == engine_uid
            or pod_status.final_condition(job)
            or pod_status.is_stuck(job, snapshot)
            or job["spec"].get("suspend")
        ):
            return str(job["metadata"]["name"])
    return None


def _is_like(pod: Object, job: Object) -> bool:
    """The Jobs of one task differ only in the attempt's number, which ends their names."""
    stem = job["metadata"]["name"].rstrip("0123456789")
    return pod["metadata"]["name"].startswith(stem) and lookup(pod, *_COMPONENT) == lookup(job, *_COMPONENT)
