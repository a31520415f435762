"""The gateway's two dealings with the API server: it watches, and it wakes deployments."""

import asyncio
import logging
from collections.abc import Sequence
from datetime import UTC, datetime

from llm_operator.api import labels
from llm_operator.gateway.balancing.pool import Pool
from llm_operator.gateway.discovery.deployments import POD_SELECTOR
from llm_operator.gateway.discovery.directory import Directory
from llm_operator.kube.client import TROUBLES, Client, is_shut_out
from llm_operator.kube.kinds import EVERYWHERE, Reference

log = logging.getLogger(__name__)

SELECTORS = {"LLMAccessKey": {}, "LLMDeployment": {}, "Pod": {"labelSelector": POD_SELECTOR}}
RETRY_SECONDS = 2.0
WAKE_SECONDS = 10


async def follow(
    client: Client, directory: Directory, listed: asyncio.Event, namespaces: Sequence[str]
) -> None:
    unlisted = {Reference(kind, namespace) for kind in SELECTORS for namespace in namespaces or [EVERYWHERE]}

    def note_listed(collection: Reference) -> None:
        unlisted.discard(collection)
        if not unlisted:
            listed.set()

    async def follow_one(collection: Reference) -> None:
        (kind, namespace, _), was_shut_out = collection, False
        while True:
            try:
                version, was_shut_out = await _list(client, directory, collection), False
                note_listed(collection)
                await _watch(client, directory, collection, version)
            except TROUBLES as error:
                if not is_shut_out(collection, error):
                    log.warning("%s cannot be watched, so the last state stays in use: %r", kind, error)
                elif not was_shut_out:
                    # A key's revocation would go unseen.
                    log.warning("Namespace %s is not served: %s", namespace, error)
                    was_shut_out = True
                    directory.keep_only(kind, set(), namespace)
                    note_listed(collection)
                await asyncio.sleep(RETRY_SECONDS)

    async with asyncio.TaskGroup() as group:
        for collection in unlisted:
            group.create_task(follow_one(collection))


async def _list(client: Client, directory: Directory, collection: Reference) -> str:
    uids, version = set(), 0
    async for version, items in client.pages(collection, SELECTORS[collection.kind]):  # noqa: B007
        for item in items:
            uids.add(item["metadata"]["uid"])
            directory.put(item)
    directory.keep_only(collection.kind, uids, collection.namespace)
    return str(version)


async def _watch(client: Client, directory: Directory, collection: Reference, version: str) -> None:
    kind = collection.kind
    while True:
        async for change, item in client.changes(collection, SELECTORS[kind], version):
            version = item["metadata"]["resourceVersion"]
            if change == "DELETED":
                directory.remove(kind, item["metadata"]["uid"])
            elif change != "BOOKMARK":
                directory.put(item)


class Waker:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._calling: dict[Pool, asyncio.Task[None]] = {}

    def wake(self, pool: Pool) -> None:
        """Called for a request that is about to wait. Should the pool be or become empty, it is woken."""
        if pool.deployment and pool.deployment.sleeps and pool not in self._calling:
            self._calling[pool] = asyncio.create_task(self._call(pool))

    async def _call(self, pool: Pool) -> None:
        try:
            while True:
                woken = pool.is_empty and await self._annotate(pool)
                for _ in range(WAKE_SECONDS if woken else 1):
                    await asyncio.sleep(1)
                    if not pool.turns.waiting:
                        return
        finally:
            del self._calling[pool]

    async def _annotate(self, pool: Pool) -> bool:
        changes = {"metadata": {"annotations": {labels.WAKE: datetime.now(UTC).isoformat()}}}
        try:
            await self._client.patch(Reference("LLMDeployment", pool.namespace, pool.name), changes)
        except TROUBLES as error:
            log.warning("%s/%s cannot be woken: %r", pool.namespace, pool.name, error)
            return False
        return True
