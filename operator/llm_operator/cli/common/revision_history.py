"""A deployment's history as `history` and `undo` read it."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass

import click
from pydantic import ValidationError

from llm_operator.api import labels
from llm_operator.api.history import Entry, History, Record
from llm_operator.api.schema import GROUP, Object
from llm_operator.cli.common import kubectl

# The annotation is Argo CD's default since 3.0.
_ARGO_CD_ANNOTATION, _ARGO_CD_LABEL = "argocd.argoproj.io/tracking-id", "argocd.argoproj.io/instance"
_FLUX_LABELS = ("kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name")


def gitops_tool(deployment: Object) -> str | None:
    """The tool that keeps the deployment as it is in Git."""
    own_labels, annotations = (deployment["metadata"].get(part, {}) for part in ("labels", "annotations"))
    if any(key in own_labels for key in _FLUX_LABELS):
        return "Flux"
    if _ARGO_CD_ANNOTATION in annotations or _ARGO_CD_LABEL in own_labels:
        return "Argo CD"
    # Helm charts and kustomize set this label too.
    return "Argo CD, if its label tracks this resource," if labels.INSTANCE in own_labels else None


@dataclass(frozen=True)
class Past:
    deployment: Object
    entries: list[Entry]
    records: dict[str | None, Record]
    # The names of the LLMEngines that are in the store.
    built: set[str]

    @classmethod
    def read(cls, scope: kubectl.Scope, name: str) -> "Past":
        deployment, records = scope.deployment(name), dict[str | None, Record]()
        try:
            entries = History.from_any_release(deployment.get("status", {}).get("history", {})).entries
        except ValidationError as error:
            raise click.ClickException(
                "This release cannot read the history. Upgrade llm-operator."
            ) from error
        for stored in scope.items("controllerrevisions.apps", f"{labels.HISTORY_OF}={name}"):
            with contextlib.suppress(ValidationError):
                records[stored["metadata"]["name"]] = Record.from_any_release(stored.get("data"))
        engines = scope.items(f"llmengines.{GROUP}")
        built = {each["metadata"]["name"] for each in engines if "sizeBytes" in each.get("status", {})}
        return cls(deployment, entries, records, built)

    def obstacle(self, entry: Entry) -> str | None:
        """Why `undo` cannot return to it, as the end of a sentence about the revision."""
        if entry.outcome == "RolledBack":
            return f"was rolled back ({entry.cause}). To try it again, apply its spec with the cause fixed"
        if not entry.has_served:
            return "never took over the traffic. To roll it out, apply its spec"
        if entry.record is None:
            return "has no record of its spec, as it predates the history. Apply its spec from your own copy"
        if entry.record not in self.records:
            return (
                f"has lost its record, ControllerRevision {entry.record}, or a later release wrote that."
                " Apply its spec from your own copy"
            )
        return None

    def changes(self, entry: Entry) -> list[str]:
        """How it differs from the revision that it was to replace, with values while both records exist."""
        bases = (each for each in self.entries if each.revision == entry.base and each.has_served)
        old, new = (
            next((self.records.get(each.record) for each in bases), None),
            self.records.get(entry.record),
        )
        found = list(_changes(_comparable(old), _comparable(new), "")) if old and new else []
        return found or entry.changed or []


def _comparable(record: Record) -> Object:
    annotations = {f"annotation {key}": value for key, value in record.annotations.items()}
    return {"spec": record.spec, "model version": record.pins.get("model", {}).get("content")} | annotations


def _changes(old: object, new: object, path: str) -> Iterator[str]:
    if old == new:
        return
    before, after = ({} if each is None else each for each in (old, new))
    if isinstance(before, dict) and isinstance(after, dict):
        for name in dict.fromkeys([*before, *after]):
            yield from _changes(before.get(name), after.get(name), f"{path}.{name}".lstrip("."))
    else:
        yield f"{path}: {_shown(old)} -> {_shown(new)}"


def _shown(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return "unset" if value is None else text if len(text) <= 80 else f"{text[:40]}…{text[-39:]}"
