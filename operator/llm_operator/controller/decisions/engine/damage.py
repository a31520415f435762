"""Pods that found a store entry missing or damaged."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from llm_operator.api.schema import Object
from llm_operator.controller.decisions import pod_status, termination
from llm_operator.portable.store import DAMAGED, MISSING

LOST_ENTRY = (MISSING, DAMAGED)
# A report names the entry only in its message, and pods of earlier releases keep running.
_ADAPTER_ENTRY = re.compile(r"\badapters/[0-9a-f]{64}")


class Loss(NamedTuple):
    # The adapter's entry. None if it was the engine or the weights.
    adapter: str | None


def _parse(message: str) -> Loss:
    found = _ADAPTER_ENTRY.search(message)
    return Loss(found[0] if found else None)


def losses(pods: Iterable[Object], since: str | None) -> list[Loss]:
    """What the containers that started after `since` found missing or damaged."""
    terminations = (
        pod_status.last_termination(container)
        for pod in pods
        for container in pod_status.container_statuses(pod)
    )
    recent = (ending for ending in terminations if (ending.get("startedAt") or "") > (since or ""))
    return [
        _parse(report.message)
        for report in map(termination.read_report, recent)
        if report and report.reason in LOST_ENTRY
    ]


def is_adapter_lost(pods: Iterable[Object], entry: str, since: str | None) -> bool:
    return any(loss.adapter == entry for loss in losses(pods, since))
