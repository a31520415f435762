"""Enforces rate limits: across replicas while Redis is up, and always by this replica's own counters."""

import asyncio
import hashlib
import time
from collections import defaultdict, deque
from pathlib import Path

from llm_operator.gateway.discovery.api_keys import Key
from llm_operator.gateway.ratelimit.window import KeyUsage, Limits, LimitStatus
from llm_operator.gateway.redis.client import RedisClient

SCRIPT = Path(__file__).with_name("window.lua").read_text()
SHA1 = hashlib.sha1(SCRIPT.encode(), usedforsecurity=False).hexdigest()
RENEW_SECONDS = 10
SETTLE_AGAIN_SECONDS = 0.25
CLOCK_MARGIN_SECONDS = 5
MAX_UNSETTLED = 8192
# So that a second begins here when it does in Redis, whose Retry-After then holds here too.
_EPOCH = time.time() - time.monotonic()


def _now() -> int:
    return int(_EPOCH + time.monotonic())


def _name(key: Key) -> str:
    return f"llm:limits:{key.namespace}:{key.name}"


class Limiter:
    def __init__(self, redis: RedisClient) -> None:
        self._redis = redis
        self._usage = defaultdict[str, KeyUsage](KeyUsage)
        self._unsettled: deque[tuple[str, str, int]] = deque()

    async def admit(self, key: Key, request: str, reserve: int) -> LimitStatus:
        """Unless this refuses, `settle` must follow, also after a cancellation."""
        name, now = _name(key), _now()
        arguments = request, reserve, *key.limits
        if self._usage[name].check(key.limits, now)[0]:
            # Redis knows better how long to wait, unless it has restarted or evicted the key's counters.
            own = self._usage[name].admit(key.limits, request, reserve, now)
            status = await self._run_script(name, "check", *arguments)
            return status if status and status.refusal else own
        if (status := await self._run_script(name, "admit", *arguments)) is None:
            return self._usage[name].admit(key.limits, request, reserve, _now())
        if not status.refusal:
            self._usage[name].reserve(request, reserve, _now())
        return status

    async def early_refusal(self, key: Key, uploads: int) -> LimitStatus | None:
        """Checks this replica's counters before a body is read. The key's uploads count as requests in flight."""
        if not any(key.limits):
            return None
        name = _name(key)
        own = self._usage[name].preview(key.limits, uploads, _now())
        if not own.refusal:
            return None
        status = await self._run_script(name, "check", "", 0, *key.limits)
        return status if status and status.refusal else own

    async def _run_script(self, name: str, *arguments: str | int) -> LimitStatus | None:
        answer = await self._redis.run_script(SCRIPT, SHA1, name, *arguments)
        return LimitStatus(answer[0].decode(), *answer[1:]) if answer else None

    async def settle(self, key: Key, request: str, tokens: int) -> None:
        name = _name(key)
        self._usage[name].settle(request, tokens, _now())
        if self._redis.is_configured:
            # A client that disconnects now is still charged.
            await asyncio.shield(self._settle_in_redis(name, request, tokens))

    async def _settle_in_redis(self, name: str, request: str, tokens: int) -> None:
        settled = await self._redis.run_script(SCRIPT, SHA1, name, "settle", request, tokens)
        # Keeps the first of an outage, as those are the ones that Redis has reservations for.
        if not settled and len(self._unsettled) < MAX_UNSETTLED:
            self._unsettled.append((name, request, tokens))

    async def _settle_again(self) -> None:
        while self._unsettled:
            name, request, tokens = self._unsettled[0]
            if not await self._redis.run_script(SCRIPT, SHA1, name, "settle again", request, tokens):
                return
            self._unsettled.popleft()

    async def renew_reservations(self) -> None:
        while True:
            await asyncio.sleep(RENEW_SECONDS)
            for name, usage in list(self._usage.items()):
                # With a margin, so that the minute is over by Redis's clock too.
                if usage.is_idle(_now() - CLOCK_MARGIN_SECONDS):
                    del self._usage[name]
                    await self._run_script(name, "check", "", 0, *Limits())  # removes what has expired
                elif usage.reservations:
                    reservations = [str(part) for entry in usage.reservations.items() for part in entry]
                    await self._redis.run_script(SCRIPT, SHA1, name, "renew", *reservations)

    async def settle_late(self) -> None:
        """As soon as Redis is back: until then its reservations count against their keys."""
        while True:
            await asyncio.sleep(SETTLE_AGAIN_SECONDS)
            await self._settle_again()
