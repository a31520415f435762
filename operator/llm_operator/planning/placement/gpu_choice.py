"""Ranks every way to run the model on the cluster's GPUs, and picks the best."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, cast

from llm_operator.api.deployment import DeploymentSpec, Gpu
from llm_operator.api.plan import Plan
from llm_operator.api.settings import RuntimeImage
from llm_operator.hardware.catalogue import Catalogue
from llm_operator.hardware.offers import Offer
from llm_operator.hardware.pools import catalogue_of, pool_as_node
from llm_operator.hardware.problems import Problem
from llm_operator.planning import engine_defaults, refusals
from llm_operator.planning.fleet import gpu_kinds
from llm_operator.planning.placement import expert_parallel, multi_node, options
from llm_operator.planning.placement.calibration_gpus import AMPERE
from llm_operator.planning.placement.feasibility import plan_option
from llm_operator.planning.placement.obstacles import Obstacle
from llm_operator.planning.placement.options import SPLIT_SIZES, EngineTarget, Option
from llm_operator.planning.request import Request
from llm_operator.planning.result import PlanResult
from llm_operator.runtimes.protocol import Objection, Recipe, Runtime

_NO_POOLS = Problem("has no node to hold the store's ReadWriteOnce PVC", "use a ReadWriteMany PVC")


class _Rank(NamedTuple):
    """The lowest wins. _WHY_WORSE explains each field, for an option that ranks lower because of it."""

    passed_over: bool
    needs_rebuild: bool
    moves: bool
    product_order: int
    too_few: bool
    nodes: int
    over_pcie: bool
    price: float
    gpus: int
    link_order: int
    stages: int
    not_a_pool: bool
    tie: tuple[object, ...]


_WHY_WORSE = {
    "passed_over": "was tried, and no pod was scheduled in time",
    "needs_rebuild": "would need a new engine, and the present one still fits",
    "moves": "would move the pods, and the present GPUs still do",
    "product_order": "comes later in spec.gpu.products",
    "too_few": "has too few for all replicas",
    "nodes": "spans more nodes",
    "over_pcie": "would talk over PCIe",
    "gpus": "takes more GPUs for the same price",
    "link_order": "has worse links for the same price",
    "not_a_pool": "is no better than the pool, which can grow",
}


def choose_on_one_node(
    runtime: Runtime,
    images: Sequence[RuntimeImage],
    whole: Recipe,
    request: Request,
    withheld: frozenset[Offer],
) -> PlanResult:
    gpu = request.spec.gpu
    recipes = [
        expert_parallel.decide(
            replace(whole, tensor_parallel=tensor, pipeline_parallel=pipeline), gpu, runtime
        )
        for tensor in options.tensor_sizes(gpu)
        for pipeline in ((gpu.pipeline_parallel,) if gpu.pipeline_parallel else SPLIT_SIZES)
    ]
    legal = [recipe for recipe in recipes if not runtime.check_split(recipe)]
    if not legal:
        return PlanResult(cast(Objection, runtime.check_split(recipes[0])))
    if request.single_node:
        fleets = gpu_kinds.single_node_fleets(request.spec, request.nodes, catalogue_of(request.platform))
        pools_left_out = {_NO_POOLS: [f"pool {pool.name}" for pool in request.platform.gpu_pools]}
        fleets += [gpu_kinds.Fleet(left_out=pools_left_out)] if request.platform.gpu_pools else []
    else:
        fleets = [_whole_fleet(request)]
    return _best(_options(fleets, legal, request, withheld), fleets, legal, runtime, images, request)


def choose_group(
    runtime: Runtime,
    images: Sequence[RuntimeImage],
    whole: Recipe,
    request: Request,
    withheld: frozenset[Offer],
) -> PlanResult | None:
    """None if there is no such split, or no node for a part of it."""
    legal = multi_node.legal_recipes(whole, request.spec.gpu, runtime)
    fleets = [_whole_fleet(request)]
    candidates = [each for each in _options(fleets, legal, request, withheld) if each.offer.kind == "Whole"]
    return _best(candidates, fleets, legal, runtime, images, request) if candidates else None


def _whole_fleet(request: Request) -> gpu_kinds.Fleet:
    wanted = [*request.spec.pod.node_selector.items(), *request.spec.build.node_selector.items()]
    usable = [] if request.single_node else request.platform.gpu_pools
    pools = (pool_as_node(pool, request.nodes, wanted) for pool in usable)
    return gpu_kinds.fleet_of(request.spec, [*request.nodes, *pools], catalogue_of(request.platform))


def _best(
    candidates: Sequence[Option],
    fleets: Sequence[gpu_kinds.Fleet],
    legal: Sequence[Recipe],
    runtime: Runtime,
    images: Sequence[RuntimeImage],
    request: Request,
) -> PlanResult:
    catalogue, fitting, refused = catalogue_of(request.platform), [], []
    kept_plans = []
    if request.best_only and not request.previous:
        # With no plan to compare with, an option's rank is known before its plan is.
        for option in sorted(candidates, key=lambda option: _rank(option, None, request, catalogue)):
            if isinstance(found := plan_option(option, images, runtime, request), Plan):
                return PlanResult(
                    _finished(engine_defaults.grown(found, option, images, runtime, request), runtime)
                )
    for option in candidates:
        if kept := engine_defaults.with_kept_engine(option, images, runtime, request):
            kept_plans.append(kept)
        outcome = kept or plan_option(option, images, runtime, request)
        if isinstance(outcome, Plan):
            fitting.append((_rank(option, outcome, request, catalogue), option, outcome))
        else:
            refused.append((option, outcome))
    fitting.sort(key=lambda entry: entry[0])
    rejected, left_out = _rejected(fitting, refused) + _too_small(fleets, legal), refusals.left_out(fleets)
    if fitting:
        causes = [(nodes, problem.cause) for nodes, problem in left_out]
        _, option, plan = fitting[0]
        if not any(plan is each for each in kept_plans):
            plan = engine_defaults.grown(plan, option, images, runtime, request)
        return PlanResult(_finished(plan, runtime), rejected + causes)
    held_back = any(_is_fixable_setting(obstacle, request.spec) for _, obstacle in refused)
    supported = frozenset(option.offer for option, obstacle in refused if obstacle.reason != "UnsupportedGpu")
    return replace(
        refusals.refusal(refused, legal, fleets, runtime, request.spec),
        rejected=rejected + [(nodes, str(problem)) for nodes, problem in left_out],
        withheld=supported if held_back else frozenset(),
    )


def _finished(plan: Plan, runtime: Runtime) -> Plan:
    return plan if runtime.capabilities.runs_in_triton else plan.replace(own_server=True)


def _is_fixable_setting(obstacle: Obstacle, spec: DeploymentSpec) -> bool:
    """Whether the backend could run here, but for a quota or what the spec says of its Jobs."""
    if obstacle.reason == "HostTooSmall":
        return bool(spec.build.scratch or spec.build.resources.to_json())
    return obstacle.reason in ("QuotaExceeded", "NoGpu")


def _options(
    fleets: Sequence[gpu_kinds.Fleet], legal: Sequence[Recipe], request: Request, withheld: frozenset[Offer]
) -> list[Option]:
    spec = request.spec
    return [
        options.as_linked_before(
            Option(
                fleet,
                offer,
                _with_supported_dtype(offer, recipe, spec),
                options.link_on(offer, count, spec.gpu),
            ),
            request.previous,
        )
        for fleet in fleets
        for offer in fleet.servers
        if offer not in withheld
        for recipe in legal
        if offer.can_give(count := recipe.ranks // recipe.nodes)
    ]


def _with_supported_dtype(offer: Offer, recipe: Recipe, spec: DeploymentSpec) -> Recipe:
    """GPUs before Ampere have no bfloat16."""
    if offer.compute_capability < AMPERE and (spec.engine.dtype, recipe.options.dtype) == (
        "auto",
        "bfloat16",
    ):
        return replace(recipe, options=recipe.options.replace(dtype="float16"))
    return recipe


def _rank(option: Option, plan: Plan | None, request: Request, catalogue: Catalogue) -> _Rank:
    offer, recipe, spec, previous = option.offer, option.recipe, request.spec, request.previous
    present = previous and previous.gpu
    same_image = previous and plan and previous.image == plan.image
    timed = spec.objective and spec.objective.has_times
    return _Rank(
        passed_over=options.capacity_name(offer, option.link) in request.passed_over,
        needs_rebuild=not (same_image and present and option.target == EngineTarget.of(present)),
        moves=not (present and option.has_gpus_of(present)),
        product_order=gpu_kinds.product_order(spec.gpu, offer, catalogue) or 0,
        too_few=not offer.pool and _room_for_replicas(option, spec.gpu) < spec.least_replicas,
        nodes=recipe.nodes,
        # With times to keep, the estimate has already charged for PCIe.
        over_pcie=option.count > 1 and option.link == "None" and spec.gpu.nvlink == "Preferred" and not timed,
        price=option.price,
        gpus=recipe.ranks,
        link_order=options.LINKS_BEST_FIRST.index(option.link),
        stages=recipe.pipeline_parallel,
        not_a_pool=not offer.pool,
        # A ReadWriteOnce store goes to the node that its later users can do most with.
        tie=(
            option.name,
            # A claim for the least memory admits all devices of that name.
            offer.device_mib if offer.claim else 0,
            -offer.driver,
            -offer.nvlink_group,
            -offer.count,
            option.fleet.node or "",
            repr(offer),
        ),
    )


def _room_for_replicas(option: Option, gpu: Gpu) -> int:
    """If the nodes were empty."""
    alike = options.nodes_for(option, gpu)
    return (
        sum(offer.count // option.count * nodes for (offer, _), nodes in alike.items()) // option.recipe.nodes
    )


def _too_small(fleets: Sequence[gpu_kinds.Fleet], legal: Sequence[Recipe]) -> list[tuple[str, str]]:
    """The offers that make no option at all."""
    wanted = min(recipe.ranks // recipe.nodes for recipe in legal)
    small = {offer for fleet in fleets for offer in fleet.servers if offer.most_per_pod < wanted}
    names = sorted({options.name_of(offer, offer.most_per_pod) for offer in small})
    return [(name, f"is the most that a pod can get there, and spec.gpu asks for {wanted}") for name in names]


def _rejected(
    fitting: Sequence[tuple[_Rank, Option, Plan]], refused: Sequence[tuple[Option, Obstacle]]
) -> list[tuple[str, str]]:
    def kind(option: Option) -> object:
        return options.capacity_name(option.offer, "None"), option.offer.nvlink_group > 1

    best_of_kind = {
        kind(option): (option.name, _why_worse(rank, fitting[0][0])) for rank, option, _ in reversed(fitting)
    }
    rejected = [best_of_kind.pop(kind(option)) for _, option, _ in fitting if kind(option) in best_of_kind][
        1:
    ]
    seen = {kind(option) for _, option, _ in fitting}
    nearest_first = sorted(refused, key=refusals.nearness, reverse=True)
    if fitting:
        # The first question about a plan is why fewer of the same GPUs would not do.
        best = fitting[0][1]
        fewer = (
            (option.name, obstacle.message)
            for option, obstacle in nearest_first
            if option.offer == best.offer
            and option.recipe.ranks < best.recipe.ranks
            and option.recipe.nodes <= best.recipe.nodes
        )
        rejected[:0] = itertools.islice(fewer, 1)
    for option, obstacle in nearest_first:
        if kind(option) not in seen:
            seen.add(kind(option))
            rejected.append((option.name, obstacle.message))
    chosen = fitting[0][1].name if fitting else None
    return [(name, reason) for name, reason in dict.fromkeys(rejected) if name != chosen]


def _why_worse(rank: _Rank, best: _Rank) -> str:
    deciding = next(
        (name for name, own, other in zip(_Rank._fields, rank, best, strict=True) if own != other), ""
    )
    if deciding == "price":
        return f"costs {rank.price / best.price:.2f} times as much" if best.price else "costs more"
    return _WHY_WORSE.get(deciding, "is no better")
