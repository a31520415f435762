"""Formats benchmark runs and comparisons as tables."""

from collections.abc import Iterable, Mapping, Sequence

import click

from llm_operator.bench import comparison
from llm_operator.bench.comparison import PERCENTILES, percentile
from llm_operator.bench.results import Level, Run
from llm_operator.cli.common.tables import table
from llm_operator.cli.common.terminal import one_line

_TIMES = ["First ms P50", "P95", "P99", "Per token ms P50", "P95", "P99"]


def render(run: Run) -> str:
    rows = [[str(level.concurrency), *_cells(level)] for level in run.levels]
    parts = [_heading(run), _aligned([["At once", "Requests", "Errors", "Tokens/s", *_TIMES], *rows])]
    if checks := comparison.checks(run):
        rows = [
            [figure, str(concurrency), _number(estimated), _number(measured), _ratio(estimated, measured)]
            for figure, concurrency, estimated, measured in checks
        ]
        parts.append(_aligned([["Mean", "At once", "Estimate", "Measured", "Ratio"], *rows], left=1))
    failures = [
        f"{each.count:,} failed at {level.concurrency} at once. {each.example}"
        for level in run.levels
        for each in level.failures
    ]
    return _joined([*parts, _notes([*failures, *comparison.caveats(run)])])


def render_comparison(runs: Mapping[str, Run]) -> str:
    (first_name, first), (second_name, second) = runs.items()
    rows = [["At once", "Run", "Requests", "Errors", "Tokens/s", *_TIMES]]
    for one, other in comparison.shared_levels(first, second):
        rows.append([str(one.concurrency), first_name, *_cells(one)])
        rows.append(["", second_name, *_cells(other)])
        rows.append(["", "ratio", "", "", *map(_ratio, _figures(one), _figures(other))])
    headings = table([(click.style(name, bold=True), _subject(run)) for name, run in runs.items()])
    legend = f"A ratio is {second_name} over {first_name}. Above 1, it gives more tokens/s or takes longer."
    figures = [_aligned(rows, left=2), legend] if len(rows) > 1 else []
    return _joined([headings, *figures, _notes(comparison.differences(first, second))])


def _heading(run: Run) -> str:
    return table([(click.style(one_line(run.subject.model), bold=True), _subject(run))])


def _subject(run: Run) -> str:
    subject, load = run.subject, run.load
    target = subject.url or f"one pod of {subject.deployment}"
    lengths = f"{load.input_tokens:,} tokens in and {load.output_tokens:,} out"
    return one_line(
        " ".join(filter(None, (f"{lengths}, at {target}{':' if subject.plan else '.'}", subject.plan)))
    )


def _figures(level: Level) -> list[float | None]:
    times = [percentile(spread, name) for spread in (level.ttft_ms, level.tpot_ms) for name in PERCENTILES]
    return [level.tokens_per_second, *times]


def _cells(level: Level) -> list[str]:
    return [f"{level.requests:,}", f"{level.errors:,}", *map(_number, _figures(level))]


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def _ratio(first: float | None, second: float | None) -> str:
    return "-" if (ratio := comparison.ratio(first, second)) is None else f"{ratio:.2f}x"


def _aligned(rows: Sequence[Sequence[str]], left: int = 0) -> str:
    """The first `left` columns hold text, and the rest numbers."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    header, *lines = (
        "  ".join(
            cell.ljust(width) if column < left else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in rows
    )
    return "\n".join([click.style(header, dim=True), *lines])


def _notes(notes: Iterable[str]) -> str:
    rows = [(click.style("Note", fg="yellow"), one_line(note)) for note in notes]
    return table(rows) if rows else ""


def _joined(parts: Iterable[str]) -> str:
    return "\n\n".join(filter(None, parts))
