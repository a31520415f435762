"""A replica's Prometheus metrics, summed over its workers."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from prometheus_client.metrics_core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from llm_operator.api.frontend import (
    FIRST_TOKEN_METRIC,
    IDLE_METRIC,
    IN_FLIGHT_METRIC,
    KV_CACHE_METRIC,
    PER_TOKEN_METRIC,
    REQUESTS_METRIC,
)
from llm_operator.frontend.shared_counters import Histogram, SharedCounters

FIRST_TOKEN_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120)
PER_TOKEN_BUCKETS = (0.0025, 0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.25, 0.5, 1, 2.5)
# Published from zero, as a rate misses the step by which a series appears.
USUAL_CODES = (200, 429, 500, 503)


def observe(histogram: Histogram, buckets: Sequence[float], seconds: float) -> None:
    histogram.counts[bisect_left(buckets, seconds)] += 1
    histogram.seconds += seconds


@dataclass(eq=False)
class Metrics(Collector):
    """The last three fields are set before each scrape."""

    counters: SharedCounters
    max_batch_size: int
    has_kv_cache: bool
    in_flight: int = 0
    kv_cache: float = 0
    idle_seconds: float = 0

    def collect(self) -> Iterator[Metric]:
        yield from self._gauges()
        yield from self._counters()
        workers = self.counters.workers
        first, later = [worker.first_token for worker in workers], [worker.per_token for worker in workers]
        yield _histogram(FIRST_TOKEN_METRIC, "From admission to the first token.", FIRST_TOKEN_BUCKETS, first)
        yield _histogram(
            PER_TOKEN_METRIC, "Each answer's mean time between tokens.", PER_TOKEN_BUCKETS, later
        )

    def _gauges(self) -> Iterator[Metric]:
        about = (
            "Live requests running and queued, each with its `n`, those of native Triton clients included."
        )
        yield GaugeMetricFamily(IN_FLIGHT_METRIC, about, self.in_flight)
        waiting = max(0, self.in_flight - self.max_batch_size)
        about = "Requests in flight beyond a full batch. A full KV cache can hold back more."
        yield GaugeMetricFamily("llm_requests_waiting", about, waiting)
        yield GaugeMetricFamily("llm_max_batch_size", "Most requests that run at once.", self.max_batch_size)
        about = "Since the last work of any client. 0 while there is some."
        yield GaugeMetricFamily(IDLE_METRIC, about, self.idle_seconds)
        if self.has_kv_cache:
            yield GaugeMetricFamily(KV_CACHE_METRIC, "The share of the KV cache in use.", self.kv_cache)

    def _counters(self) -> Iterator[Metric]:
        about = "Live requests on the OpenAI port that have ended."
        requests = CounterMetricFamily(REQUESTS_METRIC, about, labels=["code"])
        for code, counts in enumerate(zip(*(worker.codes for worker in self.counters.workers), strict=True)):
            if any(counts) or code in USUAL_CODES:
                requests.add_metric([str(code)], sum(counts))
        yield requests
        for kind, text in (("input", "prompts"), ("output", "answers")):
            about = f"Tokens in {text} on the OpenAI port, batch work and abandoned requests included."
            yield CounterMetricFamily(
                f"llm_{kind}_tokens_total", about, self.counters.total(f"{kind}_tokens")
            )
        for name, about in (
            ("draft_tokens", "Draft tokens that speculative decoding could have accepted."),
            (
                "accepted_draft_tokens",
                "Draft tokens that were accepted. Their share of all draft tokens is the acceptance rate.",
            ),
        ):
            yield CounterMetricFamily(f"llm_{name}_total", about, self.counters.total(name))


def _histogram(name: str, about: str, buckets: Sequence[float], each: Sequence[Histogram]) -> Metric:
    bounds = [*map(floatToGoString, buckets), "+Inf"]
    counts = accumulate(sum(histogram.counts[index] for histogram in each) for index in range(len(bounds)))
    return HistogramMetricFamily(
        name, about, [*zip(bounds, counts, strict=True)], sum(histogram.seconds for histogram in each)
    )
