"""Chooses a request's revision by the canary weight, and its pod by the longest cached prefix and the load."""

import math
import zlib
from collections.abc import Sequence
from hashlib import blake2b
from typing import NamedTuple

from llm_operator.gateway.discovery.deployments import Pod

# A pod's load may be this multiple of its revision's mean.
LOAD_BOUND = 1.2
# A prompt is compared at lengths that grow by a quarter, so a long one costs few lookups.
FIRST_PREFIX_BYTES, PREFIX_GROWTH = 64, 1.25
MAX_PREFIXES = 50_000


class CanarySplit:
    """Exactly `weight` of every 100 requests, evenly spread."""

    def __init__(self) -> None:
        self._credit = 0

    def takes_next(self, weight: int) -> bool:
        taken, self._credit = divmod(self._credit + weight, 100)
        return bool(taken)


class Prefix(NamedTuple):
    # One for each prefix of the prompt, shortest first.
    hashes: list[int]
    # The same in every turn of a conversation.
    first_turn: bytes


def prefix_of(scope: str, prompt: bytes, first_turn_length: int) -> Prefix:
    hashes, view, checksum, start, end = [], memoryview(prompt), 0, 0, FIRST_PREFIX_BYTES
    while end <= len(prompt):
        checksum = zlib.crc32(view[start:end], checksum)
        hashes.append(hash((scope, end, checksum)))
        start, end = end, int(end * PREFIX_GROWTH)
    return Prefix(hashes, zlib.crc32(view[:first_turn_length]).to_bytes(4))


def within_bound(pods: Sequence[Pod]) -> list[Pod]:
    """The pods that stay within the load bound with one more request. The least loaded is always among them."""
    mean = (sum(pod.load for pod in pods) + 1) / len(pods)
    limit = max(LOAD_BOUND * mean, math.ceil(mean))
    return [pod for pod in pods if pod.load + 1 <= limit]


class PrefixAffinity:
    """Remembers which pods were sent which prefixes, and so probably have them in their prefix cache."""

    def __init__(self) -> None:
        # The older generation is dropped when the newer is full.
        self._recent: dict[int, tuple[str, ...]] = {}
        self._older: dict[int, tuple[str, ...]] = {}

    def choose(self, pods: Sequence[Pod], prefix: Prefix) -> Pod:
        """The pod with the longest cached prefix, within the load bound. Every replica breaks a tie alike."""
        choices = within_bound(pods)
        for prefix_hash in reversed(prefix.hashes):
            uids = self._pods_with(prefix_hash)
            if uids and (cached := [pod for pod in choices if pod.uid in uids]):
                choices = cached
                break
        chosen = max(choices, key=lambda pod: blake2b(prefix.first_turn + pod.uid.encode()).digest())
        self._remember(chosen.uid, prefix.hashes, len(pods))
        return chosen

    def _pods_with(self, prefix_hash: int) -> tuple[str, ...]:
        return self._recent.get(prefix_hash) or self._older.get(prefix_hash, ())

    def _remember(self, uid: str, hashes: list[int], limit: int) -> None:
        if len(self._recent) > MAX_PREFIXES // 2:
            self._recent, self._older = {}, self._recent
        for prefix_hash in hashes:
            uids = self._pods_with(prefix_hash)
            self._recent[prefix_hash] = uids if uid in uids else (uid, *uids[:limit])
