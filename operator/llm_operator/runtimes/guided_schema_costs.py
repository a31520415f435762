"""Estimates how long xgrammar takes to compile a JSON Schema, while the engine's whole batch waits.

In milliseconds of one core for 49,152 tokens. scripts/time_schemas.py compares them with xgrammar itself.
"""

import json
from collections.abc import Mapping
from typing import Any

BUDGET = 1000
PART = 0.5
# Any optional property may follow any earlier one.
PAIR_OF_OPTIONALS = 0.025
NAME_BYTE, LITERAL_BYTE = 0.03, 0.014
FORMATS = {"email": 65, "ipv6": 32, "hostname": 16}
OTHER_FORMAT = 2.5
# It writes out each item of a counted array, up to a point.
COUNTED_ITEM, COUNTED_ARRAY = 0.3, 65

OPTIONALS = "its many optional properties. Require them and allow null, or spread them over several objects"
NAMES = "the number and length of its properties' names. Shorten it"
LITERALS = "its enum and const values, which count at every use. Shorten them"
FORMATTED = "its string formats. Remove some"
COUNTS = "its arrays' minItems and maxItems. Lower or remove some"


def of_literals(schema: Mapping[str, Any]) -> float:
    values = [schema["const"]] if "const" in schema else schema["enum"]
    return LITERAL_BYTE * len(json.dumps(values, ensure_ascii=False).encode())


def of_keywords(schema: Mapping[str, Any]) -> dict[str, float]:
    """By cause, for a schema that is known to be well-formed. The schemas inside it are not counted."""
    names = schema.get("properties", {})
    optional = len(names.keys() - schema.get("required", []))
    items = max(schema.get("minItems", 0), schema.get("maxItems", 0))
    return {
        OPTIONALS: PAIR_OF_OPTIONALS * optional**2,
        NAMES: PART + NAME_BYTE * len("".join(names).encode()),
        FORMATTED: FORMATS.get(schema["format"], OTHER_FORMAT) if "format" in schema else 0,
        COUNTS: min(COUNTED_ITEM * items, COUNTED_ARRAY),
    }


def check_budget(costs: Mapping[str, float]) -> str | None:
    if sum(costs.values()) <= BUDGET:
        return None
    return f"it would take too long to compile, mostly for {max(costs, key=costs.__getitem__)}."
