"""Answers to deterministic requests, kept in Redis as the pod sent them."""

import asyncio
import hashlib
import re
import secrets

from msgspec.json import encode

from llm_operator.gateway.dialects.requests import Call
from llm_operator.gateway.discovery.deployments import Deployment
from llm_operator.gateway.redis.client import Shared

MAX_ENTRY_BYTES = 1 << 20
CLAIM, CLAIM_SECONDS = b"under way", 30
# It leaves an empty answer for 2 s, or those that wait would take the claim, and fail, one after another.
GIVE_UP = "if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('SET', KEYS[1], '', 'EX', 2) end"
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.01, 0.25
_ID = re.compile(rb'(?:data: )?\{("id":"[a-z]{1,16}-)([0-9a-f]{1,64})"')
_CALL_ID = re.compile(rb'"id":"call_[0-9a-f]{1,64}"')


def entry_name(deployment: Deployment, call: Call) -> str | None:
    """None for a request that is not cached. During a canary none is, so that its share stays exact."""
    if not (deployment.options.cache and deployment.offer) or deployment.canary:
        return None
    temperature, *others = (call.fields.get(name) for name in ("temperature", "top_p", "top_k"))
    greedy_by_default = deployment.offer.greedy and [temperature, *others] == [None] * 3
    if not (temperature == 0 or greedy_by_default):
        return None
    # Only the top level is sorted: the order of a schema's properties shapes the answer.
    fields = sorted((name, value) for name, value in call.fields.items() if value is not None)
    digest = hashlib.sha256(encode([deployment.uid, call.path, fields])).hexdigest()
    return f"llm:cache:{deployment.namespace}:{deployment.revision}:{digest}"


def with_new_ids(answer: bytes) -> bytes:
    """Some clients take a message or a tool call with a known id for the earlier one."""
    if found := _ID.match(answer):
        answer = answer.replace(found[1] + found[2], found[1] + secrets.token_hex(12).encode())
    return _CALL_ID.sub(lambda _: b'"id":"call_%s"' % secrets.token_hex(12).encode(), answer)


class Cache:
    """Whoever misses leaves a claim in the answer's place, and equal requests on any replica wait a while."""

    def __init__(self, shared: Shared) -> None:
        self._shared = shared

    async def look_up(self, name: str, request: str) -> bytes | None:
        """Unless this returns an answer, `store` should follow, also after a cancellation."""
        pause, waited = FIRST_PAUSE_SECONDS, 0.0
        command = "SET", name, CLAIM + request.encode(), "NX", "GET", "EX", CLAIM_SECONDS
        while (stored := await self._shared.call(*command)) and stored.startswith(CLAIM):
            if waited >= CLAIM_SECONDS:
                return None
            await asyncio.sleep(pause)
            pause, waited = min(2 * pause, LONGEST_PAUSE_SECONDS), waited + pause
        return with_new_ids(stored) if stored else None

    async def store(self, name: str, request: str, answer: bytes | None, seconds: int) -> None:
        if answer and len(answer) <= MAX_ENTRY_BYTES:
            await asyncio.shield(self._shared.call("SET", name, answer, "EX", seconds))
        else:
            await asyncio.shield(self._shared.call("EVAL", GIVE_UP, 1, name, CLAIM + request.encode()))
