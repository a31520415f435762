"""What the planner returns: a plan or a refusal, and the alternatives that it rejected."""

from dataclasses import dataclass, field

from llm_operator.api.plan import Plan
from llm_operator.hardware.offers import Offer
from llm_operator.runtimes.protocol import Objection


@dataclass(frozen=True)
class PlanResult:
    outcome: Plan | Objection
    # The best option on each other kind of GPU, and the nodes that were left out: a name, and why.
    rejected: list[tuple[str, str]] = field(default_factory=list)
    # The rest is set if no GPU fits. This is why, as one clause.
    why_no_gpu: str | None = None
    # The sentence about unusable nodes. It ends the final refusal, after any advice from other attempts.
    left_out_note: str = ""
    # GPUs that a quota or a Job's setting blocks, and that no other backend may take instead.
    withheld: frozenset[Offer] = frozenset()

    @property
    def objection(self) -> Objection:
        assert isinstance(self.outcome, Objection)
        return self.outcome

    @property
    def summary(self) -> str:
        """The refusal in short, for display. A backend's message gives the cause in its first sentence."""
        return self.why_no_gpu or self.objection.message.partition(". ")[0].rstrip(".")
