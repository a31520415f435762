"""Matches the language that a request names to a model's own codes."""

from collections.abc import Collection
from typing import NamedTuple

from llm_operator.openai_api.errors import ApiError, invalid

SOURCE, TARGET = "source_language", "target_language"
DEFAULT_FIELDS = {SOURCE: "sourceLanguage", TARGET: "targetLanguage"}
# mBART writes XX where a language belongs to no one country.
ANY_REGION = ("", "xx")


class Direction(NamedTuple):
    source: str | None = None
    target: str | None = None


def find_language(name: str, known: Collection[str], param: str) -> str:
    """`zh` and `zh-cn` find zh_CN, and `en-US` finds en_XX or en. `zh-TW` does not find zh_CN."""
    if not known:
        raise invalid(param, "this model has no languages to choose from. Leave it out.")
    language, region = _parts(name)
    regions = {code: _parts(code)[1] for code in known if _parts(code)[0] == language}
    exact = [code for code, own in regions.items() if own == region]
    found = exact or [code for code, own in regions.items() if not region or own in ANY_REGION]
    if len(found) != 1:
        cause = "is ambiguous" if found else "is unknown to this model"
        raise invalid(param, f"{name[:32]!r} {cause}. Use one of: {_listed(found or known)}.")
    return found[0]


def missing_language(known: Collection[str], param: str) -> ApiError:
    default = f"spec.serving.defaults.{DEFAULT_FIELDS[param]}"
    return invalid(param, f"is required here or in {default}. Use one of: {_listed(known)}.")


def _parts(code: str) -> tuple[str, str]:
    language, _, region = code.lower().replace("-", "_").partition("_")
    return language, region


def _listed(codes: Collection[str]) -> str:
    return ", ".join(sorted(codes))
