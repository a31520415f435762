"""What comes back from a pod, which a tenant can make say anything."""

from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

from llm_operator.openai_api.errors import ApiError

MAX_ANSWER_BYTES = 32 << 20
MAX_STREAM_BYTES = 256 << 20
MAX_EVENT_BYTES = 1 << 20
MAX_ERROR_BYTES = 64 << 10
END_OF_EVENT = b"\n\n"
# Inside a JSON string, its quotes would be escaped.
_USAGE_EVENT = b'"choices":[]'
_RELAYED_STATUSES = (400, 404, 413, 429, 500, 503)

Tokens = Annotated[int, Meta(ge=0, le=2**31)]
Short = Annotated[str, Meta(max_length=512)]
Shape = TypeVar("Shape")


class Usage(Struct, frozen=True):
    prompt_tokens: Tokens
    completion_tokens: Tokens

    @property
    def total(self) -> int:
        return self.prompt_tokens + self.completion_tokens


class _Counted(Struct):
    usage: Usage


class _Error(Struct):
    message: str
    param: Short | None = None
    code: Short | None = None


class _Failure(Struct):
    error: _Error


def bad_answer(cause: str) -> ApiError:
    return ApiError(502, f"The model's server {cause}.", code="bad_gateway")


def decode(data: bytes, shape: type[Shape]) -> Shape:
    try:
        return msgspec.json.decode(data.removeprefix(b"data: "), type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise bad_answer("sent something that is not an OpenAI answer") from None


def usage_in(data: bytes) -> Usage:
    return decode(data, _Counted).usage


def usage_json(usage: Usage) -> dict[str, Any]:
    return msgspec.structs.asdict(usage) | {"total_tokens": usage.total}


def refusal_in(status: int, body: bytes) -> ApiError:
    if status not in _RELAYED_STATUSES:
        return bad_answer(f"answered with status {status}")
    error = decode(body, _Failure).error
    return ApiError(status, error.message[:4096], param=error.param, code=error.code)


class Events:
    """Cuts a stream at the ends of its events, and keeps back the one with the usage."""

    def __init__(self) -> None:
        self.rest = b""
        self.count = self.size = 0
        self.usage_event: bytes | None = None

    def take(self, data: bytes) -> bytes:
        self.size += len(data)
        if self.rest or not data.endswith(END_OF_EVENT):
            whole, end, self.rest = (self.rest + data).rpartition(END_OF_EVENT)
            data = whole + end
        if len(self.rest) > MAX_EVENT_BYTES or self.size > MAX_STREAM_BYTES:
            raise bad_answer("sent more than the gateway relays")
        if (found := data.find(_USAGE_EVENT)) >= 0:
            before, end, _ = data[:found].rpartition(END_OF_EVENT)
            start = len(before) + len(end)
            self.usage_event = data[start : data.index(END_OF_EVENT, found)] + END_OF_EVENT
            data = data[:start]
        self.count += data.count(END_OF_EVENT)
        return data
