"""`llm-operator job`: each subcommand imports only what it runs, because import time delays every pod's start."""

import os
from pathlib import Path

import click

from llm_operator.portable.report import run_and_report


@click.group("job")
def command() -> None:
    """Run inside the operator's Jobs and init containers."""


@command.command()
def inspect() -> None:
    """Pin a model's revision and report its architecture and size."""
    from llm_operator.api import tasks
    from llm_operator.jobs import inspect_model

    run_and_report(
        lambda: inspect_model.inspect(tasks.InspectTask.model_validate_json(os.environ[tasks.VARIABLE]))
    )


@command.command("fetch")
def fetch_command() -> None:
    """Copy a model into the store."""
    from llm_operator.api import tasks
    from llm_operator.jobs.fetch import fetch

    run_and_report(lambda: fetch(tasks.FetchTask.model_validate_json(os.environ[tasks.VARIABLE])))


@command.command()
def adapter() -> None:
    """Check an adapter and copy it into the store."""
    from llm_operator.api import tasks
    from llm_operator.jobs import adapters

    run_and_report(
        lambda: adapters.fetch_adapter(tasks.AdapterTask.model_validate_json(os.environ[tasks.VARIABLE]))
    )


@command.command()
def pull() -> None:
    """Copy entries from a bucket into the pod."""
    from llm_operator.api import tasks
    from llm_operator.jobs import bucket_sync

    run_and_report(lambda: bucket_sync.pull(tasks.SyncTask.model_validate_json(os.environ[tasks.VARIABLE])))


@command.command()
def push() -> None:
    """Copy entries from the pod into a bucket."""
    from llm_operator.api import tasks
    from llm_operator.jobs import bucket_sync

    run_and_report(lambda: bucket_sync.push(tasks.SyncTask.model_validate_json(os.environ[tasks.VARIABLE])))


@command.command()
def kernels() -> None:
    """Fetch or store the kernels that a pod's server compiles."""
    from llm_operator.api import tasks
    from llm_operator.jobs.kernels import sidecar

    run_and_report(lambda: sidecar.run(tasks.KernelsTask.model_validate_json(os.environ[tasks.VARIABLE])))


@command.command("batch")
def run_batch() -> None:
    """Process one shard of a batch."""
    from llm_operator.jobs import batch

    batch.main()


@command.command("evaluate")
def evaluate_command() -> None:
    """Score a revision on a dataset."""
    from llm_operator.api import tasks
    from llm_operator.jobs.accuracy_gate.evaluate import evaluate

    run_and_report(lambda: evaluate(tasks.EvaluateTask.model_validate_json(os.environ[tasks.VARIABLE])))


@command.command("evict")
def evict_command() -> None:
    """Remove unused entries from the store."""
    from llm_operator.api import tasks
    from llm_operator.jobs.evict import evict

    run_and_report(lambda: evict(tasks.EvictTask.model_validate_json(os.environ[tasks.VARIABLE])))


@command.command()
@click.pass_context
def sweep(context: click.Context) -> None:
    """Remove orphaned entries from the store."""
    context.invoke(evict_command)


@command.command()
@click.argument("target", type=click.Path(path_type=Path))
def install_launcher(target: Path) -> None:
    """Write the launcher to TARGET."""
    from llm_operator.jobs import pack_launcher

    pack_launcher.install_launcher(target)
