"""`llm-operator agent`"""

import logging
import signal
import sys

import click

from llm_operator.agent.labeller import Labeller
from llm_operator.agent.node_client import Node, NotInPod
from llm_operator.agent.nvml_process import NvmlProcess


@click.command("agent")
@click.option("--node", required=True, help="The node that this pod runs on.")
@click.option(
    "--interval",
    type=click.IntRange(1, 3600),
    default=30,
    show_default=True,
    help="Seconds between readings.",
)
def command(node: str, interval: int) -> None:
    """Keep a node's NVLink labels up to date. Runs in the chart's DaemonSet."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    # Process 1 ignores a signal that has no handler.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        Labeller(Node(node), NvmlProcess().read).run(interval)
    except NotInPod as error:
        raise click.ClickException(str(error)) from error
