"""The way of one request for a generation: limits, filter, cache, its turn, a pod."""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import dataclass

from aiohttp import web

from llm_operator.api.frontend import PRIORITY_HEADER
from llm_operator.api.gateway import Offer
from llm_operator.gateway.accounting import Record
from llm_operator.gateway.balancing.pool import Pool, unavailable
from llm_operator.gateway.balancing.upstream import Answer, Upstream
from llm_operator.gateway.content_filter.matching import Filter, Filters
from llm_operator.gateway.dialects.requests import Call
from llm_operator.gateway.dialects.responses import Usage
from llm_operator.gateway.discovery.api_keys import Key
from llm_operator.gateway.discovery.deployments import Deployment
from llm_operator.gateway.memory_budget import Share
from llm_operator.gateway.ratelimit.limiter import Limiter
from llm_operator.gateway.ratelimit.window import headers_for, refusal_for
from llm_operator.gateway.redis.client import Shared
from llm_operator.gateway.relay import Relay
from llm_operator.gateway.response_cache import Cache, entry_name
from llm_operator.openai_api.errors import ApiError, invalid

CACHE_HEADER = "X-LLM-Cache"


@dataclass(frozen=True)
class Parts:
    shared: Shared
    limiter: Limiter
    cache: Cache
    filters: Filters
    upstream: Upstream
    wake: Callable[[Pool], None]
    hold_seconds: float


@dataclass(slots=True)
class Exchange:
    parts: Parts
    request: web.BaseRequest
    # Of the response, be that a refusal.
    headers: dict[str, str]
    record: Record
    memory: Share
    key: Key
    call: Call
    pool: Pool

    async def answer(self) -> web.StreamResponse:
        deployment, key, record = self.pool.deployment, self.key, self.record
        if not (deployment and deployment.offer):
            raise unavailable("The model is not in service yet.")
        if self.request.headers.get(PRIORITY_HEADER, "batch").lower() != "batch":
            raise invalid(PRIORITY_HEADER, "the only value is `batch`. Leave it out for a live request.")
        limiter, owes = self.parts.limiter, any(key.limits)
        try:
            if owes:
                standing = await limiter.admit(key, record.id, self.call.most_tokens(deployment.offer))
                self.headers.update(headers_for(key.limits, standing))
                if standing.refusal:
                    owes = False
                    raise refusal_for(key.limits, standing)
            relay = await self._generate(deployment, deployment.offer)
        finally:
            if owes:
                await limiter.settle(key, record.id, record.charged_tokens)
        return await relay.finish()

    async def _generate(self, deployment: Deployment, offer: Offer) -> Relay:
        parts, call, record, options = self.parts, self.call, self.record, deployment.options
        content_filter = (
            Filter(parts.filters, deployment.namespace, options.filter) if options.filter else None
        )
        if content_filter and await content_filter.denies(call.text()):
            record.filtered = "prompt"
            raise ApiError(400, "This model's content filter denies the prompt.", code="content_filter")
        relay = Relay(self.request, self.headers, call, record, self.memory, content_filter)
        unwanted = any(
            word in self.request.headers.get("Cache-Control", "").lower() for word in ("no-cache", "no-store")
        )
        name = entry_name(deployment, call) if parts.shared.is_up and not unwanted else None
        if not (name and options.cache):
            await self._from_a_pod(relay, offer, keep_copy=False)
            return relay
        stored = copy = None
        try:
            stored = await parts.cache.look_up(name, record.id)
            record.cache = self.headers[CACHE_HEADER] = "hit" if stored else "miss"
            if stored:
                self.memory.take(len(stored))
                await relay.pass_on(Answer(stored))
            else:
                copy = await self._from_a_pod(relay, offer, keep_copy=True)
        finally:
            if not stored:
                # Another revision may have taken over while the request waited.
                same = record.pod and record.pod.revision == deployment.revision
                await parts.cache.store(name, record.id, copy if same else None, options.cache.ttl_seconds)
        return relay

    async def _from_a_pod(self, relay: Relay, offer: Offer, *, keep_copy: bool) -> bytes | None:
        pool, record, batch = self.pool, self.record, PRIORITY_HEADER in self.request.headers
        if not pool.turns.take_if_free(self.key.name, self.call.choices):
            await self._wait_for_a_turn()
        try:
            async with self.parts.upstream.ask(pool, self.call, self.memory, record, batch=batch) as answer:
                return await relay.pass_on(answer, keep_copy=keep_copy)
        finally:
            pool.turns.give_back(self.key.name, self.call.choices)
            if record.estimated:
                record.usage = Usage(self.call.likely_prompt_tokens(offer), relay.events)
                await _to_its_end(self._ask_for_the_count(answered=relay.events > 0))

    async def _ask_for_the_count(self, *, answered: bool) -> None:
        """The estimate stays if the pod's frontend is too old to say, or has forgotten the request."""
        record = self.record
        assert record.pod
        usage = await self.parts.upstream.count(record.pod, record.id)
        if usage is not None and (usage.total or not answered):
            record.usage, record.estimated = usage, False

    async def _wait_for_a_turn(self) -> None:
        pool, seconds = self.pool, self.parts.hold_seconds
        if pool.is_empty and not (pool.deployment and pool.deployment.sleeps):
            raise unavailable("The model has no ready replica.")
        self.parts.wake(pool)
        try:
            async with asyncio.timeout(seconds):
                await pool.turns.wait(self.key.name, self.call.choices)
        except TimeoutError:
            cause = "is still starting" if pool.is_empty else "had no free place"
            raise unavailable(f"The model {cause} after {seconds:g} s.") from None


async def _to_its_end(work: Coroutine[None, None, None]) -> None:
    """A client that leaves meanwhile still pays, so its cancellation waits."""
    task = asyncio.create_task(work)
    try:
        await asyncio.shield(task)
    finally:
        await asyncio.wait([task])
