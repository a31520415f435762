"""Kubernetes quantities. The Kubernetes client can parse them too, but takes a second to import."""

import math
import re
from decimal import Decimal

MIB = 2**20
_SCALES = {"": Decimal(1), "m": Decimal("0.001")}
_SCALES |= {letter: Decimal(1000) ** power for power, letter in enumerate("kMGTPE", start=1)}
_SCALES |= {f"{letter}i": Decimal(1024) ** power for power, letter in enumerate("KMGTPE", start=1)}
_QUANTITY = re.compile(rf"(\d+(?:\.\d+)?(?:[eE]\d{{1,2}})?)({'|'.join(_SCALES)})")


def parse_quantity(quantity: str | int) -> Decimal:
    if not (match := _QUANTITY.fullmatch(str(quantity))):
        raise ValueError(f"{quantity!r} is not a quantity such as 8 or 64Gi")
    return Decimal(match[1]) * _SCALES[match[2]]


def to_mib(quantity: str | int) -> int:
    return int(parse_quantity(quantity) / MIB)


def to_millicores(quantity: str | int) -> int:
    """Rounded up, as Kubernetes does."""
    return math.ceil(parse_quantity(quantity) * 1000)


def canonical(quantity: str | int) -> str:
    """The canonical form: a whole number, with the largest suffix that leaves it whole."""
    thousandths = to_millicores(quantity)
    if not thousandths:
        return "0"
    # The API's pattern has no exa.
    steps = {suffix: int(scale * 1000) for suffix, scale in _SCALES.items() if not suffix.startswith("E")}
    suffix = max((each for each in steps if thousandths % steps[each] == 0), key=steps.__getitem__)
    return f"{thousandths // steps[suffix]}{suffix}"
