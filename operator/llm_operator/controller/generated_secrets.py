"""Random values that the release's pods share. The chart cannot make them: every render must be the same."""

import asyncio
import base64
import logging
import secrets
from collections.abc import Mapping

from llm_operator.controller.release import Release
from llm_operator.kube.client import TROUBLES, Client

log = logging.getLogger(__name__)

# The keys of the Secret. Each pod mounts only those that it needs.
NAMES = ("valkey-password",)
RETRY_SECONDS, REREAD_SECONDS = 1, 10


def completed(data: Mapping[str, str]) -> dict[str, str]:
    """A value that is there stays, whether an earlier release or the user made it."""
    made = {name: base64.b64encode(secrets.token_hex(32).encode()).decode() for name in NAMES}
    return made | {name: value for name, value in data.items() if value}


async def ensure(client: Client, release: Release) -> dict[str, bytes]:
    """The values. Any replica may call this: of two that fill the Secret at once, one gets a conflict."""
    secret = await client.get(release.generated) or await release.create(client, release.generated)
    if (data := completed(secret.get("data", {}))) != secret.get("data"):
        await client.replace(secret | {"data": data})
    return {name: base64.b64decode(value) for name, value in data.items()}


async def keep(client: Client, release: Release) -> None:
    while True:
        try:
            await ensure(client, release)
        except TROUBLES as error:
            log.warning("%s cannot be written: %r", release.generated, error)
            await asyncio.sleep(RETRY_SECONDS)
        else:
            await asyncio.sleep(REREAD_SECONDS)
