"""The connection to a model of the Triton server in the same pod: its health, its metrics and its failures."""

from typing import Any

import aiohttp
from prometheus_client.parser import text_string_to_metric_families
from tritonclient.grpc.aio import InferenceServerClient
from tritonclient.utils import InferenceServerException

from llm_operator.api.frontend import Ports
from llm_operator.frontend.engines.failures import Failures
from llm_operator.frontend.engines.protocol import EngineStats
from llm_operator.frontend.shared_counters import SharedCounters
from llm_operator.runtimes.codec import Codec, Series
from llm_operator.runtimes.cpu.codec import EncoderCodec

LOOPBACK = "127.0.0.1"
PROBE_SECONDS = 2
CHANNEL_OPTIONS = [
    # Triton opens its port only after loading, and gRPC's own backoff grows to two minutes.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.enable_http_proxy", 0),
]
REQUEST_COUNTERS = ("nv_inference_request_success", "nv_inference_request_failure")


class TritonConnection:
    def __init__(self, ports: Ports, codec: Codec | EncoderCodec, counters: SharedCounters) -> None:
        self._model = codec
        self._counters, self._failures = counters.own, Failures(counters, self.readiness)
        self._client = InferenceServerClient(f"{LOOPBACK}:{ports.triton_grpc}", channel_args=CHANNEL_OPTIONS)
        self._metrics_url = f"http://{LOOPBACK}:{ports.triton_metrics}/metrics"
        # In flight. A stall cancels them.
        self._calls: set[Any] = set()
        self.stalled = False

    async def close(self) -> None:
        await self._client.close()

    async def readiness(self) -> bool | None:
        try:
            return bool(await self._client.is_model_ready(self._model.model, client_timeout=PROBE_SECONDS))
        except InferenceServerException:
            return None

    async def stats(self) -> EngineStats:
        codec, timeout = self._model, aiohttp.ClientTimeout(total=PROBE_SECONDS)
        try:
            async with aiohttp.request("GET", self._metrics_url, timeout=timeout) as response:
                text = await response.text()
        except TimeoutError:
            return EngineStats("unresponsive")
        except aiohttp.ClientError:
            return EngineStats("down")
        return EngineStats(
            "up",
            int(read_gauge(text, codec.active_gauge)),
            read_gauge(text, codec.iteration_gauge),
            self._kv_cache_usage(text),
            sum(read_gauge(text, Series(name, {"model": codec.model})) for name in REQUEST_COUNTERS),
        )

    def _kv_cache_usage(self, exposition: str) -> float:
        return read_gauge(exposition, self._model.kv_cache_gauge)

    def set_stalled(self, stalled: bool) -> None:
        self.stalled = stalled
        while stalled and self._calls:
            self._calls.pop().cancel()


def read_gauge(exposition: str, series: Series | None) -> float:
    if series is None:
        return 0
    name, labels = series
    lines = "\n".join(line for line in exposition.splitlines() if line.startswith(name))
    samples = (sample for family in text_string_to_metric_families(lines) for sample in family.samples)
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())
