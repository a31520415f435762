"""Plans one deployment offline, and classifies an edit as a rebuild, a restart or a scaling."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from llm_operator.api import LLMDeployment, labels
from llm_operator.api.facts import InspectedModel
from llm_operator.api.plan import Plan
from llm_operator.api.schema import Object
from llm_operator.api.settings import Platform
from llm_operator.api.sources import Source
from llm_operator.cli.common import inputs
from llm_operator.hardware.nodes import Node
from llm_operator.hardware.pools import catalogue_of, typical_nodes
from llm_operator.planning import spec_edits
from llm_operator.planning.backend_features import lacking_in
from llm_operator.planning.fleet.quotas import QuotaLimit
from llm_operator.planning.placement import multi_node
from llm_operator.planning.placement.options import describe_plan
from llm_operator.planning.planner import plan_with_alternatives
from llm_operator.planning.quantity_spelling import in_canonical_form
from llm_operator.planning.request import Request
from llm_operator.planning.suggestions import suggestions
from llm_operator.portable.digests import digest
from llm_operator.portable.report import Failure
from llm_operator.runtimes.protocol import Objection

Change = Literal["Create", "Rebuild", "Restart", "Scale", "None"]
NO_NODES = "No --nodes and no gpuPools were given, so this is planned on every GPU that the operator knows."
NEEDS_LEADER_WORKER_SET = (
    f"A replica on several nodes needs the LeaderWorkerSet CRD. {multi_node.INSTALL} if it is missing."
)


@dataclass
class Evaluation:
    deployment: LLMDeployment
    outcome: Plan | Objection
    model: InspectedModel | None = None
    rejected: list[tuple[str, str]] = field(default_factory=list)
    assumed_nodes: bool = False
    change: Change | None = None
    before: "Evaluation | None" = None
    suggestions: list[str] = field(default_factory=list)
    # The end of a refusal's message, about unusable nodes.
    left_out_note: str = ""

    @property
    def notes(self) -> list[str]:
        gpu = self.outcome.gpu if isinstance(self.outcome, Plan) else None
        return [
            *([NEEDS_LEADER_WORKER_SET] if gpu and gpu.nodes > 1 else []),
            *([NO_NODES] if self.assumed_nodes else []),
        ]

    @property
    def unsupported_features(self) -> list[str]:
        return (
            lacking_in(self.outcome, self.model.facts)
            if isinstance(self.outcome, Plan) and self.model
            else []
        )

    def to_json(self) -> Object:
        outcome, name = self.outcome, {"name": self.deployment.metadata.name}
        if isinstance(outcome, Objection):
            return name | {"fits": False, "reason": outcome.reason, "message": outcome.message, "plan": None}
        message = " ".join([describe_plan(outcome), *self.notes])
        fit: Object = {"fits": True, "reason": "Planned", "message": message, "plan": outcome.to_json()}
        fit |= {"unsupportedFeatures": lacking} if (lacking := self.unsupported_features) else {}
        fit |= {"suggestions": self.suggestions} if self.suggestions else {}
        return name | fit | ({"change": self.change} if self.change else {})


class Evaluator:
    def __init__(
        self,
        nodes: Sequence[Node] | None,
        platform: Platform,
        model_dir: Path | None,
        draft_dir: Path | None = None,
    ) -> None:
        self._nodes, self._platform, self._model_dir = nodes, platform, model_dir
        self._read_model = functools.cache(lambda source: inputs.read_model(source, model_dir))
        self._draft_dir = draft_dir
        self._read_draft = functools.cache(lambda source: inputs.read_draft(source, draft_dir))

    def _model(self, deployment: LLMDeployment) -> InspectedModel:
        source: Source = deployment.spec.model
        model, quantization = self._read_model(source), deployment.spec.engine.quantization
        # What cannot be read offline is identified by its name.
        if self._model_dir and source.revision not in (None, "main"):
            model = model.replace(content=digest([model.content, source.revision]))
        if quantization and quantization.calibration and quantization.calibration.uri:
            model = model.replace(calibration=digest(quantization.calibration.uri))
        if wanted := deployment.spec.engine.draft:
            draft = self._read_draft(wanted)
            if self._draft_dir and wanted.revision not in (None, "main"):
                draft = draft.replace(content=digest([draft.content, wanted.revision]))
            model = model.with_draft(draft)
        return model

    def evaluate(
        self,
        deployment: LLMDeployment,
        quota_limits: Sequence[QuotaLimit],
        before: "Evaluation | None" = None,
    ) -> Evaluation:
        """With `before`, its plan is kept wherever the controller would keep it."""
        deployment = in_canonical_form(deployment)
        try:
            model = self._model(deployment)
        except Failure as failure:
            return Evaluation(deployment, Objection(failure.reason, failure.report.message))
        spec, nodes = deployment.spec, self._nodes
        assumed = nodes is None and not self._platform.gpu_pools and spec.backend != "cpu"
        if assumed:
            nodes = typical_nodes(
                catalogue_of(self._platform), sliced=bool(spec.gpu.mig_profile) or spec.gpu.partition == "MIG"
            )
        previous = None
        if (
            before
            and isinstance(before.outcome, Plan)
            and _choice(before.deployment, before.model) == _choice(deployment, model)
        ):
            previous = before.outcome
        request = Request(spec, model.facts, nodes or [], self._platform, quota_limits, previous=previous)
        found = plan_with_alternatives(request)
        gains = [*suggestions(request, found.outcome)] if isinstance(found.outcome, Plan) else []
        return Evaluation(
            deployment,
            found.outcome,
            model,
            found.rejected,
            assumed,
            suggestions=gains,
            left_out_note=found.left_out_note,
        )

    def change(self, before: Evaluation | None, after: Evaluation) -> Change:
        """The most disruptive effect of the edit."""
        if before is None or not isinstance(before.outcome, Plan):
            return "Create"
        # One folder stands for every model, so only the uri shows that the model changed.
        if self._model_dir and before.deployment.spec.model.location != after.deployment.spec.model.location:
            return "Rebuild"
        old, new = self._identity(before), self._identity(after)
        changes: tuple[Change, ...] = ("Rebuild", "Restart", "Scale")
        return next(
            (change for change, was, now in zip(changes, old, new, strict=True) if was != now), "None"
        )

    def _identity(self, evaluation: Evaluation) -> tuple[object, object, object]:
        from llm_operator.manifests import llmengine, preview
        from llm_operator.manifests.serving import revisions

        assert isinstance(evaluation.outcome, Plan)
        assert evaluation.model
        deployment = preview.in_a_namespace(evaluation.deployment)
        engine = llmengine.engine_for(deployment, evaluation.model, evaluation.outcome, self._platform)
        scale = (
            deployment.spec.least_replicas,
            deployment.spec.autoscaling and deployment.spec.autoscaling.to_json(),
        )
        # An adapter's files cannot be read offline, so it is identified by its location.
        adapters = [(each.location, each.revision) for each in deployment.spec.adapters]
        return engine.metadata.name, (revisions.revision_name(deployment, engine), adapters), scale


def _choice(deployment: LLMDeployment, model: InspectedModel | None) -> str:
    replan = deployment.metadata.annotations.get(labels.REPLAN)
    return spec_edits.choice_digest(
        deployment.spec, [deployment.spec.model.uri, model and model.content, replan]
    )
