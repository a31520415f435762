"""Formats validation errors so that each names the field, the cause and the fix."""

import difflib
import reprlib
import typing
from collections.abc import Collection, Iterator

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

MOST_ERRORS = 10
LONGEST_VALUE = 80
# With YAML's aliases, a small file can hold a value whose whole repr fills the memory.
_BRIEF = reprlib.Repr()
_BRIEF.maxlevel, _BRIEF.maxstring = 2, LONGEST_VALUE


_SHARE = "use spec.gpu.partition: Shared, which requests nvidia.com/gpu.shared or nvidia.com/gpu, as the node names it"
_SLICE = "use spec.gpu.migProfile, which requests nvidia.com/mig-PROFILE"
# Settings that circulate in blog posts, and what does exist.
_COMMON_MISTAKES = {
    "int8_awq": "int8_awq does not exist; use int4_awq or w4a8_awq for AWQ, or int8_sq or int8_wo for 8 bits",
    "groupSize: 32": "TensorRT-LLM has no kernel for groups of 32; use 64 or 128",
    "nvidia.com/gpu.split": f"the resource nvidia.com/gpu.split does not exist; {_SHARE}",
    "nvidia.com/mig.cgi": f"the resource nvidia.com/mig.cgi does not exist; {_SLICE}",
    "nvidia.com/gpu": "GPUs are planned, not requested here; to set their number, use spec.gpu.tensorParallel",
}


def explain(error: ValidationError, model: type[BaseModel]) -> list[str]:
    return [text for _, text in explain_with_paths(error, model)]


def explain_with_paths(error: ValidationError, model: type[BaseModel]) -> list[tuple[list[int | str], str]]:
    by_field = {}
    for details in error.errors(include_url=False):
        # pydantic reports each member of a union under an extra path element.
        path = [step for step in details["loc"] if not str(step).startswith("constrained-")]
        by_field[tuple(path)] = (path, _explain_one(details, path, model))
    return list(by_field.values())[:MOST_ERRORS]


def unknown_field(name: str, known: Collection[str]) -> str:
    if close := difflib.get_close_matches(name, known, n=1):
        return f"unknown field; did you mean {close[0]}?"
    return f"unknown field; use {', '.join(known)}"


def _explain_one(details: ErrorDetails, path: list[int | str], model: type[BaseModel]) -> str:
    where = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).lstrip(".")
    value = _BRIEF.repr(details["input"])[:LONGEST_VALUE]
    fields = _fields_at(model, path[:-1])
    name = str(path[-1]) if path else ""
    match details["type"]:
        case _ if advice := _common_mistake(name, None if details["type"] == "extra_forbidden" else value):
            cause = advice
        case "extra_forbidden" if name.startswith("\xa0"):
            cause = "indented with no-break spaces; use plain ones"
        case "extra_forbidden":
            cause = unknown_field(name, fields)
        case "missing":
            cause = "required"
        case "value_error":
            cause = str(details["ctx"]["error"])
        case "model_type" if inner := list(_fields_at(model, path)):
            cause = f"must be a mapping of fields, not {value}; its fields are {', '.join(inner)}"
        case "model_type" | "dict_type":
            cause = f"must be a mapping of fields, not {value}"
        case "string_type" if isinstance(details["input"], int | float):
            cause = f"must be a string; put {value} in quotes"
        case "string_pattern_mismatch" if hint := fields.get(name):
            cause = f"{value} is not valid. {hint}"
        case _:
            cause = f"{details['msg'].replace('Input should', 'must')}, not {value}"
    return f"{where}: {cause}" if where else cause


def _common_mistake(field: str, value: str | None) -> str | None:
    """`value` is None where the field itself is unknown."""
    if value is None:
        return (
            f"GPUs are planned, not requested here; {_SLICE}"
            if field.startswith("nvidia.com/mig-")
            else _COMMON_MISTAKES.get(field)
        )
    value = value.strip("'")
    return _COMMON_MISTAKES.get(value) or _COMMON_MISTAKES.get(f"{field}: {value}")


def _fields_at(model: type[BaseModel], path: list[int | str]) -> dict[str, str | None]:
    """The names and descriptions of the fields of the model found at `path`."""
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    names = [step for step in path if isinstance(step, str)]
    if not names:
        return {name: field.description for name, field in fields.items()}
    inner = next(_models_in(fields[names[0]].annotation), None) if names[0] in fields else None
    return _fields_at(inner, [*names[1:]]) if inner else {}


def _models_in(annotation: object) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _models_in(argument)
