"""`llm-operator bench`"""

import asyncio
import json
import os
import re
import secrets
import sys
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from llm_operator.bench import comparison, sweep
from llm_operator.bench.results import FORMAT_VERSION, Level, Load, Run
from llm_operator.cli.bench import inputs, render
from llm_operator.cli.common import endpoints
from llm_operator.cli.common.progress import stopwatch
from llm_operator.openai_api.client import Endpoint, connect

MAX_CONCURRENCY = 4096
# Above this share of one core, the client itself is the bottleneck.
BUSY_SHARE = 0.8
_TOKENS = click.IntRange(1, 2**23)
_NEW_FILE = click.Path(dir_okay=False, writable=True, readable=False, path_type=Path)


def _levels(text: str) -> list[int]:
    numbers = re.split(r"[,\s]+", text.strip(", "))
    if not all(re.fullmatch("[0-9]{1,4}", each) and 1 <= int(each) <= MAX_CONCURRENCY for each in numbers):
        raise ValueError(f"{text!r} is not a list such as 1,4,16 of numbers from 1 to {MAX_CONCURRENCY}")
    return sorted({*map(int, numbers)})


@click.command("bench")
@endpoints.options
@click.option(
    "--concurrency",
    type=_levels,
    metavar="N,N,...",
    help="Concurrent requests at each level. Default: 1, 2, 4 and so on up to the estimate's, or to 8.",
)
@click.option(
    "--input-tokens", type=_TOKENS, metavar="N", help="Prompt length. Default: the estimate's, or 512."
)
@click.option(
    "--output-tokens", type=_TOKENS, metavar="N", help="Output length. Default: the estimate's, or 256."
)
@click.option(
    "--requests",
    type=click.IntRange(1, 10**7),
    metavar="N",
    help=f"Requests per level. Default: {sweep.REQUESTS_PER_CLIENT} times its concurrency,"
    f" and at least {sweep.MIN_REQUESTS}.",
)
@click.option("--seed", type=int, help="Seed of the prompts. Default: random, so that no cache hits.")
@click.option("--save", type=_NEW_FILE, help="Write the run as JSON.")
@click.option("--plot", type=_NEW_FILE, help="Write a chart as SVG.")
@click.option(
    "--compare",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    nargs=2,
    metavar="FILE FILE",
    help="Send nothing, and compare two saved runs.",
)
@click.option("-o", "--output", type=click.Choice(["json"]), help="Print JSON instead of the table.")
def command(
    compare: tuple[Path, Path] | None,
    save: Path | None,
    plot: Path | None,
    output: str | None,
    **options: Any,
) -> None:
    """Measure tokens/s and latency of the LLMDeployment NAME, or of any OpenAI API.

    With both NAME and --url, the requests go to the URL and NAME gives the plan's estimate.
    """
    _check_files(save, plot)
    if compare:
        _refuse_given("save", *options)
        runs = inputs.read_runs(compare)
        click.echo(
            json.dumps(comparison.comparison(*runs.values()), indent=2)
            if output
            else render.render_comparison(runs)
        )
        _draw(plot, runs)
        return
    run, is_complete = _measure(**options)
    as_json = json.dumps(run.to_json(), indent=2)
    click.echo(as_json if output else render.render(run))
    if save:
        _write(save, as_json)
    _draw(plot, {inputs.legend(run.subject.model): run})
    if not is_complete or any(level.errors for level in run.levels):
        sys.exit(1)


def _measure(
    concurrency: list[int] | None,
    input_tokens: int | None,
    output_tokens: int | None,
    requests: int | None,
    seed: int | None,
    **where: str | None,
) -> tuple[Run, bool]:
    """The run, and whether it has every level. Ctrl-C keeps those that were finished."""
    target, progress = endpoints.find(**where), stopwatch()
    subject, usual = inputs.subject_of(target, progress)
    load = Load(
        input_tokens=input_tokens or usual.input_tokens, output_tokens=output_tokens or usual.output_tokens
    )
    wanted = concurrency or sweep.default_levels(usual.concurrency)
    if requests and requests < wanted[-1]:
        raise click.UsageError(f"{requests} requests cannot be {wanted[-1]} at once. Raise --requests.")
    levels, dialect = list[Level](), sweep.Dialect()
    started, chosen_seed = datetime.now(UTC), secrets.randbelow(2**31) if seed is None else seed

    async def send(endpoint: Endpoint) -> None:
        nonlocal dialect
        async with connect(endpoint, sweep.HEADERS) as client:
            sender = sweep.Sweep(client, target.model, load, chosen_seed)
            progress("Warming up")
            await sender.prepare()
            dialect = sender.dialect
            for level in wanted:
                count, began, used = (
                    requests or sweep.default_requests(level),
                    time.monotonic(),
                    time.process_time(),
                )
                progress(f"{count:,} requests, {level} at once")
                levels.append(await sender.measure(level, count))
                if time.process_time() - used > BUSY_SHARE * max(time.monotonic() - began, 1):
                    progress(
                        "bench kept its own core busy, so the server may be faster than this level shows"
                    )

    try:
        with endpoints.reporting_failures(), target.connected() as endpoint:
            asyncio.run(send(endpoint))
    except KeyboardInterrupt:
        if not levels:
            raise
        progress("Stopped. These levels were finished:")
    run = Run(
        format_version=FORMAT_VERSION,
        started_at=f"{started:%Y-%m-%dT%H:%M:%SZ}",
        subject=subject,
        load=load,
        seed=chosen_seed,
        route=dialect.route,
        ignore_eos=dialect.ignore_eos,
        levels=levels,
    )
    return run, len(levels) == len(wanted)


def _refuse_given(*names: str) -> None:
    source_of = click.get_current_context().get_parameter_source
    for name in names:
        if source_of(name) is ParameterSource.COMMANDLINE:
            flag = "NAME" if name == "name" else f"--{name.replace('_', '-')}"
            raise click.UsageError(f"--compare sends no request, so it takes no {flag}.")


def _check_files(save: Path | None, plot: Path | None) -> None:
    """Called before the run, which may take an hour."""
    if plot and plot.suffix.lower() != ".svg":
        raise click.BadParameter("the picture is an SVG file; end its name in .svg", param_hint="--plot")
    for flag, path in (("--save", save), ("--plot", plot)):
        if path and not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
            raise click.BadParameter(f"{path.parent} is not a folder that you can write to", param_hint=flag)


def _draw(path: Path | None, runs: Mapping[str, Run]) -> None:
    if path:
        from llm_operator.bench import plot

        _write(path, plot.svg(runs))


def _write(path: Path, text: str) -> None:
    try:
        path.write_text(f"{text}\n", encoding="utf-8")
    except OSError as error:
        raise click.ClickException(f"{path} could not be written: {error.strerror}.") from error
