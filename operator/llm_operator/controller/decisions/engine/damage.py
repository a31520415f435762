"""Pods that found a store entry missing or damaged."""

from collections.abc import Iterable

from llm_operator.api.schema import Object
from llm_operator.controller.decisions import pod_status, termination
from llm_operator.portable.store import DAMAGED, MISSING

LOST_ENTRY = (MISSING, DAMAGED)


def losses(pods: Iterable[Object], since: str | None) -> list[str]:
    """The messages of the containers that were started later. Each names its entry."""
    endings = (
        pod_status.last_ending(container) for pod in pods for container in pod_status.container_statuses(pod)
    )
    recent = (ending for ending in endings if (ending.get("startedAt") or "") > (since or ""))
    return [
        report.message
        for report in map(termination.read_report, recent)
        if report and report.reason in LOST_ENTRY
    ]


def was_missed(pods: Iterable[Object], entry: str, since: str | None) -> bool:
    return any(entry in message for message in losses(pods, since))
