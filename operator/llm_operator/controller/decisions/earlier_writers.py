"""A Job that writes to the store starts only once the pods of its earlier attempts have stopped.

A writer removes or resumes the partial files of those that are dead when it starts. A later death would leave them.
"""

from llm_operator.api import labels
from llm_operator.api.schema import Object
from llm_operator.controller.decisions.snapshot import Snapshot, lookup

# Past a pod's deletionTimestamp. A kubelet may keep to the first of two grace periods, and a lost one never reports.
OVERDUE_SECONDS = 60
_COMPONENT = ("metadata", "labels", labels.COMPONENT)


def running_pod(job: Object, snapshot: Snapshot) -> str | None:
    """The name of a pod that the Job, which does not exist yet, has to wait for."""
    running = (
        pod for pod in snapshot.unfinished_pods(OVERDUE_SECONDS) if pod["status"].get("phase") == "Running"
    )
    return min((pod["metadata"]["name"] for pod in running if _is_like(pod, job)), default=None)


def _is_like(pod: Object, job: Object) -> bool:
    """The Jobs of one task differ only in the attempt's number, which ends their names."""
    stem = job["metadata"]["name"].rstrip("0123456789")
    return pod["metadata"]["name"].startswith(stem) and lookup(pod, *_COMPONENT) == lookup(job, *_COMPONENT)
