"""A chat request's tools, tool calls and response format."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from llm_operator.openai_api.errors import invalid

Schema = dict[str, Any]
NO_PARAMETERS: Schema = {"type": "object", "properties": {}}


class Function(Struct):
    name: Annotated[str, Meta(min_length=1, max_length=128)]
    description: str | None = None
    parameters: Schema | None = None
    strict: bool | None = None


class Tool(Struct):
    """Also a `tool_choice` that names a function."""

    type: Literal["function"]
    function: Function


class FunctionCall(Struct):
    name: str
    # A JSON object, as text.
    arguments: str


class ToolCall(Struct):
    function: FunctionCall
    id: str | None = None

    def parsed_arguments(self, param: str) -> dict[str, Any]:
        try:
            return msgspec.json.decode(self.function.arguments or "{}", type=dict)
        except (msgspec.DecodeError, RecursionError):
            raise invalid(f"{param}.function.arguments", "must be the text of a JSON object.") from None


class NamedSchema(Struct):
    schema: Schema | None = None


class ResponseFormat(Struct):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: NamedSchema | None = None

    def schema(self) -> Schema | None:
        if self.type != "json_schema":
            return None if self.type == "text" else {"type": "object"}
        if not self.json_schema or self.json_schema.schema is None:
            raise invalid("response_format.json_schema.schema", "is required. Give the answer's JSON Schema.")
        return self.json_schema.schema
