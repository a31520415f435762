"""When to give up on an APIService that the API server cannot reach, and when to try it again."""

from datetime import datetime, timedelta
from typing import NamedTuple

from llm_operator.api.schema import Object
from llm_operator.controller.decisions.pod_status import condition_of

# Longer than a restart of the controller's pods, during which it is unavailable too.
PATIENCE = timedelta(minutes=3)
RETRY_AFTER = timedelta(minutes=10)
# Each retry blocks the deletion of namespaces, so it is short.
TRIAL = timedelta(seconds=30)


class Outage(NamedTuple):
    cause: str  # the API server's message
    retry_at: datetime | None = None  # None until it has been withdrawn

    def blocks(self, now: datetime) -> bool:
        return self.retry_at is not None and now < self.retry_at


def observe(outage: Outage | None, ours: Object | None, now: datetime) -> Outage | None:
    """An outage lasts until the APIService has been seen available."""
    if ours is None or (outage and outage.blocks(now)):
        return outage
    available = condition_of(ours, "Available")
    if available.get("status") == "True":
        return None
    since = available.get("lastTransitionTime") or ours["metadata"]["creationTimestamp"]
    lasted = now - datetime.fromisoformat(since)
    if lasted < TRIAL:
        return outage
    cause = available.get("message") or "it reports no cause"
    is_permanent = lasted >= PATIENCE or (outage is not None and outage.retry_at is not None)
    return Outage(cause, now + RETRY_AFTER if is_permanent else None)


def explain(outage: Outage, port: int) -> str:
    withdrawn = (
        " It is withdrawn, as it would block the deletion of namespaces, and is tried again every"
        f" {RETRY_AFTER.seconds // 60} minutes."
    )
    return (
        f"The API server cannot reach the operator's metrics API: {outage.cause.rstrip('.')}."
        f"{withdrawn if outage.retry_at else ''} The platform team must let the control plane reach port {port}"
        " of the controller's pods, or set the chart's controller.metricsApiPort to one that it can."
    )
