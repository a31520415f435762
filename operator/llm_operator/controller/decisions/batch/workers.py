"""What the pods of a batch's Job say. A tenant can make them say anything."""

import dataclasses
import functools
from collections.abc import Sequence

from pydantic import ValidationError

from llm_operator.api.batch import Progress, Share
from llm_operator.api.schema import Object
from llm_operator.controller.decisions import pod_status, termination
from llm_operator.controller.decisions.snapshot import Snapshot
from llm_operator.manifests.batch_job import COMPONENT, STOPPED


def _ending(pod: Object) -> Object:
    own = (each for each in pod_status.container_statuses(pod) if each["name"] == COMPONENT)
    return pod_status.last_ending(next(own, {}))


def _reported(pod: Object) -> Share | None:
    report = termination.read_report(_ending(pod))
    try:
        return Share.from_json(report.result) if report and report.ok else None
    except ValidationError:
        return None


def final_share(pod: Object) -> Share | None:
    share = _reported(pod)
    return share if share and share.finished else None


def shares(pods: Sequence[Object], snapshot: Snapshot) -> list[Share]:
    """One for each worker that has spoken."""
    said = filter(None, (_reported(pod) or snapshot.shares.get(pod["metadata"]["uid"]) for pod in pods))
    return list({share.index: share for share in sorted(said, key=lambda each: each.progress.done)}.values())


def are_working(pods: Sequence[Object], snapshot: Snapshot) -> bool:
    """A worker speaks only once it has read the input and taken the output."""
    return any(pod["metadata"]["uid"] in snapshot.shares for pod in pods)


def summed(said: Sequence[Share], workers: int, before: Progress | None) -> Progress | None:
    """The figures do not fall while a worker is being replaced."""
    if not said:
        return before
    now = functools.reduce(Progress.plus, (share.progress for share in said))
    return before if before and len(said) < workers and now.done < before.done else now


def _is_replaced(pod: Object) -> bool:
    """As the Job's podFailurePolicy has it."""
    disrupted = pod_status.condition_of(pod, "DisruptionTarget").get("status") == "True"
    return disrupted or _ending(pod).get("exitCode") == STOPPED


def seen_as_one_pod(pods: Sequence[Object], snapshot: Snapshot) -> Snapshot:
    """`attempts` follows a Job of one pod, so it is shown the one that matters most: failed, held up or any."""

    def urgency(pod: Object) -> tuple[bool, bool]:
        return pod["status"].get("phase") == "Failed", bool(pod_status.pod_wait(pod, snapshot))

    telling = [pod for pod in pods if pod["status"].get("phase") != "Succeeded" and not _is_replaced(pod)]
    shown = {pod["metadata"]["name"]: pod for pod in sorted(telling, key=urgency)[-1:]}
    return dataclasses.replace(snapshot, objects={**snapshot.objects, "Pod": shown})
