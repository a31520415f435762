"""Reads the types and shapes of tensors from the header of a safetensors file."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from llm_operator.models.files import MAX_JSON_BYTES, parse_json
from llm_operator.portable.report import Failure

_LENGTH_BYTES = 8


class Tensor(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    size: int

    @property
    def elements(self) -> int:
        return math.prod(self.shape)


def read_header(name: str, file_size: int, read: Callable[[int, int], bytes]) -> dict[str, Tensor]:
    """`read(start, length)` gives bytes of the file."""
    length = int.from_bytes(read(0, _LENGTH_BYTES), "little") if file_size > _LENGTH_BYTES else 0
    if not 0 < length <= min(MAX_JSON_BYTES, file_size - _LENGTH_BYTES):
        advice = "If it was cloned with git, run git lfs pull."
        raise Failure("ModelUnreadable", f"{name} is not a safetensors file. {advice}")
    header = parse_json(f"The header of {name}", read(_LENGTH_BYTES, length))
    header.pop("__metadata__", None)
    try:
        tensors = {key: _tensor(entry) for key, entry in header.items()}
    except (KeyError, TypeError, IndexError, ValueError, OverflowError) as error:
        raise Failure("ModelUnreadable", f"The header of {name} is malformed: {error!r}.") from error
    expected = _LENGTH_BYTES + length + sum(tensor.size for tensor in tensors.values())
    if file_size < expected:
        raise Failure(
            "ModelIncomplete", f"{name} has {file_size:,} of its {expected:,} bytes. Copy it again."
        )
    return tensors


def _tensor(entry: dict[str, Any]) -> Tensor:
    start, end = map(int, entry["data_offsets"])
    shape = tuple(map(int, entry["shape"]))
    if min(start, end - start, *shape) < 0:
        raise ValueError("a size is negative")
    return Tensor(str(entry["dtype"]), shape, end - start)
