"""`llm-operator serve`"""

import contextlib
import signal
from pathlib import Path
from typing import BinaryIO

import click

from llm_operator.cli.common import inputs
from llm_operator.cli.common.progress import stopwatch
from llm_operator.cli.common.yaml_files import Unreadable
from llm_operator.local import run_manifest, standalone
from llm_operator.local.subprocesses import LocalError


@click.command("serve")
@click.option("-f", "--filename", "file", type=click.File("rb"), required=True, help="A manifest.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8080, show_default=True, help="0 picks a free port."
)
@click.option(
    "--address", type=click.Choice(["127.0.0.1", "0.0.0.0"]), default="127.0.0.1", show_default=True
)
@click.option(
    "--model-dir",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Take the model from this folder. A pvc:// model needs it.",
)
@click.option(
    "--draft-dir",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The same for the draft model of engine.speculative.",
)
@click.option("--prompt", help="Print the answer to this, then stop.")
def command(
    file: BinaryIO,
    port: int,
    address: str,
    model_dir: Path | None,
    draft_dir: Path | None,
    prompt: str | None,
) -> None:
    """Build and serve one LLMDeployment as plain processes, with no cluster."""
    deployment, *others = inputs.read_deployments(file)
    if others:
        raise Unreadable(f"{file.name} has {len(others) + 1} LLMDeployments, and serve runs one.")
    if deployment.spec.model.location.scheme == "pvc" and not model_dir:
        raise Unreadable(f"{deployment.spec.model.uri} is inside a cluster. Give its folder as --model-dir.")
    if (draft := deployment.spec.engine.draft) and draft.location.claim and not draft_dir:
        raise Unreadable(f"{draft.uri} is inside a cluster. Give its folder as --draft-dir.")
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    progress = stopwatch()
    try:
        standalone.free_ports(address, port)  # fail on a busy port before the long build
        with standalone.Standalone(deployment, model_dir, progress, draft_dir) as replica:
            engine, ports = replica.build(), standalone.free_ports(address, port)
            replica.serve(engine, ports)
            url = f"http://127.0.0.1:{ports.openai}/v1"
            progress(f"Ready: {url}")
            if prompt is not None:
                progress(f"Asking: {prompt}")
                click.echo(run_manifest.ask(url, prompt, engine.plan.engine.task))
            with contextlib.suppress(KeyboardInterrupt):
                while prompt is None:
                    replica.watch(1)
    except LocalError as error:
        raise click.ClickException(str(error)) from error
