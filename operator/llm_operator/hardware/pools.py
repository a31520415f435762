"""The chart's gpuProducts and gpuPools: extra products, prices, and node pools that may be scaled to zero."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from llm_operator.api.quantities import to_mib
from llm_operator.api.settings import GpuPool, GpuProduct, Platform
from llm_operator.hardware.catalogue import Catalogue, Product, Speed, is_on_an_sxm_board
from llm_operator.hardware.nodes import Node
from llm_operator.hardware.offers import PRODUCT_LABEL, RESOURCE, Kind, Offer

_WELL_KNOWN = ("kubernetes.io/", "topology.kubernetes.io/")


def catalogue_of(platform: Platform) -> Catalogue:
    known = Catalogue()
    return Catalogue(_product(entry, known) for entry in platform.gpu_products)


def _product(entry: GpuProduct, known: Catalogue) -> Product:
    base = known.find(entry.name) or Product(entry.name, 0, Speed(0, 0, 0))
    figures = entry.model_dump(by_alias=False, exclude_none=True, exclude={"name", "memory_mib", "price"})
    return replace(
        base,
        memory_mib=entry.memory_mib or base.memory_mib,
        price=entry.price,
        speed=replace(base.speed, **figures),
    )


def pool_as_node(pool: GpuPool, nodes: Sequence[Node], wanted: Iterable[tuple[str, str]] = ()) -> Node:
    """The node that the pool would add. Its taints are those that the pool's tolerations cover.

    `nodes` is the whole fleet, and `wanted` the labels that a deployment's node selectors ask for.
    """
    members = [node for node in nodes if pool.node_selector.items() <= node.labels.items()]
    drivers = (offer.driver for node in members for offer in node.offers if offer.driver)
    name, product = RESOURCE.fullmatch(pool.resource), PRODUCT_LABEL.fullmatch(pool.product)
    assert name
    assert product
    profile = name[2] or product[2]
    kind: Kind = "TimeSliced" if pool.shares > 1 else "MIG" if profile else "Whole"
    offer = Offer(
        resource=pool.resource,
        product=product[1],
        kind=kind,
        count=pool.count,
        shares=pool.shares if pool.shares > 1 or not (name[3] or product[3]) else 0,
        mig_profile=profile,
        nvlink_group=pool.nvlink_group,
        nvlink_all=pool.nvlink_group >= pool.count,
        nvlink_assumed="nvlink_group" not in pool.model_fields_set,
        driver=pool.driver or min(drivers, default=0),
        selector=tuple(sorted(pool.node_selector.items())),
        pool=pool.name,
    )
    memory, disk = (to_mib(size) if size else None for size in (pool.memory, pool.disk))
    assumed = frozenset(label for label in wanted if _may_have(label, pool, members, nodes))
    return Node(f"pool {pool.name}", pool.node_selector, (), False, memory, disk, (offer,), assumed)


def _may_have(label: tuple[str, str], pool: GpuPool, members: Sequence[Node], nodes: Sequence[Node]) -> bool:
    """Unless the pool's selector says otherwise, or the label plainly picks other nodes."""
    key, value = label
    if key in pool.node_selector:
        return pool.node_selector[key] == value

    def is_on(some: Sequence[Node]) -> bool:
        return any(node.labels.get(key) == value for node in some)

    if key == "kubernetes.io/hostname":
        return is_on(members)
    return key.startswith(_WELL_KNOWN) or is_on(members) or not is_on(nodes)


def typical_nodes(catalogue: Catalogue, *, sliced: bool) -> list[Node]:
    """For planning with no fleet: a server of each product, as GPU Feature Discovery would label it."""
    nodes = []
    for product in catalogue.products.values():
        switched = is_on_an_sxm_board(product.name, product.speed)
        selector = (("nvidia.com/gpu.product", product.name),)
        whole = Offer("nvidia.com/gpu", product.name, "Whole", 8, selector=selector)
        offers = [replace(whole, nvlink_group=8, nvlink_all=True) if switched else whole]
        if sliced:
            offers += [
                replace(whole, resource=f"nvidia.com/mig-{profile}", kind="MIG", mig_profile=profile)
                for profile in product.mig_mib
            ]
        nodes.append(Node(product.name, dict(selector), (), False, None, None, tuple(offers)))
    return nodes
