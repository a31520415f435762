"""What the replica is doing now: the one state that the API, the metrics and the drain share."""

import contextlib
import itertools
import math
import time
from collections.abc import Iterator
from ctypes import c_double
from typing import NamedTuple

from prometheus_client import CollectorRegistry

from llm_operator.frontend.metrics import FIRST_TOKEN_BUCKETS, PER_TOKEN_BUCKETS, Metrics, observe
from llm_operator.frontend.shared_counters import Row, Tallies, shared
from llm_operator.frontend.usage.meter import Meter
from llm_operator.frontend.usage.recent_requests import BEGUN, Receipts
from llm_operator.openai_api.errors import ApiError

# A client that leaves sooner has changed its mind, and says nothing about the replica.
IMPATIENCE_SECONDS = 1.0
LIVE_SHARE = 0.25
# Of the bodies with images that are held at once. Each byte is in memory about five times.
IMAGE_BODIES_MIB = 96


def room_for_batch_work(max_batch_size: int) -> int:
    """Batch work starts only while fewer requests run. The other places are kept for live requests."""
    return max(1, max_batch_size - math.ceil(max_batch_size * LIVE_SHARE))


class Stopwatch:
    """Times one request from its admission. It reads the clock three times, however long the answer."""

    def __init__(self, row: Row) -> None:
        self._row = row
        self._since = time.monotonic()
        self._first_tokens = 0

    def first_response(self, tokens: int) -> None:
        now = time.monotonic()
        observe(self._row.first_token, FIRST_TOKEN_BUCKETS, now - self._since)
        self._since, self._first_tokens = now, tokens

    def client_left(self) -> None:
        """Before any token. Left out, a replica too slow for its clients would show no time at all."""
        if (waited := time.monotonic() - self._since) >= IMPATIENCE_SECONDS:
            observe(self._row.first_token, FIRST_TOKEN_BUCKETS, waited)

    def last_response(self, tokens: int) -> None:
        if later := tokens - self._first_tokens:
            observe(self._row.per_token, PER_TOKEN_BUCKETS, (time.monotonic() - self._since) / later)


class Admitted(NamedTuple):
    # One for each choice.
    stopwatches: list[Stopwatch]
    # How many of the choices may run at once.
    places: int


class Traffic:
    """Made before the workers fork. Those that admit at one instant can each pass a limit by one request."""

    def __init__(self, max_batch_size: int, max_queue: int, *, has_kv_cache: bool, workers: int = 1) -> None:
        self._max_batch_size, self._capacity = max_batch_size, max_batch_size + max_queue
        self._batch_room = room_for_batch_work(max_batch_size)
        self._batch_ended_at = shared(c_double * self._batch_room * workers)
        self._places = itertools.cycle(range(self._batch_room))
        # Canaries are judged by live requests alone.
        self._untimed = Stopwatch(Row())
        self.tallies = Tallies(workers)
        self.receipts = Receipts(workers)
        self.metrics = Metrics(self.tallies, max_batch_size, has_kv_cache)
        self.registry = CollectorRegistry()
        self.registry.register(self.metrics)

    @contextlib.contextmanager
    def exchange(self, *, is_work: bool) -> Iterator[None]:
        """Spans any HTTP request, from before its body is read."""
        own = self.tallies.own
        own.exchanges += 1
        own.posts += is_work
        try:
            yield
        finally:
            # The time first, or another worker could see neither a request nor its end.
            own.exchanged_at = time.monotonic()
            own.exchanges -= 1
            if is_work:
                own.posted_at = own.exchanged_at
                own.posts -= 1

    @contextlib.contextmanager
    def metering(self, request_id: str) -> Iterator[Meter]:
        meter, worker = Meter(self.tallies, self._max_batch_size), self.tallies.worker
        self.receipts.write(worker, request_id, BEGUN)
        try:
            yield meter
        finally:
            self.receipts.write(worker, request_id, meter.usage)

    @contextlib.contextmanager
    def admission(self, choices: int = 1) -> Iterator[Admitted]:
        """Holds a place in the batch or its queue for each choice of a live request.

        One free place lets any request in, or small ones would keep a large one out for ever.
        """
        if self.tallies.total("live") >= self._capacity:
            message = f"This replica already holds its limit of {self._capacity} requests. Try again shortly."
            raise ApiError(429, message, code="queue_full")
        own = self.tallies.own
        own.live += choices
        try:
            yield Admitted([Stopwatch(own) for _ in range(choices)], min(choices, self._capacity))
        finally:
            own.live -= choices

    @contextlib.contextmanager
    def batch_admission(self, choices: int = 1) -> Iterator[Admitted]:
        """Holds places that live traffic leaves. If they are too few, the choices take turns in them."""
        tallies = self.tallies
        places = min(choices, self._batch_room - tallies.total("live") - tallies.total("batch"))
        if places < 1:
            raise ApiError(
                429, "This replica has no room for batch work now. Try again shortly.", code="no_spare_room"
            )
        tallies.own.batch += places
        try:
            yield Admitted([self._untimed] * choices, places)
        finally:
            for place in itertools.islice(self._places, places):
                self._batch_ended_at[tallies.worker][place] = time.monotonic()
            tallies.own.batch -= places

    @contextlib.contextmanager
    def holding_images(self, body_bytes: int, *, batch: bool) -> Iterator[None]:
        budget = (IMAGE_BODIES_MIB << 20) * (1 - LIVE_SHARE if batch else 1)
        if body_bytes and self.tallies.total("image_bytes") + body_bytes > budget:
            raise ApiError(
                429, "This replica holds all the images it can. Try again shortly.", code="queue_full"
            )
        self.tallies.own.image_bytes += body_bytes
        try:
            yield
        finally:
            self.tallies.own.image_bytes -= body_bytes

    def live_in_flight(self, active: int, counted_since: float) -> int:
        """The backend's count, taken after that time, includes the frontend's requests and native clients'."""
        ended = sum(at > counted_since for times in self._batch_ended_at for at in times)
        batch = self.tallies.total("batch") + ended
        return max(self.tallies.total("live"), active - min(batch, self._batch_room))

    def quiet_seconds(self) -> float:
        return (
            0 if self.tallies.total("exchanges") else time.monotonic() - self.tallies.latest("exchanged_at")
        )

    def workless_seconds(self) -> float:
        return 0 if self.tallies.total("posts") else time.monotonic() - self.tallies.latest("posted_at")
