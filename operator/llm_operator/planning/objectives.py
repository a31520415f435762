"""An option's estimate, and whether it meets spec.objective."""

from llm_operator.api.deployment import DeploymentSpec, Objective
from llm_operator.api.plan import Backend, Estimate, MemoryPlan
from llm_operator.planning import calibration, estimates, memory
from llm_operator.planning.obstacles import Obstacle
from llm_operator.planning.options import Option


def request_tokens(load: Objective) -> int:
    return load.input_tokens + load.output_tokens


def why_no_estimate(option: Option) -> str | None:
    if where := _not_estimated(option):
        return f"No speed is estimated {where}."
    if option.offer.speed is None:
        advice = "Give its bandwidthGbs and tflops in the chart's gpuProducts."
        return f"The speed of {option.offer.product} is not known. {advice}"
    return None


def _not_estimated(option: Option) -> str | None:
    """What the estimates' formulas do not cover."""
    if option.recipe.facts.encoder_layers:
        return "for an encoder-decoder model"
    if option.recipe.nodes > 1:
        return "across nodes"
    return "on GPUs before Ampere" if option.offer.compute_capability < calibration.AMPERE else None


def estimate_for(
    option: Option, on_gpu: MemoryPlan, spec: DeploymentSpec, backend: Backend
) -> Estimate | None:
    if spec.objective:
        return speed(option, spec.objective, spec, backend)
    load = estimates.within(Objective(), option.recipe.options.max_seq_len)
    room = memory.concurrency(option.recipe, on_gpu, request_tokens(load))
    return speed(option, load.replace(concurrency=max(1, min(load.concurrency, room))), spec, backend)


def speed(option: Option, load: Objective, spec: DeploymentSpec, backend: Backend) -> Estimate | None:
    if option.offer.speed is None or _not_estimated(option):
        return None
    linked = option.counts_on_nvlink(spec.gpu)
    return estimates.estimate(option.recipe, option.offer.speed, linked=linked, load=load)


def object_to_objective(
    option: Option, on_gpu: MemoryPlan, estimate: Estimate | None, objective: Objective | None
) -> Obstacle | None:
    if objective is None:
        return None
    misses = []
    if (room := memory.concurrency(option.recipe, on_gpu, request_tokens(objective))) < objective.concurrency:
        text = f"has KV cache for {room} of the {objective.concurrency} requests"
        misses.append((objective.concurrency / max(room, 0.5), text))
    if estimate:
        for taken, limit, what in (
            (estimate.ttft_ms, objective.ttft_ms, "to the first token"),
            (estimate.tpot_ms, objective.tpot_ms, "per token"),
        ):
            if limit and taken > limit:
                misses.append((taken / limit, f"takes {taken:,g} ms {what} instead of {limit:,g}"))
    elif objective.has_times:
        if where := _not_estimated(option):
            advice = "Remove ttftMs and tpotMs from spec.objective."
            return Obstacle("ObjectiveUnmet", f"has no known speed: none is estimated {where}", advice)
        advice = "Give its bandwidthGbs and tflops in the chart's gpuProducts."
        return Obstacle("ObjectiveUnmet", "has no known speed", advice)
    if not misses:
        return None
    advice = "Relax the objective, set spec.engine.quantization, or add larger or faster GPUs."
    return Obstacle("ObjectiveUnmet", " and ".join(text for _, text in misses), advice, max(misses)[0])
