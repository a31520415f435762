"""Drift detection: whether a live object needs a write to match the desired one."""

from typing import Any

from llm_operator.api import labels
from llm_operator.api.quantities import parse_quantity
from llm_operator.api.schema import Object
from llm_operator.portable.digests import digest

# The API server rewrites the quantities below these keys: 1024Mi comes back as 1Gi.
_QUANTITIES = ("requests", "limits", "averageValue")
# An addition below these keys changes which pods are selected, or allows more traffic.
_EXACT = ("selector", "podSelector", "ingress")
_SPEC = "f:spec"


def with_applied_hash(desired: Object) -> Object:
    """Adds a hash annotation, which reveals that a field is no longer desired."""
    spec = {key: value for key, value in desired.get("spec", {}).items() if key != "replicas"}
    stamp = {labels.APPLIED_HASH: digest(desired | {"spec": spec}, 16)}
    metadata = desired["metadata"]
    return desired | {"metadata": metadata | {"annotations": metadata.get("annotations", {}) | stamp}}


def contains(live: Any, desired: Any, *, quantities: bool = False) -> bool:
    """Whatever else `live` has is left alone: defaults and admission webhooks add fields and list items."""
    if live == desired:
        return True
    if live is None:
        return not desired
    if isinstance(desired, dict):
        return all(
            live.get(key) == value
            if key in _EXACT
            else contains(live.get(key), value, quantities=quantities or key in _QUANTITIES)
            for key, value in desired.items()
        )
    if isinstance(desired, list) and desired and isinstance(desired[0], dict):
        return all(any(contains(item, wanted) for item in live) for wanted in desired)
    return quantities and parse_quantity(live) == parse_quantity(desired)


def _is_kubectl_edit(entry: Object) -> bool:
    # `kubectl rollout restart` and `kubectl scale` are honoured or undone elsewhere.
    manager = entry.get("manager", "")
    by_kubectl = (
        manager.startswith("kubectl") and manager != "kubectl-rollout" and not entry.get("subresource")
    )
    return by_kubectl and _SPEC in entry.get("fieldsV1", {})


def has_kubectl_edits(live: Object) -> bool:
    return any(map(_is_kubectl_edit, live["metadata"].get("managedFields", [])))


def adopt_kubectl_edits(live: Object) -> Object:
    """A patch that takes ownership of spec fields added with kubectl, so that the next apply removes them."""
    entries = []
    owned: Object = {}
    for entry in live["metadata"]["managedFields"]:
        fields = entry.get("fieldsV1", {})
        if (entry["manager"], entry["operation"]) == (labels.MANAGER, "Apply"):
            owned = _union(owned, fields)
        elif _is_kubectl_edit(entry):
            owned = _union(owned, {_SPEC: fields[_SPEC]})
            entries.append(
                entry | {"fieldsV1": {key: value for key, value in fields.items() if key != _SPEC}}
            )
        else:
            entries.append(entry)
    ours = {
        "manager": labels.MANAGER,
        "operation": "Apply",
        "apiVersion": live["apiVersion"],
        "fieldsType": "FieldsV1",
    }
    version = live["metadata"]["resourceVersion"]
    return {"metadata": {"resourceVersion": version, "managedFields": [*entries, ours | {"fieldsV1": owned}]}}


def _union(first: Object, second: Object) -> Object:
    return {key: _union(first.get(key, {}), second.get(key, {})) for key in first.keys() | second.keys()}
