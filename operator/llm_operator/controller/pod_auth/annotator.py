"""The leader writes the allowed callers to the pods' annotations. Slow writes in one namespace delay no other."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from http import HTTPStatus

from llm_operator.api.schema import Object
from llm_operator.api.settings import Platform
from llm_operator.controller.informer.cache import Cache
from llm_operator.controller.pod_auth import allowed_callers
from llm_operator.controller.pod_auth.peer_watch import PeerPods
from llm_operator.kube.client import REQUEST_ERRORS, ApiError, Client
from llm_operator.kube.kinds import Reference

log = logging.getLogger(__name__)

INTERVAL_SECONDS = 0.5
RETRY_SECONDS = 2.0


async def publish(
    client: Client, cache: Cache, platform: Callable[[], Platform], *, is_cluster_wide: bool
) -> None:
    writing: dict[str, asyncio.Task[None]] = {}
    async with asyncio.TaskGroup() as group:
        peers = PeerPods(client, group, is_cluster_wide=is_cluster_wide)
        while True:
            writing = {namespace: task for namespace, task in writing.items() if not task.done()}
            named: set[str] = set()
            for namespace, objects in list(cache.namespaces().items()):
                named |= allowed_callers.peer_namespaces(namespace, objects, platform())
                if namespace not in writing and namespace not in cache.closed:
                    if due := list(allowed_callers.changes(namespace, objects, platform(), peers.find)):
                        writing[namespace] = group.create_task(_write(client, cache, due))
                    await asyncio.sleep(0)
            peers.follow(named)
            await asyncio.sleep(INTERVAL_SECONDS)


async def _write(client: Client, cache: Cache, due: Sequence[tuple[Object, dict[str, str]]]) -> None:
    has_failed = False
    for pod, annotations in due:
        reference = Reference.to(pod)
        # With the uid, the patch fails on a newer pod of the same name.
        metadata = {"uid": pod["metadata"]["uid"], "annotations": annotations}
        try:
            cache.put(await client.patch(reference, {"metadata": metadata}))
        except REQUEST_ERRORS as error:
            has_failed = True
            if not (isinstance(error, ApiError) and error.status == HTTPStatus.NOT_FOUND):
                log.warning(
                    "Pod %s/%s cannot be annotated with its allowed callers: %r", *reference[1:], error
                )
    if has_failed:
        await asyncio.sleep(RETRY_SECONDS)
