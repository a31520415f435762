"""Holds keys to their limits: through Redis while that answers, and always in this replica's own books."""

import asyncio
import hashlib
import time
from collections import defaultdict, deque
from pathlib import Path

from llm_operator.gateway.discovery.api_keys import Key
from llm_operator.gateway.ratelimit.window import Account, Limits, Standing
from llm_operator.gateway.redis.client import Shared

SCRIPT = Path(__file__).with_name("window.lua").read_text()
SHA1 = hashlib.sha1(SCRIPT.encode(), usedforsecurity=False).hexdigest()
RENEW_SECONDS = 10
SETTLE_AGAIN_SECONDS = 0.25
CLOCK_MARGIN_SECONDS = 5
MOST_UNSETTLED = 8192
# So that a second begins here when it does in Redis, whose Retry-After then holds here too.
_EPOCH = time.time() - time.monotonic()


def _now() -> int:
    return int(_EPOCH + time.monotonic())


def _name(key: Key) -> str:
    return f"llm:limits:{key.namespace}:{key.name}"


class Limiter:
    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        self._accounts = defaultdict[str, Account](Account)
        self._unsettled: deque[tuple[str, str, int]] = deque()

    async def admit(self, key: Key, request: str, reserve: int) -> Standing:
        """Unless this refuses, `settle` must follow, also after a cancellation."""
        name, now = _name(key), _now()
        question = request, reserve, *key.limits
        if self._accounts[name].judge(key.limits, now)[0]:
            # Redis knows better how long to wait, unless it has restarted or evicted the key's use.
            own = self._accounts[name].admit(key.limits, request, reserve, now)
            standing = await self._ask(name, "judge", *question)
            return standing if standing and standing.refusal else own
        if (standing := await self._ask(name, "admit", *question)) is None:
            return self._accounts[name].admit(key.limits, request, reserve, _now())
        if not standing.refusal:
            self._accounts[name].hold(request, reserve, _now())
        return standing

    async def early_refusal(self, key: Key, uploads: int) -> Standing | None:
        """Before a body is read, by this replica's books, in which the key's uploads count as under way."""
        if not any(key.limits):
            return None
        name = _name(key)
        own = self._accounts[name].foresee(key.limits, uploads, _now())
        if not own.refusal:
            return None
        standing = await self._ask(name, "judge", "", 0, *key.limits)
        return standing if standing and standing.refusal else own

    async def _ask(self, name: str, *arguments: str | int) -> Standing | None:
        answer = await self._shared.run_script(SCRIPT, SHA1, name, *arguments)
        return Standing(answer[0].decode(), *answer[1:]) if answer else None

    async def settle(self, key: Key, request: str, tokens: int) -> None:
        name = _name(key)
        self._accounts[name].settle(request, tokens, _now())
        if self._shared.is_set:
            # A client that leaves now still pays.
            await asyncio.shield(self._settle_in_redis(name, request, tokens))

    async def _settle_in_redis(self, name: str, request: str, tokens: int) -> None:
        settled = await self._shared.run_script(SCRIPT, SHA1, name, "settle", request, tokens)
        # The first of an outage are those that Redis has holds for.
        if not settled and len(self._unsettled) < MOST_UNSETTLED:
            self._unsettled.append((name, request, tokens))

    async def _settle_again(self) -> None:
        while self._unsettled:
            name, request, tokens = self._unsettled[0]
            if not await self._shared.run_script(SCRIPT, SHA1, name, "settle again", request, tokens):
                return
            self._unsettled.popleft()

    async def renew_holds(self) -> None:
        while True:
            await asyncio.sleep(RENEW_SECONDS)
            for name, account in list(self._accounts.items()):
                # With a margin, so that the minute is over by Redis's clock too.
                if account.is_blank(_now() - CLOCK_MARGIN_SECONDS):
                    del self._accounts[name]
                    await self._ask(name, "judge", "", 0, *Limits())  # removes what has expired
                elif account.holds:
                    holds = [str(part) for hold in account.holds.items() for part in hold]
                    await self._shared.run_script(SCRIPT, SHA1, name, "renew", *holds)

    async def settle_late(self) -> None:
        """As soon as Redis is back: until then its holds count against their keys."""
        while True:
            await asyncio.sleep(SETTLE_AGAIN_SECONDS)
            await self._settle_again()
