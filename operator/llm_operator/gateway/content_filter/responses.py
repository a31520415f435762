"""Puts an answer through a filter. A stream's events wait until the text around them has passed."""

from collections import defaultdict, deque
from itertools import zip_longest
from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.json import encode

from llm_operator.gateway.content_filter.json_escapes import length_of_last
from llm_operator.gateway.content_filter.matching import Filter
from llm_operator.gateway.dialects.requests import CHAT, MAX_CHOICES, Call
from llm_operator.gateway.dialects.responses import END_OF_EVENT, Usage, decode, usage_json
from llm_operator.gateway.memory_budget import Share
from llm_operator.openai_api.responses import event

# In characters. Each look takes in a bounded part, so a stream costs linear time.
SCAN_EVERY, MODERATE_EVERY, LOOK_BACK = 16, 256, 1024
# What Python needs to hold an event back, beside its bytes.
HELD_BYTES = 256
# And, for each brace and quote in a whole answer, to parse it.
PARSED_BYTES = 64
# So that hardly a pattern matches across two tokens that were never said together.
BETWEEN_ALTERNATIVES = "\n\0\n"


class _Function(Struct):
    name: str | None = None
    arguments: str | None = None


class _ToolCall(Struct):
    function: _Function | None = None


class _Message(Struct):
    content: str | None = None
    tool_calls: list[_ToolCall] | None = None


class _Token(Struct):
    token: str
    top_logprobs: list["_Token"] = []


class _Logprobs(Struct):
    """A chat has `content`, and a completion the other two."""

    content: list[_Token] | None = None
    tokens: list[str] | None = None
    top_logprobs: list[dict[str, float | None] | None] | None = None

    def chosen(self) -> list[str]:
        return [each.token for each in self.content] if self.content else self.tokens or []

    def alternatives(self) -> str:
        tops = [[top.token for top in each.top_logprobs] for each in self.content or ()] or self.top_logprobs
        places = zip_longest(self.chosen(), tops or ())
        return BETWEEN_ALTERNATIVES.join(
            each for chosen, top in places for each in top or () if each != chosen
        )


class _Choice(Struct):
    index: Annotated[int, Meta(ge=0, lt=MAX_CHOICES)]
    text: str | None = None
    delta: _Message | None = None
    message: _Message | None = None
    logprobs: _Logprobs | None = None
    finish_reason: str | None = None

    def said(self) -> str:
        message = self.delta or self.message or _Message(self.text)
        functions = (call.function for call in message.tool_calls or () if call.function)
        calls = ((f"\n{each.name}\n" if each.name else "") + (each.arguments or "") for each in functions)
        return (message.content or "") + "".join(calls)

    def readings(self) -> list[str]:
        """Its text, and what its logprobs spell. Those run ahead of a tool call, and on into a stop string."""
        return [self.said(), "".join(self.logprobs.chosen())] if self.logprobs else [self.said()]

    async def has_denied_alternative(self, content_filter: Filter) -> bool:
        return self.logprobs is not None and await content_filter.matches(self.logprobs.alternatives())


class _Reply(Struct):
    """An error event has none of these."""

    id: str = ""
    object: str = ""
    created: int = 0
    model: str = ""
    choices: Annotated[list[_Choice], Meta(max_length=MAX_CHOICES)] = []

    def cut_off(self, indexes: list[int], nothing: dict[str, Any], **more: Any) -> bytes:
        choices = [
            {"index": each, **nothing, "logprobs": None, "finish_reason": "content_filter"}
            for each in indexes
        ]
        head = {"id": self.id, "object": self.object, "created": self.created, "model": self.model}
        return encode(head | {"choices": choices} | more)


class Denied(Exception):
    pass


async def screen_whole(
    content_filter: Filter, path: str, body: bytes, usage: Usage, memory: Share
) -> bytes | None:
    """What to send in the place of an answer that is denied."""
    memory.take(PARSED_BYTES * (body.count(b"{") + body.count(b'"')))
    reply = decode(body, _Reply)
    for choice in reply.choices:
        denials = [await content_filter.denies(text) for text in set(choice.readings())]
        if any(denials) or await choice.has_denied_alternative(content_filter):
            nothing = {"message": {"role": "assistant", "content": ""}} if path == CHAT else {"text": ""}
            return reply.cut_off([each.index for each in reply.choices], nothing, usage=usage_json(usage))
    return None


class _Text:
    """One reading of one choice. Positions count characters from its start."""

    def __init__(self) -> None:
        self.whole = bytearray()
        self.tail = ""
        self.length = self.scanned = self.moderated = self.cleared = 0

    def add(self, piece: str, memory: Share) -> None:
        memory.take(len(data := piece.encode()))
        self.whole += data
        self.tail += piece
        self.length += len(piece)

    async def check(self, content_filter: Filter) -> None:
        if self.length - self.scanned < SCAN_EVERY:
            return
        # A tail's first character only tells `^` and `\b` what came before.
        if await content_filter.matches(self.tail, int(len(self.tail) < self.length), more_follows=True):
            raise Denied
        self.scanned = self.length
        if not content_filter.moderated or self.length - self.moderated >= MODERATE_EVERY:
            if await content_filter.flags(self.tail):
                raise Denied
            self.moderated = self.length
        held = length_of_last(content_filter.hold, self.tail)
        self.cleared = max(self.cleared, min(self.length - held, self.moderated))
        self.tail = self.tail[-(self.length - self.cleared + LOOK_BACK) :]

    async def finish(self, content_filter: Filter) -> None:
        if self.cleared < self.length:
            if await content_filter.denies(self.whole.decode()):
                raise Denied
            self.cleared = self.length


class Screen:
    def __init__(self, content_filter: Filter, memory: Share) -> None:
        self._filter, self._memory = content_filter, memory
        self._texts = defaultdict[int, tuple[_Text, _Text]](lambda: (_Text(), _Text()))
        # Each event, with how far it takes each text, and the choices that it ends.
        self._held: deque[tuple[bytes, list[tuple[_Text, int]], list[int]]] = deque()
        self._ended: set[int] = set()
        self._head = _Reply()

    async def let_through(self, events: bytes) -> bytes:
        """Raises Denied."""
        for each in events.split(END_OF_EVENT)[:-1]:
            reply = decode(each, _Reply)
            self._head = reply if reply.id else self._head
            reaches = [reach for choice in reply.choices for reach in await self._read(choice)]
            ends = [choice.index for choice in reply.choices if choice.finish_reason]
            self._memory.take(len(each) + HELD_BYTES)
            self._held.append((each, reaches, ends))
        return self._release()

    async def _read(self, choice: _Choice) -> list[tuple[_Text, int]]:
        if await choice.has_denied_alternative(self._filter):
            raise Denied
        texts = self._texts[choice.index]
        for text, piece in zip(texts, choice.readings(), strict=False):
            text.add(piece, self._memory)
        for text in texts:
            await (text.finish if choice.finish_reason else text.check)(self._filter)
        return [(text, text.length) for text in texts]

    async def finish(self) -> bytes:
        for texts in self._texts.values():
            for text in texts:
                await text.finish(self._filter)
        return self._release()

    def _release(self) -> bytes:
        released = []
        while self._held and all(end <= text.cleared for text, end in self._held[0][1]):
            data, _, ends = self._held.popleft()
            self._memory.give_back(len(data) + HELD_BYTES)
            self._ended.update(ends)
            released.append(data + END_OF_EVENT)
        return b"".join(released)

    def cut_off(self, call: Call, usage: Usage) -> bytes:
        """What had passed before the denial, and an end for each choice that has had none."""
        passed = self._release()
        nothing: dict[str, Any] = {"delta": {}} if call.path == CHAT else {"text": ""}
        unended = (index for index in range(call.choices) if index not in self._ended)
        ends = [self._head.cut_off([index], nothing) for index in unended]
        totals = [self._head.cut_off([], {}, usage=usage_json(usage))] if call.wants_usage else []
        return passed + b"".join(map(event, ends + totals))
