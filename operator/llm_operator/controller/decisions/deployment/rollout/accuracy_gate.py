"""The accuracy gate: a Job scores the new revision, and the one in service, through their own Services."""

from llm_operator.api.rollout import Gate, GateStatus, Scores
from llm_operator.controller.decisions import job_attempts
from llm_operator.controller.decisions.conditions import State
from llm_operator.controller.decisions.deployment import store_pvc
from llm_operator.controller.decisions.deployment.context import Context
from llm_operator.manifests.jobs import evaluate_job
from llm_operator.manifests.llmengine import job_settings
from llm_operator.manifests.serving.revisions import Revision
from llm_operator.portable.digests import digest

MOST_FAILURES = 3
# Scores are reported to four places, and 0.8 - 0.78 is not 0.02 in binary.
_TOLERANCE = 1e-9


def evaluate(ctx: Context, gate: Gate, target: Revision, active: Revision | None) -> State:
    """Records that the gate is passed, or rejects the revision, once the Job has ended."""
    deployment, platform, rollout = ctx.deployment, ctx.snapshot.platform, ctx.rollout
    baseline = active.name if active and gate.max_drop is not None else None
    if baseline and not (ctx.ready_pods(baseline) or rollout.evaluation):
        advice = "Remove spec.rollout.gate.maxDrop to go on without it."
        return State(
            "waiting", "NoBaseline", f"Revision {baseline} has no ready pod to compare with. {advice}"
        )
    node = store_pvc.node_of_users(ctx) if store_pvc.is_on_store_pvc(ctx, gate.dataset.uri) else None
    task = job_attempts.Task(
        doing=f"Scoring revision {target.name}",
        reason="Evaluating",
        job=lambda number: evaluate_job(
            deployment, platform, target.name, baseline, rollout.settings, number, node
        ),
        settings=digest([node, job_settings(deployment, platform).to_json()], 16),
        check=lambda result: _read(result, baseline),
        most_failures=MOST_FAILURES,
    )
    attempt = job_attempts.follow(task, rollout.evaluation, ctx.snapshot, ctx.decision)
    if attempt.result is not None:
        scores = _read(attempt.result, baseline)
        shortfall = _shortfall(gate, scores)
        verdict = GateStatus(**dict(scores), revision=target.name, metric=gate.metric, passed=not shortfall)
        ctx.record(gate=verdict)
        ctx.record_rollout(evaluation=None, gate_passed=verdict.passed)
        if shortfall:
            ctx.reject("GateFailed", f"{shortfall} status.gate has the worst cases.")
    elif attempt.state.level == "stalled" and attempt.progress.waiting:
        ctx.reject(
            attempt.state.reason, f"The gate could not score it. {attempt.state.message}", attempt.state.log
        )
    else:
        ctx.record_rollout(evaluation=attempt.progress)
        ctx.jobs.add(attempt.job_name)
    return attempt.state


def _read(result: object, baseline: str | None) -> Scores:
    scores = Scores.from_json(result)
    if baseline and scores.baseline_score is None:
        raise ValueError("the revision in service was not scored")
    return scores


def _shortfall(gate: Gate, scores: Scores) -> str | None:
    own = f"Its {gate.metric} score on {scores.cases} cases is {scores.score:.4g}"
    drop, before = gate.max_drop, scores.baseline_score
    if drop is not None and before is not None and before - scores.score > drop + _TOLERANCE:
        return f"{own}, against {before:.4g} in service; maxDrop is {drop:g}."
    if gate.min_score is not None and scores.score < gate.min_score - _TOLERANCE:
        return f"{own}; minScore is {gate.min_score:g}."
    return None
