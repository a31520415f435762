"""Turns what a server wrote for one choice into events, with each tool call whole and at the end."""

import re
from collections.abc import Iterator

import msgspec

from llm_operator.frontend.engines.http.chunks import ChunkReader
from llm_operator.frontend.engines.http.requests import ServerRequest
from llm_operator.frontend.events import Arguments, End, Event, Reasoning, Text, ToolCall
from llm_operator.frontend.output.tool_calls import ParsedCall, ToolCallParser


class Answer:
    def __init__(
        self, choice: int, request: ServerRequest, reader: ChunkReader, special: re.Pattern[str]
    ) -> None:
        """`special` matches the special tokens that the server would have left out of the text."""
        self._choice, self._request, self._reader = choice, request, reader
        self._special = special if request.keeps_special_tokens else None
        self._parser = ToolCallParser(request.tool_names, parallel=True) if request.calls_in_text else None

    def take(self) -> list[Event]:
        """What is new. An empty text keeps a proxy from timing out while a long call is being written."""
        reader, events = self._reader, list[Event]()
        text, reader.text = reader.text, ""
        if self._special:
            text = self._special.sub("", text)
        if self._parser:
            text = self._parser.add(text)
        if reader.reasoning:
            events.append(Reasoning(self._choice, reader.reasoning))
            reader.reasoning = ""
        if reader.logprobs:
            events.append(Text(self._choice, text, reader.logprobs))
            reader.logprobs = []
        elif text or not (events or reader.reason):
            events.append(Text(self._choice, text))
        return events

    def finish(self) -> Iterator[Event]:
        choice, chat = self._choice, self._request.chat
        text, calls = self._parser.finish() if self._parser else ("", [])
        for name, arguments in self._reader.calls.values():
            if name and _is_object(arguments or "{}"):
                calls.append(ParsedCall(name, arguments or "{}"))
            else:
                text += f'{{"name": {msgspec.json.encode(name).decode()}, "arguments": {arguments}'
        single = chat and (chat.must_call or not chat.parallel_calls)
        for call in calls[:1] if single else calls:
            yield ToolCall(choice, self._request.tool_names.get(call.name, call.name))
            yield Arguments(choice, call.arguments)
        if text:
            yield Text(choice, text)
        reason = self._reader.reason
        assert reason
        yield End(choice, "tool_calls" if calls and reason == "stop" else reason)


def _is_object(text: str) -> bool:
    try:
        msgspec.json.decode(text, type=dict)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True
