"""The request bodies. As at OpenAI, a null is a field left out and an unknown field is an error."""

import re
from typing import Annotated, Any, ClassVar, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from llm_operator.openai_api.errors import ApiError, invalid, unsupported
from llm_operator.openai_api.tools import ResponseFormat, Tool, ToolCall

Count = Annotated[int, Meta(ge=1, le=2**31 - 1)]
Penalty = Annotated[float, Meta(ge=-2, le=2)]
StopString = Annotated[str, Meta(min_length=1, max_length=256)]
TopLogprobs = Annotated[int, Meta(ge=0, le=20)]
ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant", "tool": "tool"}
MAX_ERROR_LENGTH = 300
PART_SHAPES = '{"type": "text", "text": "..."} or {"type": "image_url", "image_url": {"url": "data:..."}}'


class Body(Struct, forbid_unknown_fields=True, kw_only=True):
    # OpenAI's fields that have no effect here, each with the values that are accepted as no-ops.
    not_supported: ClassVar[dict[str, tuple[Any, ...]]] = {}


class StreamOptions(Struct, forbid_unknown_fields=True):
    include_usage: bool | None = None


class Extensions(Body, kw_only=True):
    """Fields that OpenAI does not have."""

    source_language: str | None = None
    target_language: str | None = None
    beam_width: Count | None = None


class GenerationRequest(Extensions, kw_only=True):
    model: str
    max_tokens: Count | None = None
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    top_p: Annotated[float, Meta(ge=0, le=1)] | None = None
    top_k: Annotated[int, Meta(ge=0, le=1024)] | None = None
    seed: Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] | None = None
    presence_penalty: Penalty | None = None
    frequency_penalty: Penalty | None = None
    stop: StopString | Annotated[list[StopString], Meta(max_length=16)] | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    user: str | None = None
    n: Annotated[int, Meta(ge=1, le=16)] | None = None
    logit_bias: dict[str, float] | None = None

    not_supported: ClassVar[dict[str, tuple[Any, ...]]] = {"logit_bias": ({},)}

    @property
    def stop_strings(self) -> list[str]:
        return [self.stop] if isinstance(self.stop, str) else self.stop or []

    @property
    def top_logprobs_count(self) -> int | None:
        """How many of the likeliest tokens go with each token's logprob. None if no logprobs are wanted."""
        return None

    @property
    def include_usage(self) -> bool:
        return bool(self.stream_options and self.stream_options.include_usage)


class ImageUrl(Struct):
    url: str


class ContentPart(Struct):
    type: str
    text: str | None = None
    refusal: str | None = None
    image_url: ImageUrl | str | None = None

    @property
    def url(self) -> str | None:
        if self.type != "image_url":
            return None
        return self.image_url.url if isinstance(self.image_url, ImageUrl) else self.image_url

    def checked(self, param: str) -> str | ImageUrl:
        if self.url is not None:
            return ImageUrl(self.url)
        if (text := {"text": self.text, "refusal": self.refusal}.get(self.type)) is not None:
            return text
        raise unsupported(param, f"only parts like {PART_SHAPES} are supported.")


class Message(Struct):
    """Unknown fields are ignored, because clients send back whole messages that they received."""

    role: str
    content: str | list[ContentPart] | None = None
    name: str | None = None
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | None = None

    def checked_role(self, param: str) -> str:
        if self.role not in ROLES:
            raise invalid(f"{param}.role", f"must be one of {', '.join(ROLES)}.")
        return ROLES[self.role]

    def checked_content(self, param: str) -> list[str | ImageUrl]:
        if self.content is None:
            if self.tool_calls:
                return []
            raise invalid(f"{param}.content", "is required.")
        if isinstance(self.content, str):
            return [self.content]
        return [part.checked(f"{param}.content") for part in self.content]

    def as_text(self, param: str) -> dict[str, str]:
        role = self.checked_role(param)
        text = "\n".join(part for part in self.checked_content(param) if isinstance(part, str))
        optional = {"name": self.name, "tool_call_id": self.tool_call_id}
        return {"role": role, "content": text} | {key: value for key, value in optional.items() if value}


class ChatRequest(GenerationRequest, kw_only=True):
    messages: Annotated[list[Message], Meta(min_length=1)]
    max_completion_tokens: Count | None = None
    metadata: dict[str, str] | None = None
    parallel_tool_calls: bool | None = None
    tools: Annotated[list[Tool], Meta(max_length=128)] | None = None
    tool_choice: Literal["none", "auto", "required"] | Tool | None = None
    response_format: ResponseFormat | None = None
    logprobs: bool | None = None
    top_logprobs: TopLogprobs | None = None
    prompt_cache_key: str | None = None
    safety_identifier: str | None = None
    store: bool | None = None

    not_supported: ClassVar[dict[str, tuple[Any, ...]]] = GenerationRequest.not_supported | {
        "store": (False,)
    }

    @property
    def top_logprobs_count(self) -> int | None:
        if self.top_logprobs and not self.logprobs:
            raise invalid("top_logprobs", "needs `logprobs: true`.")
        return self.top_logprobs or 0 if self.logprobs else None

    @property
    def offered_tools(self) -> list[Tool]:
        return [] if self.tool_choice == "none" else self.tools or []

    def first_tool_use_field(self) -> str | None:
        for index, message in enumerate(self.messages if not self.offered_tools else ()):
            if message.tool_calls or message.role == "tool":
                return f"messages[{index}].{'tool_calls' if message.tool_calls else 'role'}"
        return "tools" if self.offered_tools else None

    def first_image_field(self) -> str | None:
        fields = (
            f"messages[{index}].content[{position}].image_url"
            for index, message in enumerate(self.messages)
            if isinstance(message.content, list)
            for position, part in enumerate(message.content)
            if part.url is not None
        )
        return next(fields, None)

    def text_messages(self) -> list[dict[str, str]]:
        """The messages, for a caller that takes neither images nor tools."""
        if param := self.first_image_field():
            raise unsupported(param, "images are not supported here. Send only text.")
        if param := self.first_tool_use_field():
            raise unsupported(param, "tools are not supported here. Send only text.")
        return [message.as_text(f"messages[{index}]") for index, message in enumerate(self.messages)]


class CompletionRequest(GenerationRequest, kw_only=True):
    prompt: str | list[str | int | list[int]]
    best_of: Count | None = None
    echo: bool | None = None
    logprobs: TopLogprobs | None = None
    suffix: str | None = None

    not_supported: ClassVar[dict[str, tuple[Any, ...]]] = GenerationRequest.not_supported | {
        "best_of": (1,),
        "echo": (False,),
        "suffix": ("",),
    }

    @property
    def top_logprobs_count(self) -> int | None:
        return self.logprobs

    def single_prompt(self) -> str | list[int]:
        """Text or token ids. Clients often wrap their one prompt in a list."""
        if isinstance(self.prompt, str):
            return self.prompt
        if len(self.prompt) == 1 and not isinstance(self.prompt[0], int):
            return self.prompt[0]
        ids = [item for item in self.prompt if isinstance(item, int)]
        if len(ids) < len(self.prompt):
            raise unsupported("prompt", "several prompts are not supported. Send a request for each.")
        return ids


class PredictRequest(Extensions):
    input_text: str


AnyBody = TypeVar("AnyBody", bound=Body)


def parse(data: bytes, kind: type[AnyBody]) -> AnyBody:
    try:
        body = msgspec.json.decode(data, type=kind)
    except msgspec.ValidationError as error:
        message = str(error)[:MAX_ERROR_LENGTH]
        named = re.search(r"`\$\.(.+)`$", message) or re.search(r"field `(.+?)`", message)
        raise ApiError(400, f"Invalid request: {message}", param=named[1] if named else None) from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ApiError(400, f"The body is not valid JSON: {error}") from None
    for name, no_ops in kind.not_supported.items():
        if getattr(body, name) not in (None, *no_ops):
            raise unsupported(name)
    return body
