"""The TLS server of the custom metrics API. It runs on every replica, and reloads certificates as they change."""

import asyncio
import json
import logging
import ssl
import tempfile
from datetime import UTC, datetime
from typing import NamedTuple

from aiohttp import web

from llm_operator.controller.custom_metrics import certificates, routes
from llm_operator.controller.helm_release import Release
from llm_operator.controller.informer.cache import Cache
from llm_operator.controller.scraping.samples import SampleStore
from llm_operator.kube.client import REQUEST_ERRORS, Client
from llm_operator.kube.kinds import Reference

log = logging.getLogger(__name__)

AUTHENTICATION = Reference("ConfigMap", "kube-system", "extension-apiserver-authentication")
FIRST_READ_SECONDS, REREAD_SECONDS = 2, 10


class TlsSettings(NamedTuple):
    certificate_with_key: bytes
    client_ca: str
    allowed_names: tuple[str, ...]


def _tls(tls_settings: TlsSettings) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.verify_mode = ssl.CERT_REQUIRED
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # the CA may be an intermediate one
    context.load_verify_locations(cadata=tls_settings.client_ca)
    # `ssl` reads a key only from a file, and this one is on no disk. Not every Python has `os.memfd_create`.
    with tempfile.NamedTemporaryFile(dir="/dev/shm", buffering=0) as file:
        file.write(tls_settings.certificate_with_key)
        context.load_cert_chain(file.name)
    return context


class Server:
    def __init__(self, cache: Cache, samples: SampleStore, address: str, port: int) -> None:
        self._cache, self._samples, self._address, self.port = cache, samples, address, port
        self._tls_settings: TlsSettings | None = None
        self._runner: web.AppRunner | None = None

    @property
    def is_listening(self) -> bool:
        return self._tls_settings is not None

    async def listen(self, tls_settings: TlsSettings) -> None:
        """A change also closes the connections that were made with the earlier certificates."""
        if tls_settings == self._tls_settings:
            return
        context = _tls(tls_settings)
        await self.close()
        application = routes.application(self._cache, self._samples, tls_settings.allowed_names)
        self._runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
        await self._runner.setup()
        await web.TCPSite(self._runner, self._address, self.port, ssl_context=context).start()
        self._tls_settings = tls_settings

    async def close(self) -> None:
        runner, self._runner, self._tls_settings = self._runner, None, None
        if runner:
            await runner.cleanup()

    async def run(self, client: Client, release: Release) -> None:
        try:
            while True:
                try:
                    if tls_settings := await _read_tls_settings(client, release):
                        await self.listen(tls_settings)
                except (*REQUEST_ERRORS, ValueError) as error:
                    log.warning("The metrics API cannot load its certificates: %r", error)
                await asyncio.sleep(REREAD_SECONDS if self.is_listening else FIRST_READ_SECONDS)
        finally:
            await self.close()


async def _read_tls_settings(client: Client, release: Release) -> TlsSettings | None:
    """None until the leader has made a certificate."""
    settings = (await client.get(AUTHENTICATION) or {}).get("data", {})
    if not (authority := settings.get("requestheader-client-ca-file")):
        raise ValueError("the API server runs without --requestheader-client-ca-file")
    names = tuple(json.loads(settings.get("requestheader-allowed-names") or "[]") or ())
    secret, now = await client.get(release.secret) or {}, datetime.now(UTC)
    usable = certificates.from_secret(secret.get("data", {}), now)
    return TlsSettings(certificates.to_serve(usable, now).with_key, authority, names) if usable else None
