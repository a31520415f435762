"""The JSON Schema to which guided decoding constrains a chat's answer."""

import json
from typing import Any

from llm_operator.frontend.conversation import Chat, JsonSchema, Tool
from llm_operator.openai_api.errors import ApiError, invalid, unsupported

# A backend compiles each new schema, and other requests may wait for that.
LONGEST_SCHEMA = 64 << 10
DEEPEST_SCHEMA = 64


def guided_field(chat: Chat) -> str:
    return "tool_choice" if chat.must_call else "response_format"


def guided_schema(chat: Chat, arguments_key: str | None) -> str | None:
    """`arguments_key` is the key under which the model writes a call's arguments."""
    tools, field, answer = _callable_tools(chat), guided_field(chat), chat.answer_schema
    if answer is None and not chat.must_call:
        for tool in tools:
            if tool.strict_field:
                cause = "holds only if a call is forced. Leave it out, or set tool_choice to `required`."
                raise unsupported(tool.strict_field, cause)
        return None
    named = {f"tool{index}": tool.parameters for index, tool in enumerate(tools)}
    forms = [_call(tool, arguments_key, _reference(name)) for name, tool in zip(named, tools, strict=True)]
    if answer is not None and not chat.must_call:
        named["answer"] = answer
        forms.append(_reference("answer"))
    rebased = {name: _rebased(schema, name, field) for name, schema in named.items()}
    text = json.dumps({"anyOf": forms, "$defs": rebased} if tools else answer, ensure_ascii=False)
    if len(text) > LONGEST_SCHEMA:
        raise invalid(field, f"its schema is over the limit of {LONGEST_SCHEMA} characters. Shorten it.")
    return text


def schema_error(cause: str) -> ApiError:
    return ApiError(400, f"The backend cannot take the schema in response_format or tools: {cause}")


def _callable_tools(chat: Chat) -> list[Tool]:
    tools = [tool for tool in chat.tools if chat.forced_tool in (None, tool.name)]
    if chat.must_call and not tools:
        raise invalid("tool_choice", "asks for a function that is not in `tools`. Add it there.")
    return tools


def _call(tool: Tool, arguments_key: str | None, arguments: JsonSchema) -> JsonSchema:
    properties = {"name": {"const": tool.name}, arguments_key: arguments}
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }


def _reference(name: str, path: str = "") -> JsonSchema:
    return {"$ref": f"#/$defs/{name}{path}"}


def _rebased(value: Any, name: str, field: str, depth: int = 0) -> Any:
    """Rewrites a schema's `$ref`s, as its root becomes the definition `name`."""
    if depth > DEEPEST_SCHEMA:
        raise invalid(field, f"its schema is nested more than {DEEPEST_SCHEMA} deep. Flatten it.")
    if isinstance(value, list):
        return [_rebased(each, name, field, depth + 1) for each in value]
    if not isinstance(value, dict):
        return value
    rebased = {key: _rebased(each, name, field, depth + 1) for key, each in value.items()}
    target = value.get("$ref")
    return (
        rebased | _reference(name, target[1:]) if isinstance(target, str) and target[:1] == "#" else rebased
    )
