"""List, then watch from the list's version. The caller decides what an error means, and when to list again."""

import asyncio
from collections.abc import Callable, Mapping
from http import HTTPStatus
from typing import NamedTuple, NoReturn

import aiohttp

from llm_operator.api.schema import Object
from llm_operator.kube.client import ApiError, Client
from llm_operator.kube.kinds import Reference

RETRY_SECONDS = 2.0


class Listing(NamedTuple):
    # A cached object that is not among these was deleted while no watch ran.
    uids: set[str]
    version: int


async def list_all(
    client: Client, collection: Reference, selectors: Mapping[str, str], *, put: Callable[[Object], None]
) -> Listing:
    """Hands each object to `put` as its page arrives, so that a long list is never in memory whole."""
    uids, version = set(), 0
    async for version, items in client.pages(collection, selectors):  # noqa: B007
        for item in items:
            uids.add(item["metadata"]["uid"])
            put(item)
    return Listing(uids, version)


async def watch_from(
    client: Client,
    collection: Reference,
    selectors: Mapping[str, str],
    listing: Listing,
    *,
    put: Callable[[Object], object],
    remove: Callable[[Object], object],
    through_outages: bool = False,
) -> NoReturn:
    """Resumes each watch that the server ends. Raises one of REQUEST_ERRORS when it cannot.

    `through_outages` also resumes after a lost connection or a 429, where a new list would add to an overload.
    """
    version = str(listing.version)
    while True:
        try:
            async for change, item in client.changes(collection, selectors, version):
                version = item["metadata"]["resourceVersion"]
                if change == "DELETED":
                    remove(item)
                elif change != "BOOKMARK":
                    put(item)
        except (ApiError, aiohttp.ClientError, OSError) as error:
            is_outage = not isinstance(error, ApiError) or error.status == HTTPStatus.TOO_MANY_REQUESTS
            if not (through_outages and is_outage):
                raise
            await asyncio.sleep(RETRY_SECONDS)
