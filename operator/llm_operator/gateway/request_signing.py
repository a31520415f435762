"""Signs requests, so that a pod can verify that they come from the gateway."""

import asyncio
import functools
import logging
from collections.abc import Callable

from llm_operator.api.callers import PROOF_HEADER
from llm_operator.api.proofs import SigningKey
from llm_operator.kube.client import REQUEST_ERRORS, Client
from llm_operator.kube.kinds import Reference

log = logging.getLogger(__name__)

# Shorter than the controller waits before it tells pods of a new key.
POLL_SECONDS = 1.0
CACHED_PROOFS = 1 << 14


class Signer:
    def __init__(self) -> None:
        self._public: str | None = None
        self._proof: Callable[[str], str] | None = None

    def use(self, key: SigningKey) -> None:
        if key.public != self._public:
            self._public, self._proof = key.public, functools.lru_cache(CACHED_PROOFS)(key.proof)

    def headers(self, pod_uid: str) -> dict[str, str]:
        return {PROOF_HEADER: self._proof(pod_uid)} if self._proof else {}

    async def follow(self, client: Client, secret: Reference, has_key: asyncio.Event) -> None:
        """The last key stays in use while the Secret or the API server is unavailable."""
        reported = None
        while True:
            try:
                key = SigningKey.from_secret(await client.get(secret))
                problem = None if key else "the controller has not written it yet"
            except REQUEST_ERRORS as error:
                key, problem = None, repr(error)
            if key:
                self.use(key)
                has_key.set()
            elif problem != reported:
                log.warning("The signing key in %s/%s cannot be read: %s", *secret[1:], problem)
            reported = problem
            await asyncio.sleep(POLL_SECONDS)
