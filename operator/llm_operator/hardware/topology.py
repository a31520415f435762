"""Reads a node's NVLink topology from the matrix that `nvidia-smi topo -m` prints."""

import itertools
import re
import reprlib
from typing import NamedTuple

from llm_operator.portable.nvlink import Topology

MAX_GPUS = 32
SELF = "X"
PCIE_PATHS = ("PIX", "PXB", "PHB", "NODE", "SYS", "SOC")
_GPU = re.compile(r"GPU[0-9]+")
_NVLINK = re.compile(r"NV[1-9][0-9]*")
# The header is underlined. Pasting often drops the escape character, or spells it otherwise.
_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|(?:\^\[|\ufffd)?\[[0-9;]+m")


class BadMatrix(Exception):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line = line


class _Line(NamedTuple):
    number: int
    words: list[str]


def parse(text: str) -> Topology:
    """Only lines that begin with a GPU's name count, so prompts, NICs' rows and legends may be anywhere."""
    lines = (_Line(n, _ESCAPE.sub("", line).split()) for n, line in enumerate(text.splitlines(), start=1))
    matrix = [line for line in lines if line.words and _GPU.fullmatch(line.words[0])]
    if not matrix:
        raise BadMatrix(1, "no GPU matrix found. Give the output of `nvidia-smi topo -m`, as UTF-8 text.")
    header, *rows = matrix
    count = _count_columns(header)
    cells = [_cells(row, gpu, count) for gpu, row in enumerate(rows[:count])]
    if len(rows) < count:
        problem = f"the header names {count} GPUs, but the row of GPU{len(rows)} is missing."
        raise BadMatrix(matrix[-1].number, f"{problem} Give the whole output.")
    if len(rows) > count:
        problem = f"the matrix ended with GPU{count - 1}, but more follows."
        raise BadMatrix(rows[count].number, f"{problem} Give one node's output, once.")
    pairs = list(itertools.combinations(range(count), 2))
    for a, b in pairs:
        if cells[a][b] != cells[b][a]:
            problem = f"GPU{b} to GPU{a} is {cells[b][a]}, but line {rows[a].number} has {cells[a][b]}."
            raise BadMatrix(rows[b].number, f"{problem} Give the output unedited.")
    return Topology(count, frozenset((a, b) for a, b in pairs if _NVLINK.fullmatch(cells[a][b])))


def _count_columns(header: _Line) -> int:
    names = list(itertools.takewhile(_GPU.fullmatch, header.words))
    if SELF in header.words or names != [f"GPU{gpu}" for gpu in range(len(names))]:
        raise BadMatrix(header.number, "expected the header: GPU0, GPU1 and so on. Give the whole output.")
    if len(names) > MAX_GPUS:
        raise BadMatrix(header.number, f"{len(names)} GPUs are more than the limit of {MAX_GPUS}.")
    return len(names)


def _cells(row: _Line, gpu: int, count: int) -> list[str]:
    name, *cells = row.words[: count + 1]
    if name != f"GPU{gpu}":
        raise BadMatrix(row.number, f"expected the row of GPU{gpu}. Give the whole output, in its order.")
    if len(cells) < count:
        raise BadMatrix(row.number, f"{name} has {len(cells)} of its {count} cells. Keep a row on one line.")
    for peer, cell in enumerate(cells):
        if not (cell == SELF if peer == gpu else cell in PCIE_PATHS or _NVLINK.fullmatch(cell)):
            expected = SELF if peer == gpu else f"NV and a number, or one of {', '.join(PCIE_PATHS)}"
            problem = f"{name} to GPU{peer} is {reprlib.repr(cell)}"
            raise BadMatrix(row.number, f"{problem}; `nvidia-smi topo -m` prints {expected}.")
    return cells
