"""`llm-operator local`: a whole cluster on this machine."""

import json
import shlex
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import click
import yaml

from llm_operator.cli.common.progress import stopwatch
from llm_operator.local import run_manifest
from llm_operator.local.cluster import Cluster
from llm_operator.local.downloads.cache import cache_root
from llm_operator.local.paths import MAX_NODES
from llm_operator.local.subprocesses import LocalError, Progress

cluster_option = click.option(
    "--dir",
    "cluster",
    type=click.Path(file_okay=False, path_type=Path),
    callback=lambda _context, _option, directory: Cluster(directory or cache_root() / "cluster"),
    help="The cluster's directory.  [default: ~/.cache/llm-operator/cluster]",
)


class LocalGroup(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        # Exit through the `finally` blocks, so that a half-started cluster is torn down.
        previous = signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
        try:
            return super().invoke(ctx)
        except (LocalError, OSError) as error:
            raise click.ClickException(str(error)) from error
        finally:
            signal.signal(signal.SIGTERM, previous)


@click.group("local", cls=LocalGroup)
def command() -> None:
    """Run a whole cluster on this machine, with no Docker."""


@command.command()
@cluster_option
def check(cluster: Cluster) -> None:
    """Say why the cluster cannot start here, if it cannot."""
    if reason := cluster.why_unavailable():
        click.echo(reason, err=True)
        sys.exit(1)


@command.command()
@cluster_option
@click.option("--nodes", type=click.IntRange(1, MAX_NODES), help="How many nodes.  [default: 1]")
@click.option("-o", "--output", type=click.Choice(["json"]), help="Print the paths and the URL as JSON.")
def up(cluster: Cluster, nodes: int | None, output: str | None) -> None:
    """Start the cluster, install the operator and leave it running."""
    if cluster.running and nodes not in (None, len(cluster.nodes)):
        raise LocalError(
            f"the running cluster has {len(cluster.nodes)} node(s); run `llm-operator local down` first"
        )
    with _cluster_with_operator(cluster, nodes or 1, stopwatch(), keep=True):
        if output == "json":
            paths = {"kubeconfig": str(cluster.kubeconfig), "kubectl": str(cluster.bin / "kubectl")}
            click.echo(json.dumps(paths | {"gatewayUrl": cluster.gateway_url()}))
        else:
            _print_usage(cluster, err=False)


@command.command()
@cluster_option
def down(cluster: Cluster) -> None:
    """Stop the cluster and delete its objects and volumes."""
    cluster.down()


@command.command()
@cluster_option
@click.argument("name")
@click.option("-n", "--namespace", default="default", show_default=True)
def url(cluster: Cluster, name: str, namespace: str) -> None:
    """Print a loopback base URL for the LLMDeployment NAME."""
    click.echo(cluster.url(name, namespace))


@command.command()
@cluster_option
@click.option(
    "-f", "--filename", "file", type=click.File(encoding="utf-8"), required=True, help="The manifest."
)
@click.option("--keep", is_flag=True, help="Leave the cluster running.")
@click.option("--prompt", default="What is the capital of France?", show_default=True)
def run(cluster: Cluster, file: TextIO, keep: bool, prompt: str) -> None:
    """Start the cluster, apply a manifest, print the model's answer and stop."""
    manifest, progress = _read_manifest(file), stopwatch()
    with _cluster_with_operator(cluster, 1, progress, keep=keep):
        if keep:
            _print_usage(cluster, err=True)
        for deployment in run_manifest.apply(cluster, manifest):
            task = run_manifest.follow(cluster, deployment, progress)
            progress(f"Asking: {prompt}")
            metadata = deployment["metadata"]
            click.echo(run_manifest.ask(cluster.url(metadata["name"], metadata["namespace"]), prompt, task))


@contextmanager
def _cluster_with_operator(cluster: Cluster, nodes: int, progress: Progress, *, keep: bool) -> Iterator[None]:
    """A cluster with the operator in it. One that was already running is never stopped."""
    stop = not cluster.running
    if stop:
        cluster.up(nodes, keep=False, progress=progress)
    try:
        progress("Installing the operator")
        cluster.install_chart()
        if keep:
            cluster.keep()
            stop = False
        yield
    finally:
        if stop:
            cluster.down()


def _read_manifest(file: TextIO) -> str:
    try:
        text = file.read()
        kinds = [document.get("kind") for document in yaml.safe_load_all(text) if isinstance(document, dict)]
    except (UnicodeDecodeError, yaml.YAMLError) as error:
        raise click.BadParameter(f"{file.name} is not YAML: {error}", param_hint="-f") from error
    if run_manifest.KIND not in kinds:
        raise click.BadParameter(
            f"{file.name} has no document with `kind: {run_manifest.KIND}`", param_hint="-f"
        )
    return text


def _print_usage(cluster: Cluster, *, err: bool) -> None:
    kubeconfig, programs = shlex.quote(str(cluster.kubeconfig)), shlex.quote(str(cluster.bin))
    click.echo("The cluster is running. To use its kubectl and helm:", err=err)
    click.echo(f'  export KUBECONFIG={kubeconfig} PATH={programs}:"$PATH"', err=err)
    if gateway := cluster.gateway_url():
        click.echo("Its gateway takes keys from `llm-operator keys create`:", err=err)
        click.echo(f"  export OPENAI_BASE_URL={gateway}", err=err)
