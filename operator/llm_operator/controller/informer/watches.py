"""Feeds the cache from watches, and from lists where a watch has left a gap."""

import asyncio
import functools
import logging
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from http import HTTPStatus

from kubernetes.client import Configuration

from llm_operator.api import labels
from llm_operator.api.schema import Object
from llm_operator.controller.informer import allocations
from llm_operator.controller.informer.cache import Cache
from llm_operator.controller.informer.kopf_watch import KopfWatcher
from llm_operator.controller.informer.slice_watch import SLICES, SliceWatch
from llm_operator.kube.client import REQUEST_ERRORS, ApiError, Client, is_namespace_forbidden
from llm_operator.kube.kinds import EVERYWHERE, OWN_KINDS, WATCHED_KINDS, Reference
from llm_operator.kube.watch import RETRY_SECONDS, Listing, list_all, watch_from
from llm_operator.manifests.pods import claims

log = logging.getLogger(__name__)

_OURS = {"labelSelector": f"{labels.MANAGED_BY}={labels.MANAGER}"}
_UNFILTERED_KINDS = (*OWN_KINDS, "Node", "PersistentVolumeClaim", "ResourceQuota")
SELECTORS = {kind: {} if kind in _UNFILTERED_KINDS else _OURS for kind in WATCHED_KINDS} | {
    "Event": {"fieldSelector": "type=Warning"}
}
# The resources that users apply. Their children have most of the events, and kopf makes each costly.
KOPF_KINDS = ("LLMDeployment", "LLMBatchJob")
RELIST_SECONDS = 300
# Polled, not watched: the CRD may be installed or removed at any time, and the pods take minutes to start.
LEADER_WORKER_SET, POLL_SECONDS = "LeaderWorkerSet", 5
# The API server may not serve these.
_OPTIONAL = (LEADER_WORKER_SET, *claims.KINDS, allocations.KIND)
_WITH_DRA = (claims.TEMPLATE, allocations.KIND)
_NODES = Reference("Node")


def _collections(namespace: str) -> list[Reference]:
    return [Reference(kind, namespace) for kind in SELECTORS if kind != _NODES.kind]


def _selectors(collection: Reference) -> Mapping[str, str]:
    # Kubernetes creates the claims.
    return {} if collection.kind == allocations.KIND else SELECTORS.get(collection.kind, _OURS)


class Watches:
    """With no namespaces given, the watches cover the whole cluster."""

    def __init__(self, client: Client, cache: Cache, namespaces: Sequence[str] = ()) -> None:
        self._client, self._cache, self._namespaces = client, cache, namespaces or [EVERYWHERE]
        self._forbidden_counts = Counter[str]()
        self._slices = SliceWatch(client, cache)

    async def list_everything(self) -> None:
        await self._list(_NODES)
        await self._slices.list()
        for namespace in self._namespaces:
            await self._list_namespace(namespace)

    async def follow(self, configuration: Configuration) -> None:
        loop, cache = asyncio.get_running_loop(), self._cache
        collections = [_NODES, *(each for namespace in self._namespaces for each in _collections(namespace))]
        gaps = {each: asyncio.Event() for each in collections if each.kind in KOPF_KINDS}
        collections += [Reference(kind, namespace) for namespace in self._namespaces for kind in _WITH_DRA]

        def on_event(change: str | None, item: Object) -> None:
            loop.call_soon_threadsafe(cache.remove if change == "DELETED" else cache.put, item)

        def on_gap(collection: Reference) -> None:
            loop.call_soon_threadsafe(gaps[collection].set)

        def allowed() -> list[Reference]:
            return [each for each in gaps if each.namespace not in cache.closed]

        async with asyncio.TaskGroup() as group:
            group.create_task(self._poll())
            group.create_task(self._slices.follow())
            for each in collections:
                group.create_task(
                    self._relist_after_gaps(each, gaps[each]) if each in gaps else self._watch(each)
                )
            await KopfWatcher(configuration, allowed, on_event, on_gap).run()

    async def _watch(self, collection: Reference) -> None:
        # As callbacks, so that an object that breaks a trigger is logged and does not end the process.
        soon: Callable[..., object] = asyncio.get_running_loop().call_soon
        put, remove = functools.partial(soon, self._cache.put), functools.partial(soon, self._cache.remove)
        while True:
            if self._is_needed(collection) and (listing := await self._list(collection)):
                listing.uids.clear()  # of no more use, and there may be thousands
                selectors = _selectors(collection)
                try:
                    async with asyncio.timeout(RELIST_SECONDS) as period:
                        await watch_from(
                            self._client,
                            collection,
                            selectors,
                            listing,
                            put=put,
                            remove=remove,
                            through_outages=True,
                        )
                except REQUEST_ERRORS as error:
                    if period.expired():
                        continue
                    log.info("The watch of %s ended, and will restart: %r", collection.path, error)
            await asyncio.sleep(RETRY_SECONDS)

    def _is_needed(self, collection: Reference) -> bool:
        """The cluster may lack DRA's API. Only the leader learns of a first template, but every replica of slices."""
        if collection.namespace in self._cache.closed:
            return False
        if collection.kind == allocations.KIND:
            return bool(self._cache.namespace(EVERYWHERE).get(SLICES.kind))
        return collection.kind != claims.TEMPLATE or self._has_any(collection)

    async def _relist_after_gaps(self, collection: Reference, gap: asyncio.Event) -> None:
        while True:
            timer = asyncio.get_running_loop().call_later(RELIST_SECONDS, gap.set)
            await gap.wait()
            timer.cancel()
            gap.clear()
            await self._list(collection)

    async def _poll(self) -> None:
        """Polls LeaderWorkerSets. That also detects when our Role in a namespace is deleted or restored."""
        while True:
            await asyncio.sleep(POLL_SECONDS)
            for namespace in self._namespaces:
                if namespace in self._cache.closed:
                    await self._list_namespace(namespace)
                else:
                    await self._list(Reference(LEADER_WORKER_SET, namespace))
                    if self._has_any(domains := Reference(claims.COMPUTE_DOMAIN, namespace)):
                        await self._list(domains)

    def _has_any(self, collection: Reference) -> bool:
        """For kinds that only we create: all that the API server can tell is that one is gone."""
        kind, namespace, _ = collection
        return bool(self._cache.namespace(namespace).get(kind) if namespace else self._cache.all(kind))

    async def _list_namespace(self, namespace: str) -> None:
        forbidden_count = self._forbidden_counts[namespace]
        for collection in (*_collections(namespace), *(Reference(kind, namespace) for kind in _OPTIONAL)):
            await self._list(collection)
            # A 403 in another task counts too, because it drops what was listed here.
            if self._forbidden_counts[namespace] != forbidden_count:
                return
        if namespace in self._cache.closed:
            log.info("Namespace %s is served again.", namespace)
            self._cache.reopen(namespace)

    async def _list(self, collection: Reference) -> Listing | None:
        """Retries until it succeeds, or the namespace answers 403."""
        while True:
            try:
                return await self._read(collection)
            except REQUEST_ERRORS as error:
                if is_namespace_forbidden(collection, error):
                    if collection.namespace not in self._cache.closed:
                        log.warning("Namespace %s is not served: %s", collection.namespace, error)
                    self._forbidden_counts[collection.namespace] += 1
                    self._cache.close(collection.namespace)
                    return None
                log.warning("%s cannot be listed: %r", collection.kind, error)
                await asyncio.sleep(RETRY_SECONDS)

    async def _read(self, collection: Reference) -> Listing:
        selectors, is_installed = _selectors(collection), True
        try:
            listing = await list_all(self._client, collection, selectors, put=self._cache.put)
        except ApiError as error:
            if collection.kind not in _OPTIONAL or error.status != HTTPStatus.NOT_FOUND:
                raise
            listing, is_installed = Listing(set(), sys.maxsize), False
        if collection.kind == LEADER_WORKER_SET:
            self._cache.note_leader_worker_set(is_installed)
        self._cache.prune(collection, listing.uids, listing.version)
        return listing
