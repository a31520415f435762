"""Watches ResourceSlices. Not through kopf, which cannot wait for an API that may be served only later."""

import asyncio
import logging
from http import HTTPStatus
from typing import NoReturn

from llm_operator.controller.informer.cache import Cache
from llm_operator.kube.client import REQUEST_ERRORS, ApiError, Client
from llm_operator.kube.kinds import Reference
from llm_operator.kube.watch import RETRY_SECONDS, Listing, list_all, watch_from

log = logging.getLogger(__name__)

SLICES = Reference("ResourceSlice")
# How often to ask a cluster that does not serve them.
ABSENT_SECONDS = 30
# A page is parsed whole, and a slice of dynamic MIG has some 25 devices.
_SMALL_PAGES = {"limit": "20"}


class SliceWatch:
    def __init__(self, client: Client, cache: Cache) -> None:
        self._client, self._cache = client, cache
        self._is_forbidden = False

    async def list(self) -> Listing | None:
        """Retries until the API server answers. None if it does not serve them, or not to us."""
        while True:
            try:
                listing = await list_all(self._client, SLICES, _SMALL_PAGES, put=self._cache.put)
            except REQUEST_ERRORS as error:
                status = error.status if isinstance(error, ApiError) else None
                if status in (HTTPStatus.NOT_FOUND, HTTPStatus.FORBIDDEN):
                    if status == HTTPStatus.FORBIDDEN and not self._is_forbidden:
                        log.warning("GPUs that are offered through DRA are not seen: %s", error)
                    self._is_forbidden = status == HTTPStatus.FORBIDDEN
                    return None
                log.warning("%s cannot be listed: %r", SLICES.kind, error)
                await asyncio.sleep(RETRY_SECONDS)
            else:
                self._cache.prune(SLICES, listing.uids, listing.version)
                return listing

    async def follow(self) -> NoReturn:
        cache = self._cache
        while True:
            if (listing := await self.list()) is None:
                await asyncio.sleep(ABSENT_SECONDS)
                continue
            try:
                await watch_from(
                    self._client,
                    SLICES,
                    {},
                    listing,
                    put=cache.put,
                    remove=cache.remove,
                    through_outages=True,
                )
            except REQUEST_ERRORS as error:
                log.info("The watch of %ss ended, and will restart: %r", SLICES.kind, error)
                await asyncio.sleep(RETRY_SECONDS)
