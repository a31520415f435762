"""The traffic that a revision's pods report."""

from typing import NamedTuple

from llm_operator.api.schema import Object


class RequestStats(NamedTuple):
    """Counts and sums over finished requests, without those whose client disconnected."""

    requests: float = 0
    # Answered with 429 or 5xx, or cut off by an error.
    failed: float = 0
    # Answered with any other 4xx.
    refused: float = 0
    first_token_count: float = 0
    first_token_seconds: float = 0
    per_token_count: float = 0
    per_token_seconds: float = 0


class Load(NamedTuple):
    """The sum over the pods of one revision that were scraped recently."""

    in_flight: float = 0
    # Since the present step of a canary began.
    stats: RequestStats = RequestStats()
    # The uids of the pods that report their idle time, and the time since any had a request.
    timed_pods: frozenset[str] = frozenset()
    idle_seconds: float = 0


def has_pods_metric(autoscaler: Object) -> bool:
    """Whether the HorizontalPodAutoscaler scales on the load that the pods report."""
    return any(metric["type"] == "Pods" for metric in autoscaler["spec"].get("metrics", []))
