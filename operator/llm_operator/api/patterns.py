"""Estimates a deny pattern's cost without compiling it. The unit is one RE2 instruction."""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

# The largest pattern takes a third of a second to compile. The namespace's is for its distinct patterns together.
PATTERN_LIMIT, NAMESPACE_LIMIT = 600_000, 1_200_000
# RE2 needs up to 12 to compile an instruction, and keeps the states of its automata in the rest.
BYTES_PER_UNIT = 32
# So that a small pattern has room for states too.
_BASE = 2_000
# For the time that it takes to parse a class, and each Unicode property in it.
_CLASS, _PROPERTY = 100, 1_000
# Compiling is quadratic in the branches: a{1,1000}, 56 times over, takes 7 s.
_SQUARED_BRANCHES_PER_UNIT = 200

# These follow RE2's parser, so that nothing that it repeats can hide in what looks like a class.
_NAMED = r"\\[pP](?:\{[^}]*\}|.)|\\[dDsSwW]"
_ESCAPE = r"\\x\{[^}]*\}|\\x..|\\[0-7]{1,3}|\\."
_RANGE_END = rf"(?:-(?:{_ESCAPE}|[^]]))?"
_MEMBER = rf"\[:.*?:\]|{_NAMED}|(?:{_ESCAPE}|[^]]){_RANGE_END}"
_NUMBER = r"0|[1-9][0-9]{0,8}"
_TOKEN = re.compile(
    r"\\Q(?P<quoted>.*?)(?:\\E|\Z)"
    r"|(?P<flags>\(\?[-imsU]*\))"
    r"|(?P<open>\((?:\?[-imsU]*:|\?P?<[^>]*>)?)"
    rf"|(?P<repeat>[*+?]|\{{(?P<least>{_NUMBER})(?:,(?P<most>{_NUMBER})?)?\}})\??"
    rf"|(?P<set>\[\^?+(?:\]{_RANGE_END})?+(?>{_MEMBER})*+\]|{_NAMED}|(?=\\\w)(?:{_ESCAPE})|\.)"
    r"|\\?.",
    re.DOTALL,
)
_IGNORES_CASE = re.compile(r"\(\?[msU]*i")


class Unusable(Exception):
    """RE2 rejected the pattern. The message is RE2's own."""


def compile_pattern(pattern: str, most_bytes: int) -> Any:
    import re2  # only deployments with a filter need it

    options = re2.Options()
    options.log_errors, options.never_capture, options.max_mem = False, True, most_bytes
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        cause = error.args[0]
        raise Unusable(cause.decode(errors="replace") if isinstance(cause, bytes) else cause) from None
    finally:
        re2.purge()  # its own cache would keep 128 programs of any size


@functools.lru_cache(maxsize=4096)
def syntax_error(pattern: str) -> str | None:
    """With so little memory RE2 parses the pattern, and gives up at the first instruction."""
    try:
        compile_pattern(pattern, 16)
    except Unusable as error:
        return None if str(error).startswith("pattern too large") else str(error)
    return None


def is_valid(pattern: str) -> bool:
    """As the API server judges it, which knows nothing of sizes."""
    if syntax_error(pattern):
        return False
    size = size_of(pattern)
    return size > PATTERN_LIMIT or not compile_pattern(pattern, size * BYTES_PER_UNIT).search("")


@functools.lru_cache(maxsize=4096)
def _instructions(characters: str) -> int:
    try:
        return max(1, int(compile_pattern(characters, 1 << 20).programsize) - 4)  # every program has 4 more
    except Unusable:
        return 1  # the whole pattern is refused for its syntax


@dataclass
class _Part:
    instructions: int = 0
    branches: int = 0


@functools.lru_cache(maxsize=4096)
def size_of(pattern: str) -> int:
    """An estimate from above, of both memory and time. RE2 writes out each repetition in full."""
    folds = bool(_IGNORES_CASE.search(pattern))
    parsing = _BASE + _PROPERTY * pattern.lower().count(r"\p")
    groups = [[_Part()]]
    for token in _TOKEN.finditer(pattern):
        parts = groups[-1]
        if token["repeat"]:
            least = int(token["least"] or 0)
            copies, last = max(1, least, int(token["most"] or 0)), parts[-1]
            optional = max(1, copies - least)
            parts[-1] = _Part(last.instructions * copies + 2 * optional, last.branches * copies + optional)
        elif token["open"]:
            groups.append([_Part()])
        elif token[0] == ")" and len(groups) > 1:
            inner = _total(groups.pop())
            groups[-1].append(inner)
        elif token[0] == "|":
            parts.append(_Part(2, 1))
        elif token["set"]:
            parsing += _CLASS
            parts.append(_Part(max(_instructions(flag + token[0]) for flag in {"", "(?i)" * folds})))
        elif not token["flags"]:
            text = token[0][-1] if token["quoted"] is None else token["quoted"]
            parts += (_Part(_literal_instructions(each, folds=folds)) for each in text)
    whole = _total(part for parts in groups for part in parts)
    return parsing + whole.instructions + whole.branches**2 // _SQUARED_BRANCHES_PER_UNIT


def _literal_instructions(character: str, *, folds: bool) -> int:
    """A letter has up to four cases: k has the Kelvin sign."""
    return len(character.encode(errors="replace")) * (5 if folds else 1)


def _total(parts: Iterable[_Part]) -> _Part:
    total = _Part()
    for part in parts:
        total.instructions += part.instructions
        total.branches += part.branches
    return total
