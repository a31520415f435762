"""Parses the `labelSelector` query parameter."""

import re
from collections.abc import Callable, Mapping

_KEY, _VALUE = r"[\w./-]+", r"[\w.-]*"
_REQUIREMENT = re.compile(
    rf"(?P<absent>!)\s*(?P<missing>{_KEY})|(?P<key>{_KEY})"
    rf"(?:\s*(?P<sign>==?|!=)\s*(?P<value>{_VALUE})|\s+(?P<operator>in|notin)\s*\((?P<values>[\w.,\s-]*)\))?"
)
_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^()]*\))")

Selector = Callable[[Mapping[str, str]], bool]


def _requirement(text: str) -> Selector:
    found = _REQUIREMENT.fullmatch(text.strip())
    if not found:
        raise ValueError(f"{text!r} is not a label requirement")
    key = found["key"] or found["missing"]
    negated = bool(found["absent"]) or found["sign"] == "!=" or found["operator"] == "notin"
    if not (found["sign"] or found["operator"]):
        return lambda labels: (key in labels) != negated
    values = {value.strip() for value in (found["value"] or found["values"] or "").split(",")}
    return lambda labels: (labels.get(key) in values) != negated


def parse_selector(text: str) -> Selector:
    requirements = [_requirement(part) for part in _COMMA_OUTSIDE_BRACKETS.split(text)] if text else []
    return lambda labels: all(holds(labels) for holds in requirements)
