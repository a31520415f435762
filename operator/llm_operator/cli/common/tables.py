"""Formats aligned tables. Importing rich for this would take longer than making a plan."""

import shutil
import textwrap
from collections.abc import Sequence

import click

MIN_LAST_COLUMN_WIDTH = 44


def gib(mib: int) -> str:
    return f"{mib / 1024:.1f}" if mib < 100 * 1024 else f"{mib / 1024:,.0f}"


def table(rows: Sequence[Sequence[str]], indent: str = "") -> str:
    widths = [max(len(click.unstyle(row[column])) for row in rows) for column in range(len(rows[0]) - 1)]
    lines = []
    for *cells, last in rows:
        padded = "".join(
            cell + " " * (width + 2 - len(click.unstyle(cell)))
            for cell, width in zip(cells, widths, strict=True)
        )
        lines += _wrapped(indent + padded, last, indent + "  ")
    return "\n".join(line.rstrip() for line in lines)


def _wrapped(head: str, text: str, below: str) -> list[str]:
    """Plain text wraps beside the head, or below it in a narrow terminal."""
    columns, start = shutil.get_terminal_size((120, 0)).columns, len(click.unstyle(head))
    if text != click.unstyle(text) or start + len(text) <= columns or not text:
        return [head + text]
    beside = columns - start >= MIN_LAST_COLUMN_WIDTH
    margin = " " * start if beside else below
    first, *rest = textwrap.wrap(
        text, max(columns - len(margin), 1), break_long_words=False, break_on_hyphens=False
    )
    return ([head + first] if beside else [head, margin + first]) + [margin + piece for piece in rest]
