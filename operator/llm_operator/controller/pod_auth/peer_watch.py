"""Watches the pods of the namespaces that `peers` name. The main cache holds only the operator's pods."""

import asyncio
import functools
import logging
from collections.abc import Mapping
from http import HTTPStatus

from llm_operator.controller.pod_auth.addresses import AddressIndex
from llm_operator.kube.client import REQUEST_ERRORS, ApiError, Client
from llm_operator.kube.kinds import EVERYWHERE, Reference
from llm_operator.kube.watch import RETRY_SECONDS, list_all, watch_from

log = logging.getLogger(__name__)

# Tenants choose the namespaces, so beyond this many, one watch of the whole cluster replaces them.
MOST_WATCHES = 64


class PeerPods:
    def __init__(self, client: Client, group: asyncio.TaskGroup, *, is_cluster_wide: bool) -> None:
        self._client, self._group, self._is_cluster_wide = client, group, is_cluster_wide
        self._watches: dict[str, asyncio.Task[None]] = {}
        self._indexes: dict[str, AddressIndex] = {}

    def follow(self, namespaces: set[str]) -> None:
        if len(namespaces) > MOST_WATCHES and self._is_cluster_wide:
            namespaces = {EVERYWHERE}
        for namespace in self._watches.keys() - namespaces:
            self._watches.pop(namespace).cancel()
            self._indexes.pop(namespace, None)
        for namespace in namespaces - self._watches.keys():
            self._watches[namespace] = self._group.create_task(self._watch(namespace))

    def find(self, namespace: str, labels: Mapping[str, str]) -> list[str] | None:
        """None until the namespace has been listed."""
        index = self._indexes.get(namespace) or self._indexes.get(EVERYWHERE)
        return index.find(namespace, labels) if index else None

    async def _watch(self, namespace: str) -> None:
        was_forbidden = False
        while True:
            try:
                await self._list_and_watch(namespace)
            except REQUEST_ERRORS as error:
                is_forbidden = isinstance(error, ApiError) and error.status == HTTPStatus.FORBIDDEN
                if is_forbidden:
                    self._indexes[namespace] = AddressIndex()
                if not (is_forbidden and was_forbidden):
                    advice = " Let the controller list and watch pods there." if is_forbidden else ""
                    log.warning("The peers in namespace %s cannot be found: %r.%s", namespace, error, advice)
                was_forbidden = is_forbidden
            await asyncio.sleep(RETRY_SECONDS * (5 if was_forbidden else 1))

    async def _list_and_watch(self, namespace: str) -> None:
        collection, index = Reference("Pod", namespace), AddressIndex()
        listing = await list_all(self._client, collection, {}, put=index.note)
        self._indexes[namespace] = index
        remove = functools.partial(index.note, is_deleted=True)
        await watch_from(self._client, collection, {}, listing, put=index.note, remove=remove)
