"""Normalizes Kubernetes quantities, so that 1Gi and 1024Mi give the same digest and restart no pod."""

import itertools
from collections.abc import Iterator
from typing import TypeVar

from llm_operator.api import LLMDeployment
from llm_operator.api.pods import Placement
from llm_operator.api.quantities import canonical
from llm_operator.api.schema import Object

Settings = TypeVar("Settings", bound=Placement)
_Path = tuple[str, ...]
# Enough for eight amounts that are plain numbers.
MOST_GUESSES = 256


def _amounts(part: Object, path: _Path) -> Iterator[tuple[_Path, str | int]]:
    for name, value in part.items():
        yield from _amounts(value, (*path, name)) if isinstance(value, dict) else [((*path, name), value)]


def _quantities(settings: Object) -> dict[_Path, str | int]:
    found = dict(_amounts(settings.get("resources", {}), ("resources",)))
    size = settings.get("scratch", {}).get("size")
    return found | ({("scratch", "size"): size} if size else {})


def _with(settings: Settings, quantities: dict[_Path, str | int]) -> Settings:
    fields = settings.to_json()
    if quantities == _quantities(fields):
        return settings
    for (*parents, name), quantity in quantities.items():
        part = fields
        for parent in parents:
            part = part[parent]
        part[name] = quantity
    return settings.from_json(fields)


def respelled(settings: Settings, like: Object | None = None) -> Settings:
    """Each quantity as `like` spells it, if that has an equal one in its place, and else in canonical form."""
    earlier = {(path, canonical(quantity)): quantity for path, quantity in _quantities(like or {}).items()}
    own = {path: canonical(quantity) for path, quantity in _quantities(settings.to_json()).items()}
    return _with(settings, {path: earlier.get((path, value), value) for path, value in own.items()})


def spelled_like(settings: Settings, rendered: Object) -> Iterator[Settings]:
    """The specs that may have been rendered so: a pod has "2" both for 2 and for "2"."""
    quantities = _quantities(respelled(settings, rendered).to_json())
    choices = (
        (each, int(each)) if path[0] == "resources" and str(each).isdecimal() else (each,)
        for path, each in quantities.items()
    )
    for guess in itertools.islice(itertools.product(*choices), MOST_GUESSES):
        yield _with(settings, dict(zip(quantities, guess, strict=True)))


def in_canonical_form(deployment: LLMDeployment) -> LLMDeployment:
    spec = deployment.spec
    parts = {"pod": respelled(spec.pod), "build": respelled(spec.build)}
    store = {"store": spec.store.replace(size=canonical(spec.store.size))} if spec.store.size else {}
    changed = {name: part for name, part in parts.items() if part is not getattr(spec, name)}
    return deployment.replace(spec=spec.replace(**changed, **store))
