"""Keeps the gateway's signing key in a Secret. Every replica does, so that none waits for leader election."""

import asyncio
import logging
from collections.abc import Callable

from llm_operator.api.proofs import SigningKey
from llm_operator.controller.generated_secrets import Data, fill
from llm_operator.controller.helm_release import Release
from llm_operator.kube.client import REQUEST_ERRORS, Client

log = logging.getLogger(__name__)

# The gateway polls more often, so it has a new key before the pods drop the old one.
POLL_SECONDS = 2.0


def _with_a_key(data: Data) -> Data:
    return data if SigningKey.from_secret({"data": data}) else SigningKey().to_data()


class SigningKeySync:
    def __init__(self, client: Client, release: Release, on_change: Callable[[str], None]) -> None:
        self._client, self._release, self._on_change = client, release, on_change
        self._public: str | None = None

    async def sync(self) -> None:
        reference = self._release.signing_key
        try:
            data, is_new = await fill(self._client, self._release, reference, _with_a_key)
        except REQUEST_ERRORS as error:
            log.warning("%s cannot be read or written: %r", reference, error)
            return
        if is_new:
            log.info("%s has a new key.", reference)
            if self._public:
                return
        key = SigningKey.from_secret({"data": data})
        assert key
        if key.public != self._public:
            self._public = key.public
            self._on_change(key.public)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            await self.sync()
