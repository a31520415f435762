"""The JSON Schema that guided decoding holds a chat's answer to."""

import json
from typing import Any

from llm_operator.openai_api.errors import invalid, unsupported
from llm_operator.openai_api.requests import ChatRequest
from llm_operator.openai_api.tools import NO_PARAMETERS, Schema, Tool

# A backend compiles each new schema, and other requests may wait for that.
LONGEST_SCHEMA = 64 << 10
DEEPEST_SCHEMA = 64


def guided_field(request: ChatRequest) -> str:
    return "tool_choice" if _must_call(request) else "response_format"


def guide_for(request: ChatRequest, arguments_key: str | None) -> str | None:
    """`arguments_key` is what the model's own calls name their arguments."""
    tools, field = _callable(request), guided_field(request)
    answer = request.response_format.schema() if request.response_format else None
    if answer is None and not _must_call(request):
        for index, tool in enumerate(tools):
            if tool.function.strict:
                cause = "holds only if a call is forced. Leave it out, or set tool_choice to `required`."
                raise unsupported(f"tools[{index}].function.strict", cause)
        return None
    named = {f"tool{index}": tool.function.parameters or NO_PARAMETERS for index, tool in enumerate(tools)}
    forms = [_call(tool, arguments_key, _reference(name)) for name, tool in zip(named, tools, strict=True)]
    if answer is not None and not _must_call(request):
        named["answer"] = answer
        forms.append(_reference("answer"))
    moved = {name: _moved(schema, name, field) for name, schema in named.items()}
    text = json.dumps({"anyOf": forms, "$defs": moved} if tools else answer, ensure_ascii=False)
    if len(text) > LONGEST_SCHEMA:
        raise invalid(field, f"its schema is over the limit of {LONGEST_SCHEMA} characters. Shorten it.")
    return text


def _must_call(request: ChatRequest) -> bool:
    return request.tool_choice not in (None, "none", "auto")


def _callable(request: ChatRequest) -> list[Tool]:
    tools, choice = request.offered_tools, request.tool_choice
    if isinstance(choice, Tool):
        tools = [tool for tool in tools if tool.function.name == choice.function.name]
    if _must_call(request) and not tools:
        raise invalid("tool_choice", "asks for a function that is not in `tools`. Add it there.")
    return tools


def _call(tool: Tool, arguments_key: str | None, arguments: Schema) -> Schema:
    properties = {"name": {"const": tool.function.name}, arguments_key: arguments}
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }


def _reference(name: str, path: str = "") -> Schema:
    return {"$ref": f"#/$defs/{name}{path}"}


def _moved(value: Any, name: str, field: str, depth: int = 0) -> Any:
    """A schema's references start at its root, which becomes one of the definitions."""
    if depth > DEEPEST_SCHEMA:
        raise invalid(field, f"its schema is nested more than {DEEPEST_SCHEMA} deep. Flatten it.")
    if isinstance(value, list):
        return [_moved(each, name, field, depth + 1) for each in value]
    if not isinstance(value, dict):
        return value
    moved = {key: _moved(each, name, field, depth + 1) for key, each in value.items()}
    target = value.get("$ref")
    return moved | _reference(name, target[1:]) if isinstance(target, str) and target[:1] == "#" else moved
