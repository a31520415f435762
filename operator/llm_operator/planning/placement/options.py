"""An option: one kind of GPU, with one tensor and pipeline parallel split."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from llm_operator.api.deployment import Gpu
from llm_operator.api.plan import GpuPlan, Gpus, Link, NodeRequirement, Plan
from llm_operator.api.settings import Platform, RuntimeImage
from llm_operator.hardware.offers import SHARED_KINDS, Offer
from llm_operator.planning.fleet import claims, drivers
from llm_operator.planning.fleet.gpu_kinds import Fleet, Host, same_gpus
from llm_operator.runtimes.protocol import Recipe

SPLIT_SIZES = (1, 2, 4, 8)
LINKS_BEST_FIRST: tuple[Link, ...] = ("Guaranteed", "BestEffort", "None")
_LINK_NAMES = {"Guaranteed": "NVLink", "BestEffort": "NVLink if free", "None": "PCIe"}
_KIND_NAMES = {"TimeSliced": " time-sliced share", "MPS": " MPS share"}


class EngineTarget(NamedTuple):
    """The GPUs and the split that an engine is built for. Any other needs a new engine."""

    product: str
    mig_profile: str | None
    tensor_parallel: int
    pipeline_parallel: int
    nodes: int

    @classmethod
    def of(cls, gpu: GpuPlan) -> "EngineTarget":
        return cls(gpu.product, gpu.mig_profile, gpu.tensor_parallel, gpu.pipeline_parallel, gpu.nodes)


@dataclass(frozen=True)
class Option:
    fleet: Fleet
    offer: Offer
    recipe: Recipe
    link: Link

    @property
    def count(self) -> int:
        """Of one pod's GPUs."""
        return self.recipe.ranks // self.recipe.nodes

    @property
    def target(self) -> EngineTarget:
        offer, recipe = self.offer, self.recipe
        return EngineTarget(
            offer.product, offer.mig_profile, recipe.tensor_parallel, recipe.pipeline_parallel, recipe.nodes
        )

    @property
    def price(self) -> float:
        return round(self.offer.price * self.recipe.ranks, 6)

    @property
    def assumes_nvlink(self) -> bool:
        """On an SXM board with no label."""
        return self.link != "None" and self.offer.nvlink_assumed

    def counts_on_nvlink(self, gpu: Gpu) -> bool:
        """In an estimate. Where labels show unlinked pairs it does not count, unless spec.gpu.nvlink is Required."""
        return self.link == "Guaranteed" or self.assumes_nvlink or gpu.nvlink == "Required"

    def has_gpus_of(self, gpu: GpuPlan) -> bool:
        """Whether pods that were planned for `gpu` could stay where they are."""
        offer = self.offer
        same_sharing = offer.kind == gpu.kind or not (offer.kind in SHARED_KINDS or gpu.kind in SHARED_KINDS)
        same_link = self.count == 1 or self.link == gpu.nvlink
        same_source = offer.pool == gpu.pool and bool(offer.claim) == bool(gpu.claim)
        return self.target == EngineTarget.of(gpu) and same_source and same_sharing and same_link

    @property
    def name(self) -> str:
        return name_of(self.offer, self.count, self.recipe, self.link)


def link_on(offer: Offer, ranks: int, gpu: Gpu) -> Link:
    if ranks == 1 or gpu.nvlink == "Ignored" or offer.nvlink_group < ranks:
        return "None"
    if offer.nvlink_assumed:
        return "None" if gpu.nvlink == "Required" else "BestEffort"
    return "Guaranteed" if offer.nvlink_all else "BestEffort"


def as_linked_before(option: Option, previous: Plan | None) -> Option:
    """The link is part of a revision's name, and an assumption is no reason to restart pods."""
    present = previous and previous.gpu
    if option.assumes_nvlink and present and replace(option, link="None").has_gpus_of(present):
        return replace(option, link="None")
    return option


def nodes_for(option: Option, gpu: Gpu) -> dict[tuple[Offer, Host], int]:
    """How many nodes of each kind have a pod's GPUs, with at least the option's links."""
    order, wanted = LINKS_BEST_FIRST.index, same_gpus(option.offer)
    return {
        (offer, host): nodes
        for (offer, host), nodes in option.fleet.node_counts.items()
        if same_gpus(offer) == wanted
        and offer.count >= option.count
        and (not offer.claim or offer.can_give(option.count))
        and order(link_on(offer, option.count, gpu)) <= order(option.link)
        # Pods of a plan that was made from labels require them.
        and (option.link == "None" or option.assumes_nvlink or not offer.nvlink_assumed)
    }


def gpus_of(
    offer: Offer, count: int, image: RuntimeImage, fleet: Fleet, platform: Platform, nodes: int = 1
) -> Gpus:
    requirements = [NodeRequirement(key=key, operator="DoesNotExist") for key in offer.absent_labels]
    alike = [other for other in (*fleet.servers, *fleet.builders) if same_gpus(other) == same_gpus(offer)]
    requirements += drivers.requirements(image, offer, alike)
    gpus = Gpus(
        product=offer.product,
        kind=offer.kind,
        resource=offer.resource,
        mig_profile=offer.mig_profile,
        count=count,
        compute_capability=offer.compute_capability,
        pool=offer.pool,
        node_selector=dict(offer.selector),
    )
    tolerations = next((pool.tolerations for pool in platform.gpu_pools if pool.name == offer.pool), [])
    claim = claims.claim_for(offer, count, nodes, image, alike)
    optional = {"node_requirements": requirements, "tolerations": tolerations, "claim": claim}
    return gpus.replace(**{name: value for name, value in optional.items() if value})


def gpu_plan(option: Option, image: RuntimeImage, platform: Platform) -> GpuPlan:
    recipe = option.recipe
    split = {"tensorParallel": recipe.tensor_parallel, "pipelineParallel": recipe.pipeline_parallel}
    split |= {"nodes": recipe.nodes} if recipe.nodes > 1 else {}
    split |= {"expertParallel": True} if recipe.expert_parallel else {}
    split |= {"nvlinkAssumed": True} if option.assumes_nvlink else {}
    gpus = gpus_of(option.offer, option.count, image, option.fleet, platform, recipe.nodes)
    return GpuPlan.from_json(gpus.to_json() | split | {"nvlink": option.link})


def name_of(
    unit: Offer | Gpus, count: int, split: Recipe | GpuPlan | None = None, link: Link = "None"
) -> str:
    text = f"{count} x {unit.product}" + (f" MIG {unit.mig_profile}" if unit.mig_profile else "")
    text += _KIND_NAMES.get(unit.kind, "") + (f" of pool {unit.pool}" if unit.pool else "")
    if split is None or count * split.nodes == 1:
        return f"{text} (DRA)" if unit.claim else text
    parts = [*(["DRA"] if unit.claim else []), f"TP {split.tensor_parallel}", f"PP {split.pipeline_parallel}"]
    parts += [f"EP {split.tensor_parallel}"] if split.expert_parallel else []
    parts += [_LINK_NAMES[link]] if count > 1 else []
    return (f"{split.nodes} nodes of " if split.nodes > 1 else "") + f"{text} ({', '.join(parts)})"


def tensor_sizes(gpu: Gpu) -> tuple[int, ...]:
    """Within a node, unless the spec says otherwise."""
    if gpu.tensor_parallel:
        return (gpu.tensor_parallel,)
    return SPLIT_SIZES[1:] if gpu.expert_parallel else SPLIT_SIZES


def describe(gpus: Gpus) -> str:
    """The same text as `Option.name`."""
    if not isinstance(gpus, GpuPlan):
        return name_of(gpus, gpus.count)
    return name_of(gpus, gpus.count, gpus, gpus.nvlink)


def describe_plan(plan: Plan) -> str:
    return " ".join(filter(None, (describe_choice(plan), plan.backend_reason, plan.caveat)))


def describe_choice(plan: Plan) -> str:
    if plan.gpu is None:
        return f"the {plan.backend} backend, with no GPU."
    return f"{plan.backend} on {describe(plan.gpu)}."


def capacity_name(unit: Offer | Gpus, link: Link) -> str:
    """Options with the same name compete for the same GPUs."""
    source = "DRA" if unit.claim else unit.pool or "nodes"
    return "/".join((unit.product, unit.mig_profile or unit.kind, source, link))
