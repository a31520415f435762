"""The watches of ResourceClaimTemplates and ResourceClaims, whose API a cluster may lack."""

import asyncio
from collections import Counter

import aiohttp
import pytest
from kubernetes.client import Configuration

from llm_operator.controller.informer import watches
from llm_operator.controller.informer.cache import Cache
from llm_operator.kube.client import ApiError
from llm_operator.manifests.pods.claims import TEMPLATE
from tests.controller.informer.test_slices import VERSIONS, stored, until
from tests.standins import slices

ITEM = {"kind": TEMPLATE, "metadata": {"namespace": "team", "name": "chat-gpus"}}


class Server:
    def __init__(self):
        self.templates, self.events, self.lists = [], asyncio.Queue(), Counter()
        self.watched_since = []

    async def pages(self, collection, selectors):
        self.lists[collection.kind] += 1
        yield next(VERSIONS), self.templates if collection.kind == TEMPLATE else []

    async def changes(self, collection, selectors, since):
        if collection.kind != TEMPLATE:
            await asyncio.Event().wait()
        assert "labelSelector" in selectors
        self.watched_since.append(since)
        if isinstance(event := await self.events.get(), Exception):
            raise event
        yield event

    async def wait_for_polls(self):
        goal = self.lists[watches.LEADER_WORKER_SET] + 5
        await until(lambda: self.lists[watches.LEADER_WORKER_SET] >= goal)


@pytest.mark.parametrize("namespaces", [[], ["team"]])
@pytest.mark.parametrize("has_gap", [False, True])
async def test_templates_are_listed_once_and_then_watched(monkeypatch, namespaces, has_gap):
    monkeypatch.setattr(watches, "POLL_SECONDS", 0.001)
    monkeypatch.setattr(watches, "RETRY_SECONDS", 0.001)
    monkeypatch.setattr(watches.KopfWatcher, "__init__", lambda *_: None)
    monkeypatch.setattr(watches.KopfWatcher, "run", lambda _: asyncio.Event().wait())
    server, cache = Server(), Cache(lambda _: None)
    task = asyncio.create_task(watches.Watches(server, cache, namespaces).follow(None))
    try:
        await server.wait_for_polls()
        assert server.lists[TEMPLATE] == 0

        server.templates = [stored(ITEM)]
        cache.put(server.templates[0])
        await server.wait_for_polls()
        assert (server.lists[TEMPLATE], len(cache.all(TEMPLATE))) == (1, 1)

        server.templates = []
        server.events.put_nowait(ApiError(410, "too old") if has_gap else ("DELETED", stored(ITEM)))
        await until(lambda: not cache.all(TEMPLATE))
        assert server.lists[TEMPLATE] == 1 + has_gap
    finally:
        task.cancel()


@pytest.mark.parametrize(
    "error", [ApiError(429, "too many requests"), aiohttp.ClientPayloadError(), TimeoutError()], ids=repr
)
async def test_a_broken_watch_resumes_without_a_list(monkeypatch, error):
    monkeypatch.setattr("llm_operator.kube.watch.RETRY_SECONDS", 0.001)
    monkeypatch.setattr(watches.KopfWatcher, "run", lambda _: asyncio.Event().wait())
    server, cache = Server(), Cache(lambda _: None)
    server.templates = [stored(ITEM)]
    cache.put(server.templates[0])
    for event in (("MODIFIED", modified := stored(ITEM)), error, ("DELETED", stored(ITEM))):
        server.events.put_nowait(event)
    task = asyncio.create_task(watches.Watches(server, cache).follow(Configuration()))
    try:
        await until(lambda: not cache.all(TEMPLATE))
        assert server.lists[TEMPLATE] == 1
        assert server.watched_since[1:3] == [modified["metadata"]["resourceVersion"]] * 2
    finally:
        task.cancel()


async def test_a_replica_that_has_made_no_template_watches_claims_once_there_are_slices(monkeypatch):
    monkeypatch.setattr(watches, "POLL_SECONDS", 0.001)
    monkeypatch.setattr(watches, "RETRY_SECONDS", 0.001)
    monkeypatch.setattr(watches.KopfWatcher, "run", lambda _: asyncio.Event().wait())
    server, cache = Server(), Cache(lambda _: None)
    task = asyncio.create_task(watches.Watches(server, cache).follow(Configuration()))
    try:
        await server.wait_for_polls()
        assert server.lists["ResourceClaim"] == 0
        cache.put(stored(slices.whole_slices("node-1")[0]))
        await server.wait_for_polls()
        assert server.lists["ResourceClaim"] == 1
    finally:
        task.cancel()
