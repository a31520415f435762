"""A counter whose label values cannot be known beforehand."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector

# A series that is older than this at its first scrape is shown with its value.
NEW_SECONDS = 300


@dataclass(slots=True)
class _Series:
    made_at: float
    touched_at: float
    value: float = 0
    scraped: bool = False


class CounterFromZero(Collector):
    """Shows a new series as 0 once, because `increase` never counts a series' first sample."""

    def __init__(
        self, name: str, help_text: str, labels: Sequence[str], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._name, self._help_text, self._labels, self._clock = name, help_text, labels, clock
        self._series: dict[tuple[str, ...], _Series] = {}

    def add(self, labels: tuple[str, ...], amount: float = 1) -> None:
        now = self._clock()
        series = self._series.setdefault(labels, _Series(now, now))
        series.value, series.touched_at = series.value + amount, now

    def forget_untouched(self, seconds: float) -> None:
        since = self._clock() - seconds
        self._series = {labels: each for labels, each in self._series.items() if each.touched_at >= since}

    def collect(self) -> Iterator[CounterMetricFamily]:
        family = CounterMetricFamily(self._name, self._help_text, labels=self._labels)
        for labels, series in self._series.items():
            held_back = not series.scraped and self._clock() - series.made_at < NEW_SECONDS
            family.add_metric(labels, 0 if held_back else series.value)
            series.scraped = True
        yield family
