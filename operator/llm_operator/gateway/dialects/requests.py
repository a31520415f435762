"""A request's body, as far as the gateway reads it. The frontend checks the rest."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.json import encode

from llm_operator.api.gateway import Offer
from llm_operator.openai_api.errors import ApiError, invalid, unsupported

CHAT, COMPLETION = "/v1/chat/completions", "/v1/completions"
MAX_DEPTH = 64
MAX_VALUES = 300_000
MAX_CHOICES = 16
# What a chat template may add to the messages.
TEMPLATE_TOKENS = 256
BYTES_PER_TOKEN = 4

_ALL_BUT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{},'))
_AS_SQUARE = bytes.maketrans(b"{}", b"[]")


@dataclass(slots=True)
class Call:
    path: str
    model: str
    stream: bool
    wants_usage: bool
    # As it goes to the pod, which so reads nothing but what the gateway has read.
    fields: dict[str, Any]
    body: bytes

    @property
    def choices(self) -> int:
        return min(self._count("n") or 1, MAX_CHOICES)

    def most_tokens(self, offer: Offer) -> int:
        """No tokenizer runs here, but a token has at least one byte. A small image may fill the context."""
        asked = self._count("max_completion_tokens") or self._count("max_tokens") or offer.max_tokens
        answer = min(asked or offer.max_seq_len, offer.max_seq_len)
        prompt = offer.max_seq_len if b'"image_url":' in self.body else len(self.body) + TEMPLATE_TOKENS
        return min(prompt, offer.max_seq_len) + answer * self.choices

    def likely_prompt_tokens(self, offer: Offer) -> int:
        return min(len(self.body) // BYTES_PER_TOKEN, offer.max_seq_len)

    def _count(self, name: str) -> int | None:
        value = self.fields.get(name)
        return value if isinstance(value, int) and value > 0 else None

    def prompt(self) -> tuple[bytes, int]:
        """In the order in which the model reads it, with the length of the part that later turns repeat."""
        messages = self.fields.get("messages")
        if not isinstance(messages, list):
            prompt = encode(self.fields.get("prompt"))
            return prompt, len(prompt)
        roles = (message.get("role") if isinstance(message, dict) else None for message in messages)
        first_turn = next((index + 1 for index, role in enumerate(roles) if role == "user"), len(messages))
        tools = encode(self.fields.get("tools"))
        # Without the closing bracket, each turn's text begins the next one's.
        return tools + encode(messages)[:-1], len(tools) + len(encode(messages[:first_turn])) - 1

    def text(self) -> str:
        """All that the client gives the model to read."""
        prompt = self.fields.get("prompt")
        if isinstance(prompt, list) and not all(isinstance(each, str) for each in prompt):
            raise unsupported("prompt", "this model's content filter cannot read token ids. Send text.")
        messages = _texts(self.fields.get("messages"), skipping=_NOT_TEXT)
        others = _texts([self.fields.get(name) for name in ("prompt", "tools", "response_format")])
        return "\n".join([*messages, *_joined_parts(self.fields.get("messages")), *others])


_NOT_TEXT = frozenset({"role", "type", "image_url"})


def _joined_parts(messages: Any) -> Iterator[str]:
    """Some chat templates put nothing between a message's parts."""
    for message in messages if isinstance(messages, list) else ():
        parts = message.get("content") if isinstance(message, dict) else None
        if isinstance(parts, list) and len(texts := [*_texts(parts, _NOT_TEXT)]) > 1:
            yield "".join(texts)


def _texts(value: Any, skipping: frozenset[str] = frozenset()) -> Iterator[str]:
    """With nothing to skip, it is a schema, in which the names are the client's text too."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, skipping)
    elif isinstance(value, dict):
        for name, item in value.items():
            if not skipping:
                yield name
            if name not in skipping:
                yield from _texts(item, skipping)


def count_values(data: bytes) -> int:
    """Refuses, before they are made, more objects or levels than any prompt needs."""
    structure = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _ALL_BUT_STRUCTURE)
    too_many = ApiError(400, f"The body has more than {MAX_VALUES} JSON values. Send fewer.")
    if structure.count(b'"') > 4 * MAX_VALUES:
        raise too_many
    structure = b"".join(structure.split(b'"')[::2]).translate(_AS_SQUARE)
    if (values := len(structure) - structure.count(b"]")) > MAX_VALUES:
        raise too_many
    brackets = structure.replace(b",", b"")
    for _ in range(MAX_DEPTH):
        if b"[]" not in brackets:
            break
        brackets = brackets.replace(b"[]", b"")
    if b"[]" in brackets or len(brackets) > MAX_DEPTH:
        raise ApiError(400, f"The body is nested more than {MAX_DEPTH} levels deep. Flatten it.")
    return values


def read_call(path: str, data: bytes) -> Call:
    try:
        fields = msgspec.json.decode(data.removeprefix(BOM_UTF8), type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise ApiError(400, f"The body is not a valid JSON object: {error}") from None
    model, stream, options = fields.get("model"), fields.get("stream"), fields.get("stream_options")
    if not isinstance(model, str):
        raise invalid("model", "is required, as a string. See /v1/models.")
    if not isinstance(stream, bool | None):
        raise invalid("stream", "must be true or false.")
    if not (
        options is None
        or (isinstance(options, dict) and isinstance(options.get("include_usage"), bool | None))
    ):
        raise invalid("stream_options", 'must be like {"include_usage": true}.')
    if stream:
        fields["stream_options"] = (options or {}) | {"include_usage": True}
    wants_usage = bool(options and options.get("include_usage"))
    return Call(path, model, bool(stream), wants_usage, fields, encode(fields))
