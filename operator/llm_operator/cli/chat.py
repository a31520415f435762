"""`llm-operator chat`"""

import asyncio
import contextlib
import sys
from dataclasses import dataclass, field
from typing import Any

import click

from llm_operator.cli.common import endpoints
from llm_operator.cli.common.terminal import printable
from llm_operator.cli.common.yaml_files import Unreadable, read_bytes
from llm_operator.openai_api.client import CHAT, Endpoint, connect

MAX_INPUT_MIB = 16
CLEAR = "/clear"
_FINISH_NOTES = {
    "length": "The answer reached its limit of tokens.",
    "content_filter": "A content filter ended the answer.",
}


@click.command("chat")
@endpoints.options
@click.option("--prompt", help="Print the answer to this, then stop. - stands for standard input.")
@click.option("--system", help="The system message.")
@click.option(
    "--max-tokens", type=click.IntRange(min=1), help="Maximum tokens per answer. Default: the server's."
)
@click.option("--temperature", type=click.FloatRange(0, 2), help="Default: the server's.")
def command(
    prompt: str | None,
    system: str | None,
    max_tokens: int | None,
    temperature: float | None,
    **where: str | None,
) -> None:
    """Talk to the LLMDeployment NAME through kubectl, or to any OpenAI API.

    With no --prompt it answers piped input, or else holds a conversation.
    """
    if prompt == "-" or (prompt is None and not sys.stdin.isatty()):
        prompt = _piped_text()
    if prompt is not None and not prompt.strip():
        raise Unreadable("The prompt is empty. Give --prompt, or pipe text in.")
    given = {"max_tokens": max_tokens, "temperature": temperature}
    options = {name: value for name, value in given.items() if value is not None}
    conversation = Conversation(endpoints.find(**where), options, system)
    if prompt is None:
        _converse(conversation)
    else:
        conversation.ask(prompt)


@dataclass
class Conversation:
    target: endpoints.Target
    options: dict[str, Any]
    system: str | None
    history: list[dict[str, str]] = field(default_factory=list)

    def ask(self, prompt: str) -> None:
        """An interrupted answer stays in the history as far as it got. A failed one does not."""
        opening = [{"role": "system", "content": self.system}] if self.system else []
        question, pieces = {"role": "user", "content": prompt}, list[str]()
        body = {"model": self.target.model, "messages": [*opening, *self.history, question], **self.options}
        try:
            # A port is forwarded for each answer, as kubectl drops one that is idle or was cut off.
            with endpoints.reporting_failures(), self.target.connected() as endpoint:
                asyncio.run(_print_answer(endpoint, body, pieces))
        except click.ClickException:
            pieces.clear()
            raise
        finally:
            if pieces:
                self.history += [question, {"role": "assistant", "content": "".join(pieces)}]


async def _print_answer(endpoint: Endpoint, body: dict[str, Any], pieces: list[str]) -> None:
    finish_reason = None
    try:
        async with connect(endpoint) as client:
            async for chunk in client.stream(CHAT, body):
                finish_reason = chunk.finish_reason or finish_reason
                if chunk.reasoning:
                    click.secho(_shown(chunk.reasoning), nl=False, err=True, dim=True)
                if chunk.text:
                    pieces.append(chunk.text)
                    click.echo(_shown(chunk.text), nl=False)
    finally:
        if pieces and not pieces[-1].endswith("\n"):
            click.echo()
    if finish_reason in _FINISH_NOTES:
        click.secho(_FINISH_NOTES[finish_reason], err=True, dim=True)


def _shown(text: str) -> str:
    return printable(text.replace("\r", ""))


def _converse(conversation: Conversation) -> None:
    with contextlib.suppress(ImportError):
        import readline  # noqa: F401 - gives `input` line editing and the up arrow

    keys = f"Ctrl-C stops an answer, {CLEAR} forgets the conversation, Ctrl-D leaves."
    click.secho(f"Talking to {printable(conversation.target.model)}. {keys}", err=True, dim=True)
    while True:
        try:
            line = input("> ").strip()
            if line == CLEAR:
                conversation.history.clear()
            elif line:
                conversation.ask(line)
        except click.ClickException as error:
            error.show()
        except KeyboardInterrupt:
            click.echo(err=True)
        except EOFError:
            click.echo(err=True)
            return


def _piped_text() -> str:
    try:
        return read_bytes(sys.stdin.buffer, MAX_INPUT_MIB).decode("utf-8-sig").strip()
    except UnicodeDecodeError:
        raise Unreadable("Standard input is not UTF-8 text. Convert it, as with iconv.") from None
