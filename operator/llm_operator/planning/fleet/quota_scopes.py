"""Which of our pods a ResourceQuota counts, as Kubernetes' quota evaluator decides it."""

from typing import NamedTuple

from llm_operator.api.schema import Object


class Scope(NamedTuple):
    name: str
    operator: str = "Exists"
    values: tuple[str, ...] = ()

    def matches(self, priority_class: str | None, *, has_deadline: bool) -> bool:
        if self.name == "PriorityClass":
            found = (
                priority_class in self.values if self.operator in ("In", "NotIn") else bool(priority_class)
            )
            return found == (self.operator in ("In", "Exists"))
        # Every pod of ours requests resources, and none has an affinity to pods of another namespace.
        return self.name in ("NotBestEffort", "Terminating" if has_deadline else "NotTerminating")


def scopes_of(spec: Object) -> tuple[Scope, ...]:
    """A pod must match all of them."""
    expressions = (spec.get("scopeSelector") or {}).get("matchExpressions") or []
    return (
        *(Scope(name) for name in spec.get("scopes") or []),
        *(
            Scope(each["scopeName"], each["operator"], tuple(each.get("values") or ()))
            for each in expressions
        ),
    )
