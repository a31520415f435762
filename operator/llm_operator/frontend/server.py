"""Opens the two ports, and closes them in an order that loses no request.

Every worker answers on the OpenAI port. The first also has the admin port, and tells the others what to do.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from aiohttp import web

from llm_operator.api.frontend import FrontendConfig
from llm_operator.frontend.admin import admin_application
from llm_operator.frontend.admission import Traffic
from llm_operator.frontend.caller_auth import Guard
from llm_operator.frontend.engines.beam_width import Widths
from llm_operator.frontend.engines.continuation import Limits
from llm_operator.frontend.engines.triton import PROBE, Triton
from llm_operator.frontend.health.monitor import Health
from llm_operator.frontend.prompting.generation import Prompts
from llm_operator.frontend.prompting.tokenizer import load_vocabulary
from llm_operator.frontend.routes import Routes
from llm_operator.frontend.shared_counters import Phase
from llm_operator.frontend.triton_proxy import NativeRelay
from llm_operator.portable.report import Failure
from llm_operator.portable.store import verify_entry
from llm_operator.runtimes.codec import Codec, ExecutorCodec, Generation
from llm_operator.runtimes.protocol import TOKENIZER_FOLDER

log = logging.getLogger(__name__)
# aiohttp quotes a malformed request in its log, and that may hold a prompt or a key.
_SILENT = logging.getLogger(f"{__name__}.aiohttp")
_SILENT.disabled = True

# A stream that began before the drain promised keep-alive, so its client may send one more request.
LINGER_SECONDS = 1.0
POLL_SECONDS = 0.1
BACKLOG = 1024


class Frontend:
    """Made before the workers fork, so it opens no connection and starts no thread until one of them runs it."""

    def __init__(self, config: FrontendConfig, codec: Codec) -> None:
        self._config, self._codec = config, codec
        entry = Path(config.engine_entry)
        # The launcher checks the rest. A damaged tokenizer would stay in memory after its repair.
        manifest = verify_entry(entry, under=TOKENIZER_FOLDER)
        self._vocabulary = load_vocabulary(entry / manifest.folder / TOKENIZER_FOLDER)
        self._prompts = Prompts(config, self._vocabulary, codec.capabilities.unsupported)
        self._guard = Guard(config.protection, config.ports.openai) if config.protection else None
        has_kv_cache = codec.kv_cache_gauge is not None
        self._traffic = Traffic(
            config.max_batch_size, config.max_queue, has_kv_cache=has_kv_cache, workers=config.workers
        )
        is_executor, share = isinstance(codec, ExecutorCodec), config.kv_cache_share
        self._limits = Limits(share, config.max_prompt_tokens) if is_executor and share is not None else None
        self._widths = Widths(config.max_beam_width) if is_executor and config.max_beam_width > 1 else None

    async def lead(self, stopping: asyncio.Event) -> None:
        """Returns once `stopping` is set and the replica has drained."""
        config, traffic, tallies = self._config, self._traffic, self._traffic.tallies
        async with contextlib.AsyncExitStack() as stack:
            triton = self._connect(stack)
            health = Health(triton, tallies, config.stall_seconds)
            # The admin port closes last: that is the launcher's sign to stop Triton.
            await self._listen(
                stack, admin_application(triton, health, traffic, self._guard), config.ports.admin
            )
            await self._relay(stack)
            site = await self._answer(stack, triton)
            log.info("Listening on port %d. Workers: %d", config.ports.openai, config.workers)

            # In a group, so that a fault in the watch ends the frontend and does not freeze its verdict.
            async with asyncio.TaskGroup() as tasks:
                watch = tasks.create_task(health.watch())
                await stopping.wait()
                log.info("Draining")
                tallies.orders.phase = Phase.DRAINING
                await asyncio.sleep(config.drain_delay_seconds)
                tallies.orders.phase = Phase.CLOSED
                await site.stop()
                await _drain(health, traffic)
                watch.cancel()

    async def follow(self, worker: int, is_led: Callable[[], bool]) -> None:
        tallies = self._traffic.tallies
        tallies.become(worker)
        async with contextlib.AsyncExitStack() as stack:
            triton = self._connect(stack)
            site, accepting = await self._answer(stack, triton), True
            while is_led():
                tallies.own.seen_at = time.monotonic()
                triton.set_stalled(tallies.orders.stalled)
                if accepting and tallies.orders.phase == Phase.CLOSED:
                    accepting = False
                    await site.stop()
                await asyncio.sleep(POLL_SECONDS)
            # With the first worker went the probes and the admin port, so there is nothing to wait for.
            stack.pop_all()

    def _connect(self, stack: contextlib.AsyncExitStack) -> Triton:
        tallies = self._traffic.tallies
        triton = Triton(self._config.ports, self._codec, tallies, self._probe(), self._limits, self._widths)
        stack.push_async_callback(triton.close)
        return triton

    def _probe(self) -> Generation:
        seq2seq = self._vocabulary.seq2seq
        probe = replace(PROBE, decoder_ids=seq2seq.start_ids if seq2seq else ())
        if self._widths is None:
            return probe
        # Native clients take no turns, and are told to keep to the default width.
        sampling = replace(probe.sampling, beam_width=self._config.defaults.beam_width or 1)
        return replace(probe, sampling=sampling, end_ids=self._vocabulary.end_ids)

    async def _answer(self, stack: contextlib.AsyncExitStack, triton: Triton) -> web.TCPSite:
        config = self._config
        routes = Routes(config, self._vocabulary, self._prompts, triton, self._traffic)
        app = routes.application()
        if self._guard:
            app.middlewares.insert(0, self._guard.check)
            stack.callback(asyncio.create_task(self._guard.follow()).cancel)
        return await self._listen(stack, app, config.ports.openai, shared=config.workers > 1)

    async def _relay(self, stack: contextlib.AsyncExitStack) -> None:
        ports, protection = self._config.ports, self._config.protection
        if self._guard and protection:
            relay = NativeRelay(self._guard)
            stack.push_async_callback(relay.close)
            for port in (ports.triton_http, ports.triton_grpc, ports.triton_metrics):
                with claiming(port):
                    await relay.listen(protection.pod_address, port)

    async def _listen(
        self, stack: contextlib.AsyncExitStack, app: web.Application, port: int, *, shared: bool = False
    ) -> web.TCPSite:
        runner = web.AppRunner(app, access_log=None, logger=_SILENT, handler_cancellation=True)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        site = web.TCPSite(runner, self._config.ports.address, port, backlog=BACKLOG, reuse_port=shared)
        with claiming(port):
            await site.start()
        return site


@contextlib.contextmanager
def claiming(port: int) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"The frontend cannot listen on port {port}: {error.strerror}"
        raise Failure("PortUnavailable", message, retry=True) from error


async def _drain(health: Health, traffic: Traffic) -> None:
    # The other workers stop accepting at their next look.
    await asyncio.sleep(2 * POLL_SECONDS if traffic.tallies.rows[1:] else 0)
    while not health.stalled:
        reading = await health.reading()
        if reading.state != "silent" and not reading.active and traffic.quiet_seconds() >= LINGER_SECONDS:
            return
        await asyncio.sleep(POLL_SECONDS)
    # The launcher must see the stall, or it would wait for a hung server to end by itself.
    await asyncio.sleep(LINGER_SECONDS)
