"""The progress that a batch's workers report. It is untrusted: a tenant controls those pods."""

import dataclasses
import functools
from collections.abc import Sequence

from pydantic import ValidationError

from llm_operator.api.batch import Progress, WorkerProgress
from llm_operator.api.schema import Object
from llm_operator.controller.decisions import pod_status, termination
from llm_operator.controller.decisions.snapshot import Snapshot
from llm_operator.manifests.batch_job import COMPONENT, STOPPED


def _termination(pod: Object) -> Object:
    own = (each for each in pod_status.container_statuses(pod) if each["name"] == COMPONENT)
    return pod_status.last_termination(next(own, {}))


def _reported(pod: Object) -> WorkerProgress | None:
    report = termination.read_report(_termination(pod))
    try:
        return WorkerProgress.from_json(report.result) if report and report.ok else None
    except ValidationError:
        return None


def final_share(pod: Object) -> WorkerProgress | None:
    share = _reported(pod)
    return share if share and share.finished else None


def shares(pods: Sequence[Object], snapshot: Snapshot) -> list[WorkerProgress]:
    """The progress of each worker that has reported any."""
    reported = filter(None, (_reported(pod) or snapshot.shares.get(pod["metadata"]["uid"]) for pod in pods))
    return list(
        {share.index: share for share in sorted(reported, key=lambda each: each.progress.done)}.values()
    )


def are_working(pods: Sequence[Object], snapshot: Snapshot) -> bool:
    """A worker reports only once it has read the input and locked the output."""
    return any(pod["metadata"]["uid"] in snapshot.shares for pod in pods)


def summed(reported: Sequence[WorkerProgress], workers: int, before: Progress | None) -> Progress | None:
    """The total progress. It does not fall while a worker is being replaced."""
    if not reported:
        return before
    now = functools.reduce(Progress.plus, (share.progress for share in reported))
    return before if before and len(reported) < workers and now.done < before.done else now


def _is_replaced(pod: Object) -> bool:
    """Mirrors the Job's podFailurePolicy."""
    disrupted = pod_status.condition_of(pod, "DisruptionTarget").get("status") == "True"
    return disrupted or _termination(pod).get("exitCode") == STOPPED


def seen_as_one_pod(pods: Sequence[Object], snapshot: Snapshot) -> Snapshot:
    """`job_attempts` expects a Job of one pod, so it gets the most urgent: failed, else Pending, else any."""

    def urgency(pod: Object) -> tuple[bool, bool]:
        return pod["status"].get("phase") == "Failed", bool(pod_status.pod_wait(pod, snapshot))

    relevant = [pod for pod in pods if pod["status"].get("phase") != "Succeeded" and not _is_replaced(pod)]
    shown = {pod["metadata"]["name"]: pod for pod in sorted(relevant, key=urgency)[-1:]}
    return dataclasses.replace(snapshot, objects={**snapshot.objects, "Pod": shown})
