"""`llm-operator frontend`."""

import json
import os
import sys

import click

from llm_operator.api import callers
from llm_operator.api.frontend import VARIABLE, FrontendConfig


@click.command("frontend")
def command() -> None:
    """Serve the OpenAI API beside the model's server (run in pods)."""
    # Imported here, so that listing the commands loads no tokenizer and no gRPC.
    from llm_operator.frontend.main import run

    if VARIABLE not in os.environ:
        raise click.UsageError(f"{VARIABLE} is not set. To serve a model here, use `llm-operator serve`.")
    try:
        config = FrontendConfig.from_json(json.loads(os.environ[VARIABLE]))
    except ValueError as error:
        raise click.UsageError(f"{VARIABLE} is unreadable: {error}") from error
    if callers.UID_VARIABLE in os.environ:
        uid, address = os.environ[callers.UID_VARIABLE], os.environ[callers.ADDRESS_VARIABLE]
        protection = callers.Protection(folder=callers.FOLDER, pod_uid=uid, pod_address=address)
        config = config.replace(protection=protection)
    sys.exit(run(config))
