"""Decides who may call this pod, whether or not the network plugin enforces NetworkPolicies."""

import asyncio
import contextlib
import hmac
import ipaddress
import json
import logging
from collections.abc import Callable
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from llm_operator.api import proofs
from llm_operator.api.callers import CALLERS, FILES, GATEWAY_KEY, PROOF_HEADER, Callers, Protection
from llm_operator.frontend.error_log import log_refusal
from llm_operator.openai_api.errors import ApiError

log = logging.getLogger(__name__)

POLL_SECONDS = 0.25
# A peer's new pod may call before the controller and the kubelet have brought its address.
HOLD_SECONDS = 5.0
MOST_HELD = 128
# Port-forwarding. Not the rest of 127/8, as Istio's sidecar passes on every caller as 127.0.0.6.
LOCAL = ("127.0.0.1", "::1")


class Guard:
    def __init__(self, protection: Protection, openai_port: int) -> None:
        self._protection, self._openai_port = protection, openai_port
        self._texts = dict.fromkeys(FILES, "")
        self._proof = b""
        self._granted: set[tuple[str, int]] = set()
        self._ranges: list[ipaddress.IPv4Network | ipaddress.IPv6Network] = []
        self._held = 0
        self._changed = asyncio.Event()
        self.reload()

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            self.reload()

    def reload(self) -> None:
        texts = {annotation: self._read(annotation) for annotation in FILES}
        if texts == self._texts:
            return
        self._texts, self._proof = texts, b""
        try:
            callers = Callers.from_any_release(json.loads(texts[CALLERS] or "{}"))
            self._ranges = [ipaddress.ip_network(each, strict=False) for each in callers.ranges]
        except ValueError as error:
            log.error("The annotation %s is unreadable, so no peer is let in: %r", CALLERS, error)
            callers, self._ranges = Callers(), []
        self._granted = {
            (address, port) for grant in callers.grants for address in grant.addresses for port in grant.ports
        }
        self._changed.set()
        self._changed = asyncio.Event()

    def _read(self, annotation: str) -> str:
        try:
            return Path(self._protection.folder, FILES[annotation]).read_text(errors="replace")
        except OSError:
            # Out of file descriptors, or the kubelet has just replaced the folder. The next look will do.
            return self._texts[annotation]

    def knows(self, address: str, port: int) -> bool:
        if address in LOCAL or (address, port) in self._granted:
            return True
        return bool(address) and any(ipaddress.ip_address(address) in each for each in self._ranges)

    def _is_gateway(self, proof: str) -> bool:
        """The signature is checked once for each key."""
        if not (proof and proof.isascii()):
            return False
        if not hmac.compare_digest(proof.encode(), self._proof):
            if not proofs.is_valid(proof, self._protection.pod_uid, self._texts[GATEWAY_KEY]):
                return False
            self._proof = proof.encode()
        return True

    async def until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            await self._changed.wait()

    async def admits(self, address: str, port: int, proof: str = "") -> bool:
        def is_known() -> bool:
            return self._is_gateway(proof) or self.knows(address, port)

        if is_known():
            return True
        if self._held >= MOST_HELD:
            return False
        self._held += 1
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(HOLD_SECONDS):
                    await self.until(is_known)
                return True
            return False
        finally:
            self._held -= 1

    @web.middleware
    async def check(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Goes first, so that a refused request neither keeps a deployment awake nor counts against a canary."""
        address = request.remote or ""
        if await self.admits(address, self._openai_port, request.headers.get(PROOF_HEADER, "")):
            return await handler(request)
        message = (
            f"{address} is not a peer of this deployment. "
            "Call the gateway with a key, or name the caller in the deployment's spec.peers."
        )
        error = ApiError(403, message, code="not_a_peer")
        # Only those that were held, so that a stranger cannot flood the log.
        if self._held < MOST_HELD:
            log_refusal(request, error)
        response = web.Response(status=403, body=error.body(), content_type="application/json")
        response.force_close()
        return response
