"""Where `chat` and `bench` send their requests: a deployment by its name, or a URL."""

import asyncio
import contextlib
import os
import signal
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import click

from llm_operator.api import labels
from llm_operator.api.schema import Object
from llm_operator.cli.common import kubectl
from llm_operator.cli.common.terminal import one_line
from llm_operator.openai_api.client import CHAT, Endpoint, RequestFailed, connect

URL_VARIABLE = "OPENAI_BASE_URL"
KEY_VARIABLE = "OPENAI_API_KEY"
MAX_MODELS_SHOWN = 12


def options(function: Callable[..., None]) -> Callable[..., None]:
    url_help = (
        f"Base URL of an OpenAI API, whose key is in {KEY_VARIABLE}. Default without NAME: {URL_VARIABLE}."
    )
    for option in (
        click.option("--model", help="Default: NAME, or the only model that the URL serves."),
        click.option("--url", help=url_help),
        kubectl.scope_options,
        click.argument("name", type=kubectl.deployment_name, required=False),
    ):
        function = option(function)
    return function


@dataclass(frozen=True)
class Target:
    model: str
    # With no endpoint, the deployment is reached through kubectl.
    endpoint: Endpoint | None
    deployment: Object | None
    scope: kubectl.Scope

    @contextlib.contextmanager
    def connected(self) -> Iterator[Endpoint]:
        if self.endpoint:
            yield self.endpoint
            return
        assert self.deployment
        # The revision's own Service, as the public one may route to a canary.
        service = self.deployment["status"]["revision"]
        with _exiting_on_sigterm(), self.scope.forwarded(service, 80) as port:
            yield Endpoint(f"http://127.0.0.1:{port}/v1")


def find(
    name: str | None, namespace: str | None, context: str | None, url: str | None, model: str | None
) -> Target:
    scope = kubectl.Scope(namespace, context)
    if name:
        endpoint, deployment = None if url is None else _endpoint(url, "--url"), scope.deployment(name)
        if not endpoint:
            _check_it_serves(deployment)
        return Target(model or name, endpoint, deployment, scope)
    if namespace or context:
        raise click.UsageError("--namespace and --context say where NAME is. Give NAME, or leave them out.")
    if url is None and not os.environ.get(URL_VARIABLE):
        raise click.UsageError(f"Give an LLMDeployment's NAME, or --url, or set {URL_VARIABLE}.")
    endpoint = _endpoint(os.environ[URL_VARIABLE], URL_VARIABLE) if url is None else _endpoint(url, "--url")
    return Target(model or _only_model(endpoint), endpoint, None, scope)


@contextlib.contextmanager
def reporting_failures() -> Iterator[None]:
    try:
        yield
    except RequestFailed as error:
        raise click.ClickException(one_line(str(error))) from error


@contextlib.contextmanager
def _exiting_on_sigterm() -> Iterator[None]:
    """Exits through the `finally` blocks, so that no `kubectl port-forward` is left running."""
    previous: Any = signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def _endpoint(url: str, source: str) -> Endpoint:
    try:
        parts = urlsplit(url.strip())
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        (parts.hostname or "").encode("idna")
    except ValueError:
        is_valid = False
    if not is_valid:
        raise click.UsageError(f"{source} must be a URL such as https://llm.example.com/v1.")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise click.UsageError(f"{source} may have no user, password, ? or #. Put the key in {KEY_VARIABLE}.")
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise click.UsageError(f"{KEY_VARIABLE} holds a character that no key has. Set it again.")
    return Endpoint(parts.geturl().rstrip("/").removesuffix(f"/{CHAT}"), key or None)


def _only_model(endpoint: Endpoint) -> str:
    async def listed() -> list[str]:
        async with connect(endpoint) as client:
            return await client.models()

    with reporting_failures():
        models = asyncio.run(listed())
    if not models:
        raise click.ClickException(
            f"{endpoint.url} offers no model. Is one deployed, and may the key use it?"
        )
    if len(models) > 1:
        more = ", and more" if len(models) > MAX_MODELS_SHOWN else ""
        raise click.UsageError(
            f"Give --model, one of: {one_line(', '.join(models[:MAX_MODELS_SHOWN]))}{more}."
        )
    return models[0]


def _check_it_serves(deployment: Object) -> None:
    status, name, namespace = (
        deployment.get("status", {}),
        *map(deployment["metadata"].get, ("name", "namespace")),
    )
    if status.get("revision") and status.get("readyReplicas"):
        return
    if status.get("idle"):
        wake = f'kubectl annotate llm {name} -n {namespace} {labels.WAKE}="$(date +%s)" --overwrite'
        raise click.ClickException(
            f"{name} is scaled to zero. Ask the gateway with --url, or wake it:\n  {wake}"
        )
    raise click.ClickException(
        f"{name} has no ready pod. `llm-operator status {name} -n {namespace}` tells what it waits for."
    )
