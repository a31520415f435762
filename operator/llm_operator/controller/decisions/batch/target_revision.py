"""The revision that a batch's workers send to, and the digests that identify its model and adapters."""

from llm_operator.api import labels
from llm_operator.api.batch import Target, TargetAdapter
from llm_operator.api.schema import Object
from llm_operator.controller.decisions.snapshot import Snapshot, lookup
from llm_operator.manifests.serving import revisions
from llm_operator.manifests.serving.revisions import Revision
from llm_operator.portable.digests import digest


def in_service(deployment: Object, known: Target | None, snapshot: Snapshot) -> Target | None:
    """Never a canary, which may be rolled back. `known` is used while a deleted ControllerRevision is restored."""
    name = deployment.get("status", {}).get("revision")
    known = known if known and known.revision == name else None
    if not (record := snapshot.get("ControllerRevision", name)):
        return known
    revision = revisions.from_record(record)
    built_from = _inputs_of(revision.engine, deployment, snapshot)
    if known and not built_from:
        return known
    if not revision.frontend:
        return None
    try:
        return Target(
            revision=revision.name,
            model_names=revision.frontend.model_names,
            model=_model_digest(built_from) if built_from else digest(revision.engine, 16),
            adapters=_adapters(revision, revision.frontend.adapters),
        )
    except (AttributeError, KeyError, TypeError, ValueError):
        return None  # the record was made from a workload that had been edited by hand


def _inputs_of(engine: str, deployment: Object, snapshot: Snapshot) -> Object | None:
    """An object with the engine's `model` and `plan`."""
    if stored := snapshot.get("LLMEngine", engine):
        return dict(stored["spec"])
    return deployment["status"] if lookup(deployment, "status", "planned", "engine") == engine else None


def _model_digest(inputs: Object) -> str:
    """Covers the weights and their quantization, but not the engine's limits, its GPU or its pods."""
    quantization = inputs["plan"]["engine"].get("quantization", {})
    formats = {name: value for name, value in quantization.items() if value and name != "calibration"}
    return digest([inputs["model"]["content"], inputs["model"].get("calibration"), formats], 16)


def _adapters(revision: Revision, names: list[str]) -> list[TargetAdapter]:
    entries = revision.template["metadata"]["annotations"].get(labels.ENTRIES, "").split()
    stored = [entry for entry in entries if entry.startswith("adapters/")]
    # Where adapters share a store entry, names cannot be matched to entries, so each gets the digest of all.
    contents = stored if len(stored) == len(names) else [" ".join(stored)] * len(names)
    return [
        TargetAdapter(name=name, content=digest(content, 16))
        for name, content in zip(names, contents, strict=True)
    ]
