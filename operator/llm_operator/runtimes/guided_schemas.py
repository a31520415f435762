"""The JSON Schemas that guided decoding may be sent.

TensorRT-LLM has xgrammar compile a schema inside the engine's step, so one that it refuses fails every running
request, and a slow one holds them all up. In vLLM too, xgrammar ignores many keywords silently. Hence
an allowlist, which scripts/check_schemas.py tries against xgrammar itself.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from llm_operator.runtimes import guided_schema_costs

Schema = dict[str, Any]

ANNOTATIONS = {"title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly"}
ANNOTATIONS |= {"$comment", "$schema", "$defs", "definitions"}
KEYWORDS = {
    "object": {"properties", "required", "additionalProperties"},
    "array": {"items", "minItems", "maxItems"},
    # A length takes seconds to compile, and a pattern can break out of its string.
    "string": {"format"},
    "integer": {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"},
    # A maximum of 1 lets 1.5 through.
    "number": set[str](),
    "boolean": set[str](),
    "null": set[str](),
}
FORMATS = ("date", "time", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
# Below 0 and above this, xgrammar lets some whole numbers past a bound.
LARGEST_BOUND = 100
MOST_ITEMS = 1000
MOST_PARTS = 500
DEEPEST = 64
PYTHON_TYPES = {"string": (str,), "integer": (int,), "number": (int, float), "boolean": (bool,)}
# xgrammar writes a property's name into its grammar unescaped.
UNSAFE_NAME = re.compile(r'["\\\x00-\x1f\x7f\ud800-\udfff]')
UNSAFE_TEXT = re.compile(r"[\x00\ud800-\udfff]")
REFERENCE = re.compile(r"#(/[\w$.-]+)*", re.ASCII)


class _Unsafe(Exception):
    pass


def check_schema(text: str) -> str | None:
    root = json.loads(text)
    try:
        _require(_is_readable(root), "it holds a NUL, half a surrogate pair or a huge number. Remove that.")
        walk = _Walk(root)
        walk.visit(root, "#", 0, ("#",))
    except _Unsafe as cause:
        return str(cause)
    return guided_schema_costs.check_budget(walk.costs)


def _require(condition: object, cause: str) -> None:
    if not condition:
        raise _Unsafe(cause)


def _is_readable(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(_is_readable, (*value, *value.values())))
    if isinstance(value, list):
        return all(map(_is_readable, value))
    if isinstance(value, str):
        return not UNSAFE_TEXT.search(value)
    return value is None or abs(value) < 2**63


class _Walk:
    def __init__(self, root: Any) -> None:
        self._root = root
        self._parts = 0
        # With the cost of the literals that each leads straight to.
        self._followed: dict[tuple[str, ...], float] = {}
        self.costs = defaultdict[str, float](float)

    def visit(self, schema: Any, path: str, depth: int, chain: tuple[str, ...]) -> float:
        """`chain` is the references that were followed since the last object or array began.

        Returns the cost of the literals that xgrammar copies to each place that refers to this schema.
        """
        self._parts += 1
        _require(self._parts <= MOST_PARTS, f"it has more than {MOST_PARTS} parts. Shorten it.")
        _require(depth <= DEEPEST, f"its references lead more than {DEEPEST} deep. Flatten it.")
        if schema is True:
            return 0
        _require(isinstance(schema, dict), f"{path} must be an object or true.")
        if "$ref" in schema:
            _only(schema, path, {"$ref"})
            return self._follow(schema["$ref"], path, depth, chain)
        if "anyOf" in schema:
            _only(schema, path, {"anyOf"})
            options = enumerate(_filled_list(schema, "anyOf", path))
            return sum(self.visit(each, f"{path}/anyOf/{index}", depth + 1, chain) for index, each in options)
        if "const" in schema or "enum" in schema:
            _check_literals(schema, path)
            cost = guided_schema_costs.of_literals(schema)
            self.costs[guided_schema_costs.LITERALS] += cost
            return cost
        for place, part in _parts_of(schema, path):
            self.visit(part, f"{path}/{place}", depth + 1, ())
        for cause, cost in guided_schema_costs.of_keywords(schema).items():
            self.costs[cause] += cost
        return 0

    def _follow(self, target: Any, path: str, depth: int, chain: tuple[str, ...]) -> float:
        plain = isinstance(target, str) and REFERENCE.fullmatch(target)
        _require(plain, f"{path}/$ref must be like #/$defs/name, in ASCII letters, digits and _.-")
        _require(target not in chain, f"{path}/$ref leads back to itself. Put it inside an object or array.")
        chain = (*chain, target)
        if chain in self._followed:
            self.costs[guided_schema_costs.LITERALS] += self._followed[chain]
            return self._followed[chain]
        self._followed[chain] = 0
        schema = self._root
        for key in target.split("/")[1:]:
            _require(
                isinstance(schema, dict) and key in schema, f"{path}/$ref names nothing. Define {target}."
            )
            schema = schema[key]
        self._followed[chain] = self.visit(schema, target, depth + 1, chain)
        return self._followed[chain]


def _only(schema: Schema, path: str, keywords: set[str]) -> None:
    if others := schema.keys() - keywords - ANNOTATIONS:
        fix = "Use anyOf." if min(others) == "oneOf" else "Remove it."
        raise _Unsafe(f"{path}/{min(others)} is not supported there. {fix}")


def _filled_list(schema: Schema, key: str, path: str) -> list[Any]:
    _require(isinstance(schema[key], list) and schema[key], f"{path}/{key} must be a list, and not empty.")
    return list(schema[key])


def _types(schema: Schema, path: str) -> list[str]:
    if "type" not in schema:
        return []
    types = [schema["type"]] if isinstance(schema["type"], str) else _filled_list(schema, "type", path)
    known = all(isinstance(name, str) and name in KEYWORDS for name in types)
    _require(known and len({*types}) == len(types), f"{path}/type takes {', '.join(KEYWORDS)}, each once.")
    return types


def _check_literals(schema: Schema, path: str) -> None:
    key = "const" if "const" in schema else "enum"
    _only(schema, path, {key, "type"})
    types = _types(schema, path) or [*PYTHON_TYPES, "null"]
    for value in [schema[key]] if key == "const" else _filled_list(schema, key, path):
        fits = (
            "null" in types if value is None else any(type(value) in PYTHON_TYPES.get(t, ()) for t in types)
        )
        _require(fits, f"{path}/{key} takes only strings, numbers, booleans and null that fit its type.")


def _parts_of(schema: Schema, path: str) -> Iterator[tuple[str, Any]]:
    """Checks a schema's own keywords, and yields the schemas inside it."""
    types = _types(schema, path)
    _require(types or "properties" not in schema, f"{path} has properties. Give it the type object.")
    unbounded = KEYWORDS["integer"] if "number" in types else set()
    _only(schema, path, {"type"}.union(*(KEYWORDS[name] for name in types)) - unbounded)
    fewest = _whole(schema, path, "minItems", 0, MOST_ITEMS, 0)
    _whole(schema, path, "maxItems", max(fewest, 1), MOST_ITEMS, MOST_ITEMS)
    _check_bounds(schema, path)
    if "format" in schema:
        _require(schema["format"] in FORMATS, f"{path}/format takes {', '.join(FORMATS)}.")
    if "items" in schema:
        yield "items", schema["items"]
    else:
        _require(not schema.keys() & {"minItems", "maxItems"}, f"{path} counts its items. Give it `items`.")
    properties, required = schema.get("properties", {}), schema.get("required", [])
    _require(isinstance(properties, dict), f"{path}/properties must be an object.")
    listed = isinstance(required, list) and all(isinstance(n, str) and n in properties for n in required)
    _require(listed, f"{path}/required must list names that are in its properties.")
    for name, part in properties.items():
        cause = "has a name with a quote, a backslash or a control character. Rename it."
        _require(not UNSAFE_NAME.search(name), f"{path}/properties {cause}")
        yield f"properties/{name}", part
    if schema.get("additionalProperties", False) is not False:
        yield "additionalProperties", schema["additionalProperties"]


def _whole(schema: Schema, path: str, key: str, least: int, most: int, default: int) -> int:
    if key not in schema:
        return default
    value = schema[key]
    fits = type(value) is int and least <= value <= most
    _require(fits, f"{path}/{key} must be a whole number from {least} to {most}.")
    return int(value)


def _check_bounds(schema: Schema, path: str) -> None:
    def bound(key: str, default: int) -> int:
        return _whole(schema, path, key, 0, LARGEST_BOUND, default)

    for pair in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        _require(not schema.keys() >= {*pair}, f"{path} has both {' and '.join(pair)}. Remove one.")
    least = bound("minimum", bound("exclusiveMinimum", -(2**63)) + 1)
    most = bound("maximum", bound("exclusiveMaximum", 2**63) - 1)
    _require(least <= most, f"{path} allows no number. Widen its bounds.")
    # Without one, xgrammar takes every digit.
    _require(not 1 < least < 10 or most <= LARGEST_BOUND, f"{path} starts at {least}. Give it a maximum.")
