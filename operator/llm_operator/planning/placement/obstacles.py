"""Why one option cannot work."""

import math
from dataclasses import dataclass

from llm_operator.runtimes.protocol import Objection


@dataclass(frozen=True)
class Obstacle(Objection):
    """`message` follows the option's name, as in "needs 4 GPUs". Only a refusal adds the advice."""

    advice: str = ""
    # How many times too slow or too small it is for the objective.
    factor: float = math.inf
