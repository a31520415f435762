"""What a revision's pods say about their traffic."""

from typing import NamedTuple


class Tally(NamedTuple):
    """Counts and sums over requests that have ended. A client that left is in none of them."""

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
    """Of all the pods of one revision that have answered lately."""

    in_flight: float = 0
    # Since the present step of a canary began.
    tally: Tally = Tally()
    # The uids of the pods that have told their idle time, and for how long none is known to have had work.
    timed_pods: frozenset[str] = frozenset()
    idle_seconds: float = 0
