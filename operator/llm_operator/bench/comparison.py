"""Compares a run with its plan's estimate, or with another run."""

from collections.abc import Iterator
from typing import NamedTuple

from llm_operator.api.schema import Object
from llm_operator.bench.results import FORMAT_VERSION, Level, Run, Spread

# Lengths that differ by more are different loads.
TOLERANCE = 0.1
PERCENTILES = ("p50", "p95", "p99")
FIRST_TOKEN, PER_TOKEN, THROUGHPUT = "First token, ms", "Per token, ms", "Tokens/s"


class Check(NamedTuple):
    figure: str
    concurrency: int
    estimated: float
    measured: float | None


def checks(run: Run) -> list[Check]:
    """Each estimated mean, with what was measured at the concurrency for which it holds."""
    if not (estimate := run.estimate):
        return []
    alone, loaded = run.at(1), run.at(estimate.concurrency)
    clients = estimate.concurrency
    found = [Check(FIRST_TOKEN, 1, estimate.ttft_ms, _mean(alone, "ttft_ms"))]
    if clients > 1 and estimate.loaded_ttft_ms:
        found += [Check(FIRST_TOKEN, clients, estimate.loaded_ttft_ms, _mean(loaded, "ttft_ms"))]
    return [
        *found,
        Check(PER_TOKEN, clients, estimate.tpot_ms, _mean(loaded, "tpot_ms")),
        Check(THROUGHPUT, clients, estimate.tokens_per_second, loaded.tokens_per_second if loaded else None),
    ]


def _mean(level: Level | None, field: str) -> float | None:
    return percentile(getattr(level, field), "mean") if level else None


def caveats(run: Run) -> Iterator[str]:
    subject, estimate = run.subject, run.subject.estimate
    if estimate and not run.estimate:
        lengths = f"--input-tokens {estimate.input_tokens} --output-tokens {estimate.output_tokens}"
        yield f"The plan's estimate is not shown, as it holds for {lengths}."
    if run.estimate and (subject.replicas or 0) > 1:
        yield f"The estimate is for one replica, and {subject.replicas} shared this load."
    prompts, answers = _lengths(run)
    if answers is not None and prompts is None:
        yield "The server sent no usage, so each chunk counts as one token and each word of a prompt too."
    if prompts is not None and _differ(prompts, run.load.input_tokens):
        yield f"Prompts had {prompts:,.0f} tokens on average, not {run.load.input_tokens:,}."
    if answers is not None and _differ(answers, run.load.output_tokens):
        cause = "" if run.ignore_eos else " The server does not take ignore_eos, so the model may stop early."
        yield f"Answers had {answers:,.0f} tokens on average, not {run.load.output_tokens:,}.{cause}"


def differences(first: Run, second: Run) -> Iterator[str]:
    """What makes a comparison unfair."""
    for what, asked, had in zip(
        ("prompts", "answers"),
        (
            (first.load.input_tokens, second.load.input_tokens),
            (first.load.output_tokens, second.load.output_tokens),
        ),
        zip(_lengths(first), _lengths(second), strict=True),
        strict=True,
    ):
        if asked[0] != asked[1]:
            yield f"The loads differ: {what} of {asked[0]:,} tokens against {asked[1]:,}."
        elif had[0] is not None and had[1] is not None and _differ(had[0], had[1]):
            yield f"The loads differ: {what} had {had[0]:,.0f} tokens on average against {had[1]:,.0f}."
    own = [{level.concurrency for level in run.levels} for run in (first, second)]
    if unmatched := sorted(own[0] ^ own[1]):
        yield f"The loads differ: only one run has concurrency {', '.join(map(str, unmatched))}."
    if any(a.requests != b.requests for a, b in shared_levels(first, second)):
        yield "The runs sent different numbers of requests, which moves P95 and P99."
    if (_lengths(first)[0] is None) != (_lengths(second)[0] is None):
        yield "Only one server counted tokens. The other's chunks were counted instead."
    one, other = first.subject, second.subject
    if one.replicas and other.replicas and one.replicas != other.replicas:
        yield f"The replicas differ: {one.replicas} against {other.replicas}."
    if (one.url is None) != (other.url is None):
        yield "Only one run went through kubectl's port-forward, which adds delay."
    if errors := sum(level.errors for run in (first, second) for level in run.levels):
        yield f"{errors:,} of the requests failed, and the times leave those out."


def shared_levels(first: Run, second: Run) -> list[tuple[Level, Level]]:
    return [(level, other) for level in first.levels if (other := second.at(level.concurrency))]


def ratio(first: float | None, second: float | None) -> float | None:
    return round(second / first, 3) if first and second is not None else None


def percentile(spread: Spread | None, name: str) -> float | None:
    return getattr(spread, name) if spread else None


def comparison(first: Run, second: Run) -> Object:
    """Each figure of the second run, divided by the first's."""

    def ratios(one: Spread | None, other: Spread | None) -> Object:
        return {
            name: ratio(percentile(one, name), percentile(other, name)) for name in ("mean", *PERCENTILES)
        }

    levels = [
        {
            "concurrency": one.concurrency,
            "tokensPerSecond": ratio(one.tokens_per_second, other.tokens_per_second),
            "ttftMs": ratios(one.ttft_ms, other.ttft_ms),
            "tpotMs": ratios(one.tpot_ms, other.tpot_ms),
        }
        for one, other in shared_levels(first, second)
    ]
    return {"formatVersion": FORMAT_VERSION, "ratios": levels, "warnings": [*differences(first, second)]}


def _lengths(run: Run) -> tuple[float | None, float | None]:
    """The mean tokens of a prompt and of an answer."""

    def mean(name: str) -> float | None:
        known = [(getattr(level, name), level.requests - level.errors) for level in run.levels]
        answered = sum(count for value, count in known if value is not None)
        return sum((value or 0) * count for value, count in known) / answered if answered > 0 else None

    return mean("input_tokens"), mean("output_tokens")


def _differ(one: float, other: float) -> bool:
    return abs(one - other) > TOLERANCE * max(one, other)
