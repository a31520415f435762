"""Finds tool calls in an answer: bare JSON objects as Llama 3 writes them, or Hermes' and Qwen's tagged ones."""

import json
import re
from collections.abc import Collection
from typing import Any, NamedTuple

import msgspec

from llm_operator.frontend.output.detokenizer import StopStrings
from llm_operator.frontend.prompting.special_tokens import CALL_TAGS

OPENING, CLOSING = CALL_TAGS
BETWEEN_CALLS = re.compile(rf"(?:[\s;]|{OPENING}|{CLOSING})*")


class ParsedCall(NamedTuple):
    name: str
    # A JSON object, as text.
    arguments: str


class _CallJson(msgspec.Struct):
    name: str
    arguments: dict[str, Any] | None = None
    parameters: dict[str, Any] | None = None


class ToolCallParser:
    """Passes text on until a call may have begun, and buffers the rest until the answer ends."""

    def __init__(self, names: Collection[str], *, parallel: bool) -> None:
        self._names, self._parallel = names, parallel
        self._opening = StopStrings([OPENING])
        self._begun = False
        # White space goes out only with the text after it, as a call may follow instead.
        self._space = ""
        self._buffer: list[str] = []

    @property
    def buffering(self) -> bool:
        return bool(self._buffer)

    def add(self, new: str) -> str:
        if self._buffer or (not self._begun and new.lstrip().startswith("{")):
            self._buffer.append(new)
            return ""
        self._begun = self._begun or bool(new.strip())
        seen = self._opening.held + new
        plain = self._opening.add(new)
        if self._opening.found:
            self._buffer.append(seen[len(plain) :])
        spaced = self._space + plain
        text = spaced.rstrip()
        self._space = spaced[len(text) :]
        return text

    def finish(self) -> tuple[str, list[ParsedCall]]:
        """The remaining text, and the calls. A malformed call stays text."""
        held, calls, end = "".join(self._buffer), [], 0
        while found := self._call_at(held, end):
            calls.append(found[0])
            end = found[1]
        if not calls:
            return self._space + self._opening.held + held, []
        rest = held[end:].lstrip().removeprefix(CLOSING)
        return rest if rest.strip("; \n") else "", calls if self._parallel else calls[:1]

    def _call_at(self, text: str, start: int) -> tuple[ParsedCall, int] | None:
        start = gap.end() if (gap := BETWEEN_CALLS.match(text, start)) else start
        try:
            end = json.JSONDecoder().raw_decode(text, start)[1]
            written = msgspec.json.decode(text[start:end], type=_CallJson)
        except (ValueError, msgspec.DecodeError, RecursionError):
            return None
        arguments = written.parameters if written.arguments is None else written.arguments
        # Without a tag, JSON may as well be the answer itself.
        if not self._opening.found and (written.name not in self._names or arguments is None):
            return None
        return ParsedCall(written.name, msgspec.json.encode(arguments or {}).decode()), end
