"""An answer in no wire format: what an engine yields and a dialect writes.

The events of several choices are interleaved. Each choice ends with `End`, and the whole answer with `Usage`.
"""

from collections.abc import AsyncGenerator, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

FinishReason = Literal["stop", "length", "tool_calls"]


class TokenLogprob(NamedTuple):
    # A token may hold part of a character.
    data: bytes
    logprob: float
    top: Sequence["TokenLogprob"] = ()

    @property
    def text(self) -> str:
        return self.data.decode(errors="replace")


class Text(Struct, frozen=True):
    """One is made for each token. An empty one shows that the engine is working."""

    choice: int
    text: str
    logprobs: Sequence[TokenLogprob] = ()


class ToolCall(Struct, frozen=True):
    """Starts a call."""

    choice: int
    name: str


class Arguments(Struct, frozen=True):
    """More of the JSON text of the choice's latest call."""

    choice: int
    text: str


class End(Struct, frozen=True):
    choice: int
    reason: FinishReason


class Usage(NamedTuple):
    """The prompt counts once, however many choices there are."""

    prompt_tokens: int
    completion_tokens: int


Event = Text | ToolCall | Arguments | End | Usage
Events = AsyncGenerator[Event]
