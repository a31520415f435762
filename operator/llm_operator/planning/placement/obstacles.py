"""Why one option cannot work."""

import math
from dataclasses import dataclass

from llm_operator.runtimes.protocol import Objection


@dataclass(frozen=True)
class Obstacle(Objection):
    """`message` goes on from the option's name, as in "needs 4 GPUs". Only a refusal adds the advice."""

    advice: str = ""
    # How many times too slow or too small it is for the objective.
    factor: float = math.inf


def from_sentences(objection: Objection) -> Obstacle:
    """A backend states the cause, and then the fix."""
    cause, _, advice = objection.message.partition(". ")
    return Obstacle(objection.reason, f"is ruled out: {cause.rstrip('.')}", advice)
