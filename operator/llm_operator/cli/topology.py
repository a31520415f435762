"""`llm-operator topology`"""

import json
from typing import BinaryIO

import click

from llm_operator.cli.common.yaml_files import Unreadable, name_of, read_bytes
from llm_operator.hardware.topology import BadMatrix, parse
from llm_operator.portable.nvlink import Topology

MAX_MIB = 1


@click.command("topology")
@click.argument("file", type=click.File("rb"))
@click.option("-o", "--output", type=click.Choice(["json"]), help="Print JSON instead of text.")
def command(file: BinaryIO, output: str | None) -> None:
    """Print a node's NVLink labels, for clusters without the agent.

    FILE holds the output of `nvidia-smi topo -m`, at most 1 MiB. Give - for standard input.
    """
    try:
        topology = parse(read_bytes(file, MAX_MIB).decode("utf-8-sig", errors="replace"))
    except BadMatrix as error:
        raise Unreadable(f"{name_of(file)}:{error.line}: {error}") from error
    click.echo(_as_json(topology) if output else _as_text(topology))


def _as_json(topology: Topology) -> str:
    fields = {
        "gpus": topology.gpus,
        "islands": topology.islands(),
        "largestGroup": topology.largest_group(),
        "allLinked": topology.all_linked(),
        "labels": topology.labels(),
    }
    return json.dumps(fields, indent=2)


def _as_text(topology: Topology) -> str:
    islands = " ".join(f"{{{','.join(map(str, island))}}}" for island in topology.islands())
    labels = " ".join(f"{key}={value}" for key, value in topology.labels().items())
    return (
        f"GPUs               {topology.gpus}\n"
        f"NVLink islands     {islands or 'none'}\n"
        f"Largest group      {topology.largest_group()}\n"
        f"Every pair linked  {'yes' if topology.all_linked() else 'no'}\n"
        f"\nkubectl label node NODE --overwrite {labels}"
    )
