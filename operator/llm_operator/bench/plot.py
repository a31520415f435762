"""Plots runs as an SVG chart."""

import math
from collections.abc import Callable, Mapping
from functools import partial

import leather

from llm_operator.bench.comparison import FIRST_TOKEN, PER_TOKEN, PERCENTILES, THROUGHPUT, checks, percentile
from llm_operator.bench.results import Level, Run

WIDTH, HEIGHT = 1200, 840
# From dark to light for the percentiles, in a hue for each run. The two hues suit colour-blind readers.
SHADES = (("#08519c", "#4292c6", "#9ecae1"), ("#a63603", "#f16913", "#fdae6b"))
ESTIMATES = ("#000000", "#969696")
Figure = Callable[[Level], float | None]


class _Line(leather.Line):  # type: ignore[misc]
    """With a dot at each level, so that a run of one level shows too."""

    def to_svg(self, *arguments: object) -> object:
        group = super().to_svg(*arguments)
        group.append(leather.Dots(self._stroke_color, radius=4).to_svg(*arguments))
        return group


def _time(field: str, name: str, level: Level) -> float | None:
    return percentile(getattr(level, field), name)


_PANELS: tuple[tuple[str, dict[str, Figure], str | None], ...] = (
    ("Output tokens per second", {"": lambda level: level.tokens_per_second}, THROUGHPUT),
    ("Failed requests, %", {"": lambda level: 100 * level.errors / max(level.requests, 1)}, None),
    (FIRST_TOKEN, {name.upper(): partial(_time, "ttft_ms", name) for name in PERCENTILES}, FIRST_TOKEN),
    (PER_TOKEN, {name.upper(): partial(_time, "tpot_ms", name) for name in PERCENTILES}, PER_TOKEN),
)


def svg(runs: Mapping[str, Run]) -> str:
    """One or two runs, by their names in the legend."""
    theme = leather.theme
    theme.background_color, theme.label_color = "#ffffff", "#555555"
    theme.title_font_family = theme.legend_font_family = "sans-serif"
    theme.axis_title_font_family = theme.tick_font_family = "sans-serif"
    grid = leather.Grid()
    grid.add_many([_chart(runs, *panel) for panel in _PANELS])
    return str(grid.to_svg(width=WIDTH, height=HEIGHT))


def _chart(runs: Mapping[str, Run], title: str, figures: dict[str, Figure], estimated: str | None) -> object:
    chart, points = leather.Chart(title), list[tuple[int, float]]()

    def draw(own: list[tuple[int, float]], name: str, shape: object) -> None:
        if own:
            points.extend(own)
            chart.add_series(leather.Series([(_log_x(x), y) for x, y in own], name=name), shape)

    for (name, run), shades, colour in zip(runs.items(), SHADES, ESTIMATES, strict=False):
        prefix = name if len(runs) > 1 else ""
        for (label, figure), shade in zip(figures.items(), shades, strict=False):
            measured = [(level.concurrency, y) for level in run.levels if (y := figure(level)) is not None]
            draw(sorted(measured), f"{prefix} {label}".strip() or name, _Line(shade))
        expected = [(each.concurrency, each.estimated) for each in checks(run) if each.figure == estimated]
        draw(expected, f"{prefix} estimate".strip(), leather.Dots(colour, radius=6))
    if not points:
        chart = leather.Chart(f"{title}: nothing was measured")
        draw([(1, 0)], "", leather.Dots("none"))
    levels = sorted({x for x, _ in points})
    chart.add_x_scale(_log_x(levels[0]) - 0.25, _log_x(levels[-1]) + 0.25)
    chart.add_x_axis([*map(_log_x, levels)], lambda _, index, __: f"{levels[index]}", "Requests at once")
    ticks = _ticks(max(y for _, y in points))
    chart.add_y_scale(0, ticks[-1])
    chart.add_y_axis(ticks, lambda y, *_: f"{y:,.10g}")
    return chart


def _log_x(concurrency: int) -> float:
    """A logarithmic axis, which leather lacks. It draws a darker line at 0, so no level lies there."""
    return 1 + math.log2(concurrency)


def _ticks(highest: float) -> list[float]:
    """Round numbers from 0 to just past the highest."""
    highest = highest or 1
    unit = 10.0 ** math.floor(math.log10(highest / 5))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor * 6 >= highest)
    return [step * index for index in range(math.ceil(highest / step) + 1)]
