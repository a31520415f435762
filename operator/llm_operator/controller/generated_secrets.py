"""Generates the release's passwords, keys and certificates. The chart cannot: it must render the same each time."""

import asyncio
import base64
import logging
import secrets
from collections.abc import Callable

from llm_operator.controller.helm_release import Release
from llm_operator.kube.client import REQUEST_ERRORS, Client
from llm_operator.kube.kinds import Reference

log = logging.getLogger(__name__)

Data = dict[str, str]  # in base64

# The passwords in RELEASE-generated. Each pod mounts only those that it needs.
NAMES = ("valkey-password",)
RETRY_SECONDS, REREAD_SECONDS = 1, 10


def completed(data: Data) -> Data:
    """Adds the missing passwords. Existing values stay, whether the operator or the user set them."""
    made = {name: base64.b64encode(secrets.token_hex(32).encode()).decode() for name in NAMES}
    return made | {name: value for name, value in data.items() if value}


async def fill(
    client: Client, release: Release, reference: Reference, complete: Callable[[Data], Data]
) -> tuple[Data, bool]:
    """The Secret's data, and whether this call changed it. Of two replicas that try at once, one gets a conflict."""
    secret = await client.get(reference) or await release.create(client, reference)
    found = secret.get("data", {})
    if (data := complete(found)) != found:
        await client.replace(secret | {"data": data})
    return data, data != found


async def keep(client: Client, release: Release) -> None:
    while True:
        try:
            await fill(client, release, release.generated, completed)
        except REQUEST_ERRORS as error:
            log.warning("%s cannot be written: %r", release.generated, error)
            await asyncio.sleep(RETRY_SECONDS)
        else:
            await asyncio.sleep(REREAD_SECONDS)
