"""`llm-operator keys`"""

import json
import re
import sys
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any, BinaryIO

import click
import yaml

from llm_operator.api.access import hash_of, namespace_of, new_token
from llm_operator.api.schema import Object
from llm_operator.cli.common import kubectl
from llm_operator.cli.common.inputs import MAX_MANIFEST_MIB
from llm_operator.cli.common.yaml_files import name_of, read_documents
from llm_operator.cli.keys import manifests

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_MAX_DURATION = timedelta(days=36500)
# The gateway rejects longer headers.
_MAX_TOKEN_LENGTH = 8000


def _duration(text: str) -> timedelta:
    if not re.fullmatch(r"([0-9]{1,9}[smhd]){1,4}", text):
        raise ValueError(f"{text!r} is not a duration such as 90d, 12h, 1h30m or 0s")
    seconds = sum(int(number) * _UNITS[unit] for number, unit in re.findall(r"([0-9]+)(.)", text))
    if seconds > _MAX_DURATION.total_seconds():
        raise ValueError(f"{text} is longer than the limit of {_MAX_DURATION.days}d")
    return timedelta(seconds=seconds)


def _shared_options(function: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--token-stdin", is_flag=True, help="Read a token of your own from standard input."),
        click.option("-o", "--output", type=click.Choice(["json"]), help="Print all as one JSON object."),
        click.option(
            "--expires-at", type=manifests.parse_time, metavar="TIME", help="Such as 2030-01-31T00:00:00Z."
        ),
        click.option("--expires-in", type=_duration, metavar="DURATION", help="Such as 90d or 12h."),
    ):
        function = option(function)
    return function


@click.group("keys")
def command() -> None:
    """Create API keys for the gateway. Nothing is applied: pipe the manifests to kubectl, or commit them."""


@command.command()
@click.argument("name", type=manifests.checked_name)
@click.option(
    "-n", "--namespace", type=kubectl.namespace_name, metavar="NAME", default="default", show_default=True
)
@click.option("--model", "models", multiple=True, help="May be repeated. Default: all in the namespace.")
@click.option("--requests-per-minute", type=int, help="Rate limit.")
@click.option("--tokens-per-minute", type=int, help="Rate limit, for input and output tokens together.")
@click.option("--max-concurrent", type=int, help="Limit of concurrent requests.")
@_shared_options
def create(
    name: str,
    namespace: str,
    models: tuple[str, ...],
    expires_in: timedelta | None,
    expires_at: datetime | None,
    output: str | None,
    token_stdin: bool,
    **limits: int | None,
) -> None:
    """Print a new key once, on standard error, and its LLMAccessKey on standard output."""
    expiry = _expiry(expires_in, expires_at, datetime.now(UTC))
    token = _own_token(namespace) if token_stdin else new_token(namespace)
    manifest = manifests.created(name, namespace, hash_of(token, namespace), [*models], limits, expiry)
    _print(None if token_stdin else token, {"manifest": manifest}, output)


@command.command()
@click.argument("name", type=manifests.checked_name, required=False)
@click.option(
    "-f",
    "--filename",
    "file",
    type=click.File("rb"),
    help="Manifests; - for standard input. Default: ask kubectl.",
)
@click.option(
    "-n",
    "--namespace",
    type=kubectl.namespace_name,
    metavar="NAME",
    help="Default: the manifest's, or kubectl's.",
)
@click.option(
    "--grace",
    type=_duration,
    metavar="DURATION",
    default="24h",
    show_default=True,
    help="The longest that the old key stays valid, from now.",
)
@click.option(
    "--new-name",
    type=manifests.checked_name,
    metavar="NAME",
    help="Default: the old name with a new suffix.",
)
@_shared_options
def rotate(
    name: str | None,
    file: BinaryIO | None,
    namespace: str | None,
    grace: timedelta,
    new_name: str | None,
    expires_in: timedelta | None,
    expires_at: datetime | None,
    output: str | None,
    token_stdin: bool,
) -> None:
    """Print a new key with the settings of NAME, and NAME's manifest with an expiry time."""
    if token_stdin and file is sys.stdin.buffer:
        raise click.UsageError("Standard input holds the token, so give the manifest as a file.")
    if not file:
        if not name:
            raise click.UsageError("Give the key's NAME, or its manifest as -f FILE.")
        scope = [f"--namespace={namespace}"] if namespace else []
        file = kubectl.get(["llmaccesskeys.llmoperator.dev", name, *scope], "read the key; give a file as -f")
    old = manifests.find(read_documents(file, MAX_MANIFEST_MIB), name_of(file), name, namespace)
    now, key_namespace = datetime.now(UTC), old["metadata"]["namespace"]
    token = _own_token(key_namespace) if token_stdin else new_token(key_namespace)
    if (sha256 := hash_of(token, key_namespace)) == old["spec"]["sha256"].lower():
        raise click.UsageError("The key has this token already. Give a new one.")
    new = manifests.successor(old, new_name, sha256, _expiry(expires_in, expires_at, now), now)
    objects = {"manifest": new, "previous": manifests.expiring_by(old, now + grace)}
    _print(None if token_stdin else token, objects, output)


def _own_token(namespace: str) -> str:
    data = sys.stdin.buffer.read(2 * _MAX_TOKEN_LENGTH).strip()
    if not re.fullmatch(rb"[ -~]{1,%d}" % _MAX_TOKEN_LENGTH, data):
        raise click.UsageError(
            f"--token-stdin: standard input must be one line of 1 to {_MAX_TOKEN_LENGTH} printable ASCII characters."
        )
    if (named := namespace_of(token := data.decode())) not in (None, namespace):
        raise click.UsageError(
            f"--token-stdin: this token works only in the namespace {named}. Give that as -n."
        )
    return token


def _expiry(after: timedelta | None, at: datetime | None, now: datetime) -> datetime | None:
    if after is not None and at:
        raise click.UsageError("Give --expires-in or --expires-at, not both.")
    expiry = at if after is None else now + after
    if expiry and expiry <= now:
        raise click.UsageError("The key would never be valid: let it expire in the future.")
    return expiry


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        """PyYAML leaves `n` and `1e3` bare, which kubectl reads as false and 1000."""
        is_ambiguous = tag.endswith(":str") and (len(value) < 2 or not value[0].isalpha())
        return super().represent_scalar(tag, value, '"' if is_ambiguous else style)


def _print(token: str | None, objects: dict[str, Object], output: str | None) -> None:
    if output:
        click.echo(json.dumps(({"key": token} if token else {}) | objects, indent=2))
        return
    click.echo(
        yaml.dump_all(objects.values(), Dumper=_Dumper, sort_keys=False, explicit_start=True), nl=False
    )
    for manifest in objects.values():
        if expiry := manifest["spec"].get("expiresAt"):
            click.echo(f"{manifest['metadata']['name']} expires at {expiry}.", err=True)
    if token:
        name = objects["manifest"]["metadata"]["name"]
        click.echo(f"The key of {name} is stored nowhere and shown only now:\n{token}", err=True)
