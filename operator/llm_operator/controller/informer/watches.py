"""Feeds the cache from watches, and from lists where a watch has left a gap."""

import asyncio
import logging
import sys
from collections import Counter
from collections.abc import Sequence
from http import HTTPStatus

from kubernetes.client import Configuration

from llm_operator.api import labels
from llm_operator.api.schema import Object
from llm_operator.controller.informer.cache import Cache
from llm_operator.controller.informer.kopf_watch import RETRY_SECONDS, Streams
from llm_operator.kube.client import TROUBLES, ApiError, Client, is_shut_out
from llm_operator.kube.kinds import EVERYWHERE, OWN_KINDS, WATCHED_KINDS, Reference

log = logging.getLogger(__name__)

_OURS = {"labelSelector": f"{labels.MANAGED_BY}={labels.MANAGER}"}
_EVERYONES = (*OWN_KINDS, "Node", "PersistentVolumeClaim", "ResourceQuota")
SELECTORS = {kind: {} if kind in _EVERYONES else _OURS for kind in WATCHED_KINDS} | {
    "Event": {"fieldSelector": "type=Warning"}
}
RELIST_SECONDS = 300
# Their CRD may come and go, and their pods take minutes to start, so they are listed and not watched.
GROUPS, GROUP_SECONDS = "LeaderWorkerSet", 5
_NODES = Reference("Node")


def _collections(namespace: str) -> list[Reference]:
    return [Reference(kind, namespace) for kind in SELECTORS if kind != _NODES.kind]


class Watches:
    """With no namespaces listed, they cover the whole cluster."""

    def __init__(self, client: Client, cache: Cache, namespaces: Sequence[str] = ()) -> None:
        self._client, self._cache, self._namespaces = client, cache, namespaces or [EVERYWHERE]
        self._refusals = Counter[str]()

    async def list_everything(self) -> None:
        await self._list(_NODES)
        for namespace in self._namespaces:
            await self._list_namespace(namespace)

    async def follow(self, configuration: Configuration) -> None:
        loop, cache = asyncio.get_running_loop(), self._cache
        collections = [_NODES, *(each for namespace in self._namespaces for each in _collections(namespace))]
        gaps = {collection: asyncio.Event() for collection in collections}

        def on_event(change: str | None, item: Object) -> None:
            loop.call_soon_threadsafe(cache.remove if change == "DELETED" else cache.put, item)

        def on_gap(collection: Reference) -> None:
            loop.call_soon_threadsafe(gaps[collection].set)

        def allowed() -> list[Reference]:
            return [each for each in collections if each.namespace not in cache.closed]

        async with asyncio.TaskGroup() as group:
            group.create_task(self._poll())
            for collection, gap in gaps.items():
                group.create_task(self._close_gaps(collection, gap))
            await Streams(configuration, SELECTORS, allowed, on_event, on_gap).run()

    async def _close_gaps(self, collection: Reference, gap: asyncio.Event) -> None:
        while True:
            timer = asyncio.get_running_loop().call_later(RELIST_SECONDS, gap.set)
            await gap.wait()
            timer.cancel()
            gap.clear()
            await self._list(collection)

    async def _poll(self) -> None:
        """This also finds out when a namespace's Role goes, and when it is back."""
        while True:
            await asyncio.sleep(GROUP_SECONDS)
            for namespace in self._namespaces:
                if namespace in self._cache.closed:
                    await self._list_namespace(namespace)
                else:
                    await self._list(Reference(GROUPS, namespace))

    async def _list_namespace(self, namespace: str) -> None:
        refusals = self._refusals[namespace]
        for collection in (*_collections(namespace), Reference(GROUPS, namespace)):
            await self._list(collection)
            # Another task's refusal counts too, as it drops what was listed here.
            if self._refusals[namespace] != refusals:
                return
        if namespace in self._cache.closed:
            log.info("Namespace %s is served again.", namespace)
            self._cache.reopen(namespace)

    async def _list(self, collection: Reference) -> None:
        """Tries until it succeeds, or the namespace turns out to be closed to us."""
        while True:
            try:
                return await self._read(collection)
            except TROUBLES as error:
                if is_shut_out(collection, error):
                    if collection.namespace not in self._cache.closed:
                        log.warning("Namespace %s is not served: %s", collection.namespace, error)
                    self._refusals[collection.namespace] += 1
                    return self._cache.close(collection.namespace)
                log.warning("%s cannot be listed: %r", collection.kind, error)
                await asyncio.sleep(RETRY_SECONDS)

    async def _read(self, collection: Reference) -> None:
        uids, version, is_offered = set(), sys.maxsize, True
        try:
            async for version, items in self._client.pages(collection, SELECTORS.get(collection.kind, _OURS)):  # noqa: B007
                for item in items:
                    uids.add(item["metadata"]["uid"])
                    self._cache.put(item)
        except ApiError as error:
            if (collection.kind, error.status) != (GROUPS, HTTPStatus.NOT_FOUND):
                raise
            is_offered = False
        if collection.kind == GROUPS:
            self._cache.note_groups(is_offered)
        self._cache.prune(collection, uids, version)
