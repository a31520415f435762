"""JSON's escapes, behind which a tool call, a tool's result or a guided answer may hide a denied text."""

import re

# The backslash goes first, so that it begins no other escape.
_SHORT = {"\\": r"\u005c", '"': '"', "/": "/", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}
_FIRST_HALF, _CODE = r"\\ud[89ab][0-9a-f]{2}", r"\\u[0-9a-f]{4}"
_LONGEST = len(r"\ud83e\udd85")
_ESCAPE = re.compile(
    rf"(?P<unfinished>(?:{_FIRST_HALF})?\\(?:u[0-9a-f]{{0,3}})?\Z|{_FIRST_HALF}\Z)"
    rf"|{_FIRST_HALF}{_CODE}|{_CODE}|\\.",
    re.IGNORECASE,
)


def unescaped(text: str) -> str:
    """Any text will do. It makes no object for each escape, as a prompt may have millions."""
    if "\\" not in text:
        return text
    for letter, meaning in _SHORT.items():
        text = text.replace(f"\\{letter}", meaning)
    text = text.removesuffix("\\").encode("raw_unicode_escape").decode("raw_unicode_escape", "ignore")
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "ignore")


def length_of_last(count: int, text: str) -> int:
    """How much of the text's end stands for `count` characters."""
    text = text[-_LONGEST * (count + 2) :]
    start = len(text) - count
    for escape in reversed([*_ESCAPE.finditer(text)] if "\\" in text else []):
        if escape.end() <= start:
            break
        start -= len(escape[0]) - (0 if escape["unfinished"] else 1)
    return len(text) - start
