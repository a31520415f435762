"""Turns the ResourceSlices of NVIDIA's DRA driver into their nodes' offers."""

import collections
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from llm_operator.hardware.gpu_feature_discovery import with_nvlink_labels
from llm_operator.hardware.nodes import Node
from llm_operator.hardware.offers import DEVICE_CLASS_PREFIX, GPU_CLASS, MIG_CLASS, Claim, Offer
from llm_operator.hardware.problems import Problem
from llm_operator.hardware.resource_slices import (
    COMPUTE_DOMAIN_DRIVER,
    GPU_DRIVER,
    Counters,
    Device,
    Model,
    Slice,
)

CLIQUE = "nvidia.com/gpu.clique"
_CHECK_DRIVER = "check its DRA driver"
_LISTED_TWICE = Problem("lists a GPU as whole though it has MIG slices", "upgrade its DRA driver")
_NO_COUNTERS = Problem("has DRA devices whose shared counters are missing", _CHECK_DRIVER)
_BOTH = Problem(
    "offers GPUs through both the device plugin and DRA, and only the plugin's are planned on",
    "run one of the two on a node",
)


def with_slices(nodes: Iterable[Node], slices: Iterable[Slice]) -> list[Node]:
    by_node = collections.defaultdict[str, list[Slice]](list)
    for each in slices:
        by_node[each.node].append(each)
    return [with_own_slices(node, by_node.get(node.name, ())) for node in nodes]


def with_own_slices(node: Node, slices: Iterable[Slice]) -> Node:
    pools, drivers = collections.defaultdict[str, list[Slice]](list), set()
    for each in slices:
        if not each.problem:
            drivers.add(each.driver)
            if each.driver == GPU_DRIVER:
                pools[each.pool].append(each)
    if not pools:
        return node
    in_a_fabric = COMPUTE_DOMAIN_DRIVER in drivers and bool(node.labels.get(CLIQUE))
    offers = [offer for name in sorted(pools) for offer in _offers(pools[name], node.labels, in_a_fabric)]
    # Neither knows what the other has handed out.
    if plugins := [offer for offer in node.offers if offer.count]:
        offers = [replace(offer, problem=offer.problem or _BOTH) for offer in offers]
    return replace(node, offers=(*plugins, *offers))


def skipped(nodes: Iterable[Node], slices: Iterable[Slice]) -> Iterator[tuple[str, str]]:
    """What no node's offers account for: a slice's name, and a clause that follows it."""
    names = {node.name for node in nodes}
    for each in slices:
        if each.problem:
            yield each.name, f"is skipped: it {each.problem}"
        elif each.node not in names:
            yield each.name, "is skipped: the Node in its spec.nodeName is not given"
        else:
            for name in each.unknown_attributes:
                yield each.name, f"has the unknown attribute {name}, which is skipped"


def _offers(pool: Sequence[Slice], labels: Mapping[str, str], in_a_fabric: bool) -> list[Offer]:
    """Like the scheduler, takes only the newest generation, and only once all of it is there."""
    newest = max(each.generation for each in pool)
    current = sorted((each for each in pool if each.generation == newest), key=lambda each: each.name)
    if len(current) != (expected := max(each.slices_in_pool for each in current)):
        cause = f"has an incomplete DRA pool, with {len(current)} of {expected} ResourceSlices"
        return [offer_of(Model(problem=Problem(cause, f"list them again, or {_CHECK_DRIVER}")), 0)]
    devices = [device for each in current for device in each.devices]
    counter_sets = dict(entry for each in current for entry in each.counter_sets)
    partitioned = {device.card for device in devices if device.model.profile and not device.consumes} - {""}
    by_model = collections.defaultdict[Model, list[Device]](list)
    for device in devices:
        problem = device.model.problem
        if any(name not in counter_sets for name, _ in device.consumes):
            problem = problem or _NO_COUNTERS
        elif not device.model.profile and device.card in partitioned:
            problem = problem or _LISTED_TWICE
        by_model[device.model._replace(problem=problem) if problem else device.model].append(device)
    cards, offers = len({device.card for device in devices}), []
    for model, alike in by_model.items():
        offer = offer_of(model, _most_at_once(alike, counter_sets))
        assert offer.claim
        claim = offer.claim._replace(on_demand=any(device.consumes for device in alike))
        if offer.kind == "Whole":
            claim = claim._replace(partition_sizes=_partition_sizes(alike), compute_domain=in_a_fabric)
            offer = with_nvlink_labels(offer, labels, cards)
        if sizes := claim.partition_sizes:
            offer = replace(offer, nvlink_group=sizes[-1], nvlink_all=True, nvlink_assumed=False)
        offers.append(replace(offer, claim=claim))
    if not offers:
        return [offer_of(Model(problem=Problem("has a DRA pool with no devices", _CHECK_DRIVER)), 0)]
    return sorted(offers, key=lambda offer: (offer.resource, offer.mig_profile or "", repr(offer)))


def offer_of(model: Model, count: int) -> Offer:
    return Offer(
        resource=DEVICE_CLASS_PREFIX + (MIG_CLASS if model.profile else GPU_CLASS),
        # Both as GPU Feature Discovery spells them, so that an engine has one key under DRA and the device plugin.
        product="-".join(re.sub(r"[^-A-Za-z0-9_. ]", "", model.product_name).split()),
        mig_profile=model.profile and re.sub("[+,]", ".", model.profile),
        kind="MIG" if model.profile else "vGPU" if model.is_virtual else "Whole",
        count=count,
        device_mib=model.memory_mib,
        compute_capability=model.compute_capability,
        driver=model.driver,
        problem=model.problem,
        claim=Claim(model.product_name, model.profile),
    )


def _most_at_once(devices: Iterable[Device], counter_sets: Mapping[str, Counters]) -> int:
    """Allocates them one after the other. Placements of one profile do not compete, so the order is immaterial."""
    left, count = {name: dict(counters) for name, counters in counter_sets.items()}, 0
    for device in devices:
        wanted = [(left.get(name, {}), key, amount) for name, own in device.consumes for key, amount in own]
        if all(amount <= counters.get(key, 0) for counters, key, amount in wanted):
            count += 1
            for counters, key, amount in wanted:
                counters[key] = counters.get(key, 0) - amount
    return count


def _partition_sizes(devices: Iterable[Device]) -> tuple[int, ...]:
    """The sizes of which at least one partition has all its GPUs."""
    members = collections.Counter(partition for device in devices for partition in device.partitions)
    return tuple(sorted({size for (size, _), found in members.items() if found >= size}))
