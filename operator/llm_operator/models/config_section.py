"""One section of config.json, read as transformers reads it."""

import functools
import json
from collections.abc import Mapping
from importlib import resources
from typing import Any

from llm_operator.portable.report import Failure


@functools.cache
def _class_defaults() -> dict[str, dict[str, Any]]:
    """By model type. scripts/record_model_defaults.py writes the file."""
    defaults: dict[str, dict[str, Any]] = json.loads(
        (resources.files(__package__) / "defaults.json").read_bytes()
    )
    return defaults


class Settings:
    """A key that is left out takes the default of the model type's class. One that is null has no value."""

    def __init__(self, values: Mapping[str, Any], model_type: str = "", file: str = "config.json") -> None:
        self.given = {key: value for key, value in values.items() if value is not None}
        self.model_type, self._file = model_type, file
        self._defaults = {
            key: value for key, value in _class_defaults().get(model_type, {}).items() if key not in values
        }

    def _find(self, names: tuple[str, ...]) -> tuple[str, Any]:
        """Families give different names to one setting."""
        found = (
            (name, each[name]) for each in (self.given, self._defaults) for name in names if name in each
        )
        return next(found, (names[0], None))

    def get(self, *names: str, default: Any = None) -> Any:
        value = self._find(names)[1]
        return default if value is None else value

    def number(self, *names: str, default: int | None = None) -> int:
        name, value = self._find(names)
        if value is None:
            if default is None:
                raise Failure(
                    "UnsupportedArchitecture", f"{self._file} has no {name}: is this a language model?"
                )
            return default
        if type(value) is not int or not (0 if default == 0 else 1) <= value < 2**31:
            raise self.malformed(name, "a positive whole number")
        return value

    def items(self, *names: str) -> list[Any]:
        name, value = self._find(names)
        if not isinstance(value, list | None):
            raise self.malformed(name, "a list")
        return value or []

    def section(self, *names: str) -> dict[str, Any]:
        name, value = self._find(names)
        if not isinstance(value, dict | None):
            raise self.malformed(name, "an object")
        return value or {}

    def malformed(self, name: str, expected: str) -> Failure:
        return Failure(
            "ModelUnreadable", f"{name} in {self._file} must be {expected}, not {self.get(name)!r:.80}."
        )
