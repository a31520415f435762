"""Checks a user's extra arguments against the flags that a program may be given."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from llm_operator.runtimes.protocol import Objection


@dataclass(frozen=True)
class Value:
    """The values that a flag takes: a pattern, and a description for error messages."""

    pattern: str
    description: str


# None stands for a switch, which takes no value.
Flags = Mapping[str, Value | None]

COUNT = Value(r"0|[1-9][0-9]{0,8}", "a whole number of at most 9 digits")
POSITIVE = Value(r"[1-9][0-9]{0,8}", "a whole number above 0 of at most 9 digits")


def one_of(*choices: str) -> Value:
    return Value("|".join(map(re.escape, choices)), f"one of {', '.join(choices)}")


def as_argv(flags: Mapping[str, object]) -> list[str]:
    return [str(word) for pair in flags.items() for word in pair]


class BadArgument(ValueError):
    pass


def parse(arguments: list[str], flags: Flags, advice: Mapping[str, str] = {}) -> dict[str, str | None]:
    """Reads `--flag=value`, `--flag value` and switches. The last value of a flag counts.

    `advice` says what to do in place of a flag that is not allowed.
    """
    found: dict[str, str | None] = {}
    remaining = iter(arguments)
    for argument in remaining:
        flag, equals, text = argument.partition("=")
        if flag not in flags:
            allowed = f"Give one argument per item, from: {', '.join(flags)}." if flags else "It takes none."
            raise BadArgument(f"{flag[:40]!r} is not allowed. {advice.get(flag.partition(' ')[0], allowed)}")
        value = flags[flag]
        if value is None:
            if equals:
                raise BadArgument(f"{flag} takes no value.")
            found[flag] = None
            continue
        text = text if equals else next(remaining, "")
        if not re.fullmatch(value.pattern, text):
            raise BadArgument(f"{flag} takes {value.description}, not {text[:40]!r}.")
        found[flag] = text
    return found


def given(arguments: list[str], flags: Flags, flag: str) -> str | None:
    """The value of one flag. A revision that an earlier release planned may hold flags that are now refused."""
    try:
        return parse(arguments, flags).get(flag)
    except BadArgument:
        return None


def check(field: str, arguments: list[str], flags: Flags, advice: Mapping[str, str] = {}) -> Objection | None:
    try:
        parse(arguments, flags, advice)
    except BadArgument as error:
        return Objection("UnsupportedOption", f"{field}: {error}")
    return None
