"""Progress lines on standard error."""

import time
from collections.abc import Callable

import click


def stopwatch() -> Callable[[str], None]:
    began = time.monotonic()
    return lambda message: click.echo(f"{time.monotonic() - began:4.0f}s  {message}", err=True)
