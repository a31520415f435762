"""Which revision and which pod a request goes to."""

import math
import zlib
from collections.abc import Sequence
from hashlib import blake2b
from typing import NamedTuple

from llm_operator.gateway.discovery.deployments import Pod

# Of the mean load of a revision's pods.
LOAD_BOUND = 1.2
# A prompt is compared at lengths that grow by a quarter, so a long one costs few lookups.
FIRST_MARK, MARK_GROWTH = 64, 1.25
REMEMBERED_MARKS = 50_000


class Split:
    """Exactly `weight` of every 100 requests, evenly spread."""

    def __init__(self) -> None:
        self._credit = 0

    def takes_next(self, weight: int) -> bool:
        taken, self._credit = divmod(self._credit + weight, 100)
        return bool(taken)


class Prefix(NamedTuple):
    # One for each of the prompt's beginnings, shortest first.
    marks: list[int]
    # The same in every turn of a conversation.
    opening: bytes


def prefix_of(scope: str, prompt: bytes, opening_length: int) -> Prefix:
    marks, view, checksum, start, end = [], memoryview(prompt), 0, 0, FIRST_MARK
    while end <= len(prompt):
        checksum = zlib.crc32(view[start:end], checksum)
        marks.append(hash((scope, end, checksum)))
        start, end = end, int(end * MARK_GROWTH)
    return Prefix(marks, zlib.crc32(view[:opening_length]).to_bytes(4))


def within_bound(pods: Sequence[Pod]) -> list[Pod]:
    """Those that one more request leaves within the bound. The least loaded is always among them."""
    mean = (sum(pod.load for pod in pods) + 1) / len(pods)
    most = max(LOAD_BOUND * mean, math.ceil(mean))
    return [pod for pod in pods if pod.load + 1 <= most]


class Affinity:
    """Remembers which pods have read which beginnings, and so probably hold their KV cache."""

    def __init__(self) -> None:
        # The older generation is dropped when the newer is full.
        self._recent: dict[int, tuple[str, ...]] = {}
        self._older: dict[int, tuple[str, ...]] = {}

    def choose(self, pods: Sequence[Pod], prefix: Prefix) -> Pod:
        """The pod with room that knows most of the prompt. Among equals, every gateway picks the same."""
        choices = within_bound(pods)
        for mark in reversed(prefix.marks):
            readers = self._readers(mark)
            if readers and (knowing := [pod for pod in choices if pod.uid in readers]):
                choices = knowing
                break
        chosen = max(choices, key=lambda pod: blake2b(prefix.opening + pod.uid.encode()).digest())
        self._remember(chosen.uid, prefix.marks, len(pods))
        return chosen

    def _readers(self, mark: int) -> tuple[str, ...]:
        return self._recent.get(mark) or self._older.get(mark, ())

    def _remember(self, uid: str, marks: list[int], most: int) -> None:
        if len(self._recent) > REMEMBERED_MARKS // 2:
            self._recent, self._older = {}, self._recent
        for mark in marks:
            readers = self._readers(mark)
            self._recent[mark] = readers if uid in readers else (uid, *readers[:most])
