"""The parts of a ResourceSlice that the planner reads. Slices of Dynamic Resource Allocation (DRA) are large and
alike, so equal parts are stored once.
"""

import functools
import re
import sys
from collections.abc import Hashable, Mapping
from typing import NamedTuple, TypeVar, cast

from llm_operator.api.quantities import MIB, parse_quantity
from llm_operator.api.schema import Object
from llm_operator.hardware.problems import Problem

API_VERSION = "resource.k8s.io/v1"
GPU_DRIVER, COMPUTE_DOMAIN_DRIVER = "gpu.nvidia.com", "compute-domain.nvidia.com"
_PARTITION = re.compile(r"partition([1-9][0-9]?)")
_KNOWN_ATTRIBUTES = {
    *("type", "uuid", "parentUUID", "profile", "productName", "brand", "architecture", "addressingMode"),
    *("cudaComputeCapability", "driverVersion", "cudaDriverVersion", "gpuModuleID", "pcieBusID"),
}
_STANDARD_ATTRIBUTES = "resource.kubernetes.io/"
_FORMS = {
    "productName": re.compile(r"[A-Za-z0-9][-A-Za-z0-9_. ()/]{0,61}[A-Za-z0-9)]"),
    "profile": re.compile(r"(\d{1,2}c\.)?\d{1,2}g\.\d{1,4}gb([-+.,][a-z.,]{0,16}[a-z])?"),
    "cudaComputeCapability": re.compile(r"(\d{1,2})\.(\d)\.\d+"),
    "driverVersion": re.compile(r"(\d{1,4})\..+"),
}
_VIRTUAL_BRANDS = ("NvidiaVApps", "NvidiaVPC", "NvidiaVCS", "NvidiaVWS", "NvidiaCloudGaming")

Counters = tuple[tuple[str, int], ...]
_Part = TypeVar("_Part", bound=Hashable)


class Model(NamedTuple):
    """What devices of one offer have in common. 0 and "" stand for what is not known."""

    product_name: str = ""
    profile: str | None = None
    is_virtual: bool = False
    memory_mib: int = 0
    compute_capability: int = 0
    driver: int = 0
    problem: Problem | None = None


class Device(NamedTuple):
    model: Model
    # The UUID of the physical GPU.
    card: str = ""
    # With dynamic MIG: what it takes from each counter set. Devices that take the same counter overlap.
    consumes: tuple[tuple[str, Counters], ...] = ()
    # The size and id of each NVLink partition that it is in.
    partitions: tuple[tuple[int, int], ...] = ()


class Slice(NamedTuple):
    name: str
    driver: str
    node: str
    pool: str = ""
    generation: int = 0
    slices_in_pool: int = 0
    devices: tuple[Device, ...] = ()
    device_names: tuple[str, ...] = ()
    counter_sets: tuple[tuple[str, Counters], ...] = ()
    unknown_attributes: tuple[str, ...] = ()
    # Why the whole slice is skipped. Follows its name.
    problem: str = ""


@functools.lru_cache(maxsize=4096, typed=True)
def _first_equal(part: Hashable) -> Hashable:
    return part


def _shared(part: _Part) -> _Part:
    return cast(_Part, _first_equal(part))


@functools.lru_cache(maxsize=1024)
def _amount(quantity: str | int) -> int:
    return int(parse_quantity(quantity))


def read_slice(item: Object) -> Slice:
    """Raises only for a structure that an API server would refuse."""
    spec = item.get("spec") or {}
    driver, node = (sys.intern(str(spec.get(key) or "")) for key in ("driver", "nodeName"))
    found = Slice(str(item["metadata"]["name"]), driver, node)
    if problem := _why_skipped(item.get("apiVersion", API_VERSION), found):
        return found._replace(problem=sys.intern(problem))
    if driver == COMPUTE_DOMAIN_DRIVER:
        return found
    pool, devices = spec["pool"], spec.get("devices") or []
    attributes = [_unqualified(device.get("attributes")) for device in devices]
    return found._replace(
        pool=sys.intern(str(pool["name"])),
        generation=int(pool.get("generation", 0)),
        slices_in_pool=int(pool["resourceSliceCount"]),
        devices=tuple(map(_device, devices, attributes)),
        device_names=_shared(tuple(str(device.get("name")) for device in devices)),
        counter_sets=_counter_sets(spec.get("sharedCounters"), "name"),
        unknown_attributes=_shared(tuple(sorted(filter(_is_unknown, set().union(*attributes))))),
    )


def _why_skipped(api_version: str, found: Slice) -> str:
    if not found.driver:
        return "has no spec.driver"
    if found.driver not in (GPU_DRIVER, COMPUTE_DOMAIN_DRIVER):
        return f"is of the driver {found.driver}, not {GPU_DRIVER}"
    if api_version != API_VERSION:
        return f"is {api_version}, and claims need {API_VERSION} (Kubernetes 1.34 or later)"
    return "" if found.node else "has no spec.nodeName, and only GPUs inside a node are used"


def _unqualified(entries: Mapping[str, Object] | None) -> dict[str, Object]:
    """A name without a domain is in the driver's."""
    return {name.removeprefix(f"{GPU_DRIVER}/"): entry for name, entry in (entries or {}).items()}


def _is_unknown(name: str) -> bool:
    return not (
        name in _KNOWN_ATTRIBUTES or name.startswith(_STANDARD_ATTRIBUTES) or _PARTITION.fullmatch(name)
    )


def _counter_sets(entries: list[Object] | None, name_field: str) -> tuple[tuple[str, Counters], ...]:
    def counters(entry: Object) -> Counters:
        amounts = ((name, _amount(each["value"])) for name, each in (entry.get("counters") or {}).items())
        return _shared(tuple(sorted(amounts)))

    return _shared(tuple((str(entry[name_field]), counters(entry)) for entry in entries or ()))


def _device(device: Object, attributes: Mapping[str, Object]) -> Device:
    texts = {name: str(each.get("string") or each.get("version") or "") for name, each in attributes.items()}
    try:
        model, consumes = _model(device, texts), _counter_sets(device.get("consumesCounters"), "counterSet")
    except ValueError as error:
        return Device(_shared(Model(problem=Problem(f"has a DRA device that cannot be read: {error}"))))
    partitions = (
        (int(size[1]), int(each["int"]))
        for name, each in attributes.items()
        if "int" in each and (size := _PARTITION.fullmatch(name))
    )
    card = sys.intern(texts.get("parentUUID") or texts.get("uuid", ""))
    return Device(_shared(model), card, consumes, _shared(tuple(sorted(partitions))))


def _attribute(texts: Mapping[str, str], name: str) -> re.Match[str]:
    if not (text := texts.get(name)):
        raise ValueError(f"it has no attribute {name}")
    if not (match := _FORMS[name].fullmatch(text)):
        raise ValueError(f"its attribute {name} has the unknown value {text[:64]!r}")
    return match


def _model(device: Object, texts: Mapping[str, str]) -> Model:
    if (kind := texts.get("type")) not in ("gpu", "mig"):
        what = f"of type {kind[:64]!r}" if kind else "with no attribute type"
        return Model(problem=Problem(f"has a DRA device {what}, and only gpu and mig are used"))
    name, memory = _attribute(texts, "productName")[0], _unqualified(device.get("capacity")).get("memory")
    capability = _attribute(texts, "cudaComputeCapability") if "cudaComputeCapability" in texts else None
    return Model(
        product_name=name,
        profile=_attribute(texts, "profile")[0] if kind == "mig" else None,
        is_virtual=texts.get("brand") in _VIRTUAL_BRANDS or name.startswith("GRID "),
        memory_mib=_amount(memory["value"]) // MIB if memory else 0,
        compute_capability=10 * int(capability[1]) + int(capability[2]) if capability else 0,
        driver=int(_attribute(texts, "driverVersion")[1]) if "driverVersion" in texts else 0,
        problem=_unusable(device),
    )


def _unusable(device: Object) -> Problem | None:
    for taint in device.get("taints") or ():
        if taint.get("effect") in ("NoSchedule", "NoExecute"):
            return Problem(f"has a DRA device with the taint {taint['key']}")
    if device.get("allowMultipleAllocations"):
        return Problem(
            "lets claims share a GPU, so a pod's memory is not known",
            "turn off the driver's consumable shares",
        )
    return None
