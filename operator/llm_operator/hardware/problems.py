"""Why a node, or one kind of GPU on it, cannot be used."""

from typing import NamedTuple


class Problem(NamedTuple):
    # Follows the node's name, as in "is cordoned".
    cause: str
    advice: str = ""

    def __str__(self) -> str:
        return f"{self.cause}; {self.advice}" if self.advice else self.cause
