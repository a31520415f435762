"""All that a plan is made from."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from llm_operator.api.deployment import DeploymentSpec
from llm_operator.api.facts import ModelFacts
from llm_operator.api.plan import Plan
from llm_operator.api.quantities import parse_quantity, to_mib, to_millicores
from llm_operator.api.schema import Object
from llm_operator.api.settings import Platform
from llm_operator.hardware.nodes import Node
from llm_operator.hardware.offers import RESOURCE
from llm_operator.planning.fleet.quota_scopes import Scope, scopes_of

_HOST_KEYS = re.compile(r"(?:(requests|limits)\.)?(cpu|memory)")


@dataclass(frozen=True)
class Allowance:
    """What a ResourceQuota leaves of one resource. Memory is in MiB, and CPU in millicores."""

    quota: str
    free: int
    hard: int
    scopes: tuple[Scope, ...] = ()


@dataclass(frozen=True)
class Request:
    spec: DeploymentSpec
    facts: ModelFacts
    nodes: Sequence[Node]
    platform: Platform
    allowances: Mapping[str, Allowance] = field(default_factory=dict)
    # The store's claim is ReadWriteOnce, so the plan must name one of the nodes.
    single_node: bool = False
    # The cluster has the LeaderWorkerSet CRD, without which a replica stays on one node.
    has_leader_worker_set: bool = True
    # A plan whose image and GPUs win if they still fit, so that no rebuild is needed.
    previous: Plan | None = None
    # GPUs, by `options.capacity_name`, to take only when nothing else fits.
    passed_over: Collection[str] = ()

    def allowance(self, resource: str, *, job: bool) -> Allowance | None:
        """The tightest of those that count this deployment's Jobs, or else its serving pods."""
        priority_class = (self.spec.build if job else self.spec.pod).priority_class_name
        counting = (
            allowance
            for key, allowance in self.allowances.items()
            if key.partition(" ")[0] == resource
            and all(scope.matches(priority_class, has_deadline=job) for scope in allowance.scopes)
        )
        return min(counting, key=_tightness, default=None)


def _tightness(allowance: Allowance) -> tuple[int, str]:
    return allowance.free, allowance.quota


def read_allowances(quotas: Iterable[Object], own_use: Mapping[str, int]) -> dict[str, Allowance]:
    """The tightest by resource. One with scopes may not apply, so it is kept apart, as "RESOURCE QUOTA".

    `own_use` is what the deployment's pods hold now, which a new plan would free. Of CPU and memory only
    the hard limit counts: what other pods hold now is a reason to wait, not to refuse.
    """
    found: list[tuple[str, Allowance]] = []
    for quota in quotas:
        spec, used = quota.get("spec") or {}, (quota.get("status") or {}).get("used") or {}
        name, scopes = quota["metadata"]["name"], scopes_of(spec)
        for key, limit in (spec.get("hard") or {}).items():
            resource = key.removeprefix("requests.")
            if host := _HOST_KEYS.fullmatch(key):
                resource = f"{host[1] or 'requests'}.{host[2]}"
                free = hard = to_millicores(limit) if host[2] == "cpu" else to_mib(limit)
            elif key != resource and RESOURCE.fullmatch(resource):
                hard = int(parse_quantity(limit))
                others = int(parse_quantity(used.get(key, 0))) - own_use.get(resource, 0)
                free = max(hard - max(others, 0), 0)
            else:
                continue
            found.append((f"{resource} {name}" if scopes else resource, Allowance(name, free, hard, scopes)))
    return dict(sorted(found, key=lambda pair: _tightness(pair[1]), reverse=True))
