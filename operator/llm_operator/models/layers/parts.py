"""What a layer is made of."""

from collections.abc import Sequence
from typing import NamedTuple

from llm_operator.api.facts import LayerCache


class Linear(NamedTuple):
    """A matrix. A layer's first expert stands for all of them, as they share a format."""

    name: str
    inputs: int
    outputs: int
    copies: int = 1
    # Tensor parallelism does not split it.
    replicated: bool = False
    quantizable: bool = True

    @property
    def weights(self) -> int:
        return self.inputs * self.outputs * self.copies


class Mixer(NamedTuple):
    """The part of a layer that passes information between tokens: attention, or a recurrence."""

    linears: Sequence[Linear] = ()
    caches: Sequence[LayerCache] = ()
    # Tensor parallelism must divide it. 0: no limit besides the heads.
    head_groups: int = 0
