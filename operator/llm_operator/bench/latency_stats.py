"""Computes TTFT, TPOT and throughput of one concurrency level from the chunks' arrival times."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from llm_operator.bench.results import Failures, Level, Spread
from llm_operator.openai_api.client import Chunk, RequestFailed
from llm_operator.openai_api.responses import Usage


@dataclass(slots=True)
class Sample:
    """One request. Times are seconds on one clock."""

    sent: float
    ended: float = 0
    first: float | None = None
    last: float = 0
    # Only chunks that hold text count, and move the two times above.
    chunks: int = 0
    characters: int = 0
    first_characters: int = 0
    usage: Usage | None = None
    failure: RequestFailed | None = None

    def add(self, chunk: Chunk, now: float) -> None:
        self.usage = chunk.usage or self.usage
        if size := len(chunk.text) + len(chunk.reasoning):
            if self.first is None:
                self.first, self.first_characters = now, size
            self.last, self.chunks, self.characters = now, self.chunks + 1, self.characters + size

    @property
    def tokens(self) -> int:
        return max(self.usage.completion_tokens, 0) if self.usage else self.chunks

    @property
    def ttft(self) -> float | None:
        return None if self.first is None else self.first - self.sent

    @property
    def tpot(self) -> float | None:
        """The time after the first chunk, over the tokens that came after it."""
        if self.first is None or self.chunks < 2 or self.tokens < 2:
            return None
        # No server says how many tokens a chunk holds. Its share of the text tells, if any holds several.
        by_text = round(self.tokens * self.first_characters / self.characters)
        in_first = max(1, min(by_text, self.tokens - (self.chunks - 1)))
        return (self.last - self.first) / (self.tokens - in_first)


def level_of(concurrency: int, samples: Sequence[Sample]) -> Level:
    answered = [sample for sample in samples if not sample.failure]
    seconds = max(sample.ended for sample in samples) - min(sample.sent for sample in samples)
    by_kind: dict[str, list[RequestFailed]] = {}
    for failure in filter(None, (sample.failure for sample in samples)):
        by_kind.setdefault(failure.kind, []).append(failure)
    return Level(
        concurrency=concurrency,
        requests=len(samples),
        errors=len(samples) - len(answered),
        failures=[Failures(kind=kind, count=len(own), example=str(own[0])) for kind, own in by_kind.items()],
        seconds=round(seconds, 3),
        tokens_per_second=round(sum(sample.tokens for sample in answered) / seconds, 3) if seconds else 0,
        input_tokens=_mean([max(sample.usage.prompt_tokens, 0) for sample in answered if sample.usage]),
        output_tokens=_mean([sample.tokens for sample in answered]),
        ttft_ms=_spread([sample.ttft for sample in answered]),
        tpot_ms=_spread([sample.tpot for sample in answered]),
    )


def _mean(values: Sequence[float]) -> float | None:
    return round(statistics.fmean(values), 3) if values else None


def _spread(seconds: Sequence[float | None]) -> Spread | None:
    times = [1000 * each for each in seconds if each is not None]
    if not times:
        return None
    # Interpolated between the two nearest values, as numpy does.
    cuts = statistics.quantiles(times, n=100, method="inclusive") if len(times) > 1 else times * 99
    p50, p95, p99 = (round(cuts[percent - 1], 3) for percent in (50, 95, 99))
    return Spread(mean=round(statistics.fmean(times), 3), p50=p50, p95=p95, p99=p99)
