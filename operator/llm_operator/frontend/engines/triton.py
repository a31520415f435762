"""The Triton server in the same pod."""

import asyncio
import contextlib
import time
import uuid
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from functools import partial
from typing import Any, Literal, NamedTuple

import aiohttp
import grpc
from prometheus_client.parser import text_string_to_metric_families
from tritonclient.grpc import InferInput, InferRequestedOutput
from tritonclient.grpc.aio import InferenceServerClient
from tritonclient.utils import InferenceServerException

from llm_operator.api.frontend import Ports
from llm_operator.frontend.admission import Stopwatch
from llm_operator.frontend.engines.beam_width import Widths
from llm_operator.frontend.engines.continuation import Limits, divide
from llm_operator.frontend.engines.tracked_request import TrackedCall
from llm_operator.frontend.output.detokenizer import Transcript
from llm_operator.frontend.shared_counters import Tallies
from llm_operator.frontend.usage.backlog import count_backlog
from llm_operator.frontend.usage.meter import Meter
from llm_operator.openai_api.errors import ApiError, invalid
from llm_operator.runtimes.codec import Codec, ExecutorCodec, Generation, Sampling, Series

LOOPBACK = "127.0.0.1"
PROBE_SECONDS = 2
# For how long a failed request waits to learn whether the engine works, and how often it looks.
VERDICT_SECONDS, VERDICT_POLL_SECONDS = 10, 0.05
CHANNEL_OPTIONS = [
    # Triton opens its port only after loading, and gRPC's own backoff grows to two minutes.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.enable_http_proxy", 0),
]
REQUEST_COUNTERS = ("nv_inference_request_success", "nv_inference_request_failure")
# Every vocabulary has a token 0.
PROBE = Generation("a", [0], max_tokens=1, end_ids=(), sampling=Sampling(temperature=0))


class Reading(NamedTuple):
    """Triton's metrics. It is down while it loads, and silent if it takes a connection but does not answer."""

    state: Literal["up", "down", "silent"]
    # Includes the requests of native clients.
    active: int = 0
    iterations: float = 0
    kv_cache: float = 0
    # That the model has counted, whoever sent them.
    requests: float = 0


class Triton:
    def __init__(
        self,
        ports: Ports,
        codec: Codec,
        tallies: Tallies,
        probe: Generation = PROBE,
        limits: Limits | None = None,
        widths: Widths | None = None,
    ) -> None:
        self._codec, self._probe = codec, probe
        self._tally, self._orders = tallies.own, tallies.orders
        self._limits, self._widths = limits, widths
        self._outputs = [InferRequestedOutput(name) for name in codec.outputs]
        self._client = InferenceServerClient(f"{LOOPBACK}:{ports.triton_grpc}", channel_args=CHANNEL_OPTIONS)
        self._metrics_url = f"http://{LOOPBACK}:{ports.triton_metrics}/metrics"
        self._streams: set[Any] = set()
        self._tracked: set[asyncio.Task[None]] = set()
        self.stalled = False

    async def close(self) -> None:
        for task in self._tracked:
            task.cancel()
        await self._client.close()

    async def readiness(self) -> bool | None:
        """Whether the model is ready, or None if Triton does not say."""
        try:
            return bool(await self._client.is_model_ready(self._codec.model, client_timeout=PROBE_SECONDS))
        except InferenceServerException:
            return None

    async def read(self) -> Reading:
        codec, timeout = self._codec, aiohttp.ClientTimeout(total=PROBE_SECONDS)
        try:
            async with aiohttp.request("GET", self._metrics_url, timeout=timeout) as response:
                text = await response.text()
        except TimeoutError:
            return Reading("silent")
        except aiohttp.ClientError:
            return Reading("down")
        return Reading(
            "up",
            int(read_gauge(text, codec.active_gauge)),
            read_gauge(text, codec.iteration_gauge),
            read_gauge(text, codec.kv_cache_gauge),
            sum(read_gauge(text, Series(name, {"model": codec.model})) for name in REQUEST_COUNTERS),
        )

    def set_stalled(self, stalled: bool) -> None:
        """A stall ends the requests in flight, and new ones are refused while it lasts."""
        self.stalled = stalled
        while stalled and self._streams:
            self._streams.pop().cancel()

    async def probe(self) -> str | None:
        """Generates one token. Returns the cause if that fails."""
        responses = self._call(self._probe)
        answered = False
        try:
            async for _, error in responses:
                if error:
                    return str(error.message())
                # It may hold no text: the one token can be the end token.
                answered = True
        except grpc.RpcError as error:
            return str(error.details())
        finally:
            responses.cancel()
        return None if answered else "the model sent no response"

    async def generate(
        self,
        generation: Generation,
        transcript: Transcript,
        stopwatch: Stopwatch,
        meter: Meter,
        *,
        streamed: bool = True,
    ) -> AsyncGenerator[str]:
        """Yields the text of each response, which may be empty. Closing the generator cancels the request."""
        self._check_schema(generation)
        answer = divide(generation, self._codec.decode, self._limits, streamed=streamed)
        decode, tally, first = answer.decode, self._tally, True
        number, responses, unread, whole = meter.sequence_began(), None, 0, False
        try:
            for request in answer.requests():
                with self._stream(request) as responses:
                    async for result, error in responses:
                        if error:
                            raise await self._explain(
                                error.message(), images=first and bool(generation.images)
                            )
                        before = transcript.tokens
                        text = transcript.add(decode(result))
                        tally.responses += 1
                        tally.output_tokens += transcript.tokens - before
                        if first:
                            first = False
                            meter.prompt_read(transcript.usage.prompt_tokens)
                            stopwatch.first_response(transcript.tokens)
                        try:
                            yield text
                        except GeneratorExit:
                            unread = await count_backlog(responses, decode)
                            raise
                        if transcript.stopped:
                            break
                if transcript.stopped:
                    break
            before, held = transcript.tokens, answer.held_back()
            text = transcript.add(held) if held.token_ids else ""
            tally.output_tokens += transcript.tokens - before
            whole = True
        except grpc.RpcError as error:
            raise await self._explain(error.details()) from None
        except asyncio.CancelledError:
            # gRPC raises this for a call that `set_stalled` cancelled, too.
            if (task := asyncio.current_task()) and task.cancelling():
                if first:
                    stopwatch.client_left()
                    began = meter.is_in_the_batch(number) and not _awaits_its_width(responses)
                    meter.prompt_read(transcript.usage.prompt_tokens if began else 0)
                raise
            raise _stall() from None
        finally:
            withheld = 0 if whole else max(unread, answer.withheld() - transcript.tokens)
            meter.sequence_ended(transcript.tokens, withheld)
        stopwatch.last_response(transcript.tokens)
        yield text + transcript.finish()

    def _check_schema(self, generation: Generation) -> None:
        if generation.json_schema and (cause := self._codec.check_schema(generation.json_schema)):
            raise ApiError(400, f"The backend cannot take the schema in response_format or tools: {cause}")

    @contextlib.contextmanager
    def _stream(self, generation: Generation) -> Iterator[Any]:
        if self.stalled:
            raise _stall()
        responses = self._call(generation)
        self._streams.add(responses)
        try:
            yield responses
        finally:
            self._streams.discard(responses)
            responses.cancel()

    def _call(self, generation: Generation) -> Any:
        encode = partial(self._codec.encode, generation)
        if self._widths is None:
            return self._send(encode)
        request_id = uuid.uuid4().hex
        turn = self._widths.turn(generation.sampling.beam_width)
        call = TrackedCall(turn, partial(self._send, encode, request_id), partial(self._stop, request_id))
        self._tracked.add(call.task)
        call.task.add_done_callback(self._tracked.discard)
        return call

    def _send(self, encode: Callable[[], list[InferInput]], request_id: str = "") -> Any:
        async def requests() -> AsyncIterator[dict[str, Any]]:
            model, outputs = self._codec.model, self._outputs
            yield {"model_name": model, "inputs": encode(), "outputs": outputs, "request_id": request_id}

        return self._client.stream_infer(requests())

    async def _stop(self, request_id: str) -> None:
        assert isinstance(self._codec, ExecutorCodec)
        with contextlib.suppress(grpc.RpcError):
            async for _ in self._send(self._codec.encode_stop, request_id):
                pass

    async def _explain(self, cause: str, *, images: bool = False) -> ApiError:
        """A schema is never the cause: a backend gets only those that it is known to take."""
        failed_at = time.monotonic()
        self._tally.failures += 1
        if not await self.readiness():
            return ApiError(503, "The model is not ready. Try again shortly.", code="model_not_ready")
        if images and await self._has_worked_since(failed_at):
            # Only the backend finds that an image is damaged, or too large for the context.
            return invalid(
                "messages", f"the model refused them. Check the images, or send smaller ones: {cause}"
            )
        if self._orders.failing:
            return ApiError(503, f"The engine has failed. Try again shortly: {cause}", code="engine_failed")
        return ApiError(500, f"The model failed to answer: {cause}")

    async def _has_worked_since(self, moment: float) -> bool:
        """The first worker tests the engine after every failure."""
        while not self._orders.failing and time.monotonic() - moment < VERDICT_SECONDS:
            if self._orders.worked_at > moment:
                return True
            await asyncio.sleep(VERDICT_POLL_SECONDS)
        return False


def _awaits_its_width(call: Any) -> bool:
    return isinstance(call, TrackedCall) and not call.sent


def _stall() -> ApiError:
    return ApiError(503, "The model has stopped answering. Try again shortly.", code="engine_stalled")


def read_gauge(exposition: str, series: Series | None) -> float:
    if series is None:
        return 0
    name, labels = series
    lines = "\n".join(line for line in exposition.splitlines() if line.startswith(name))
    samples = (sample for family in text_string_to_metric_families(lines) for sample in family.samples)
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())
