"""An option's estimate, and whether it meets spec.objective."""

from llm_operator.api.deployment import DeploymentSpec, Objective
from llm_operator.api.plan import Backend, Estimate, MemoryPlan
from llm_operator.planning.performance import estimates
from llm_operator.planning.placement import calibration_gpus
from llm_operator.planning.placement.obstacles import Obstacle
from llm_operator.planning.placement.options import Option
from llm_operator.planning.sizing import memory


def request_tokens(load: Objective) -> int:
    return load.input_tokens + load.output_tokens


def _unknown_speed(option: Option) -> tuple[str, str] | None:
    """Why the option has no estimate, and what would give it one, if anything."""
    if option.recipe.facts.encoder:
        return "embedding and reranking models are not covered", ""
    if option.recipe.facts.encoder_layers:
        return "encoder-decoder models are not covered", ""
    if option.recipe.facts.unknown_layers and not option.recipe.facts.encoder:
        return "the model's layers are unknown", ""
    if option.recipe.nodes > 1:
        return "a replica across nodes is not covered", ""
    if option.offer.compute_capability < calibration_gpus.AMPERE:
        return "GPUs before Ampere are not covered", ""
    if option.offer.speed is None:
        advice = "Give its bandwidthGbs and tflops in the chart's gpuProducts."
        return f"the speed of {option.offer.product} is not known", advice
    return None


def why_no_estimate(option: Option) -> str | None:
    if unknown := _unknown_speed(option):
        return f"There is no estimate, as {unknown[0]}. {unknown[1]}".strip()
    return None


def estimate_for(
    option: Option, on_gpu: MemoryPlan, spec: DeploymentSpec, backend: Backend
) -> Estimate | None:
    if spec.objective:
        return speed(option, spec.objective, spec, backend)
    load = estimates.within(Objective(), option.recipe.options.max_seq_len)
    room = memory.concurrency(option.recipe, on_gpu, request_tokens(load), backend)
    return speed(option, load.replace(concurrency=max(1, min(load.concurrency, room))), spec, backend)


def speed(option: Option, load: Objective, spec: DeploymentSpec, backend: Backend) -> Estimate | None:
    if option.offer.speed is None or _unknown_speed(option):
        return None
    linked = option.counts_on_nvlink(spec.gpu)
    overhead = estimates.overhead_of(backend, cuda_graphs=not spec.serving.eager)
    return estimates.estimate(option.recipe, option.offer.speed, linked=linked, load=load, overhead=overhead)


def check_objective(
    option: Option, on_gpu: MemoryPlan, estimate: Estimate | None, spec: DeploymentSpec, backend: Backend
) -> Obstacle | None:
    objective, eager = spec.objective, spec.serving.eager
    if objective is None:
        return None
    misses = []
    room = memory.concurrency(option.recipe, on_gpu, request_tokens(objective), backend)
    if room < objective.concurrency:
        text = f"has KV cache for {room} of the {objective.concurrency} requests"
        misses.append((objective.concurrency / max(room, 0.5), text))
    if estimate:
        for taken, limit, what in (
            (estimate.ttft_ms, objective.ttft_ms, "to the first token"),
            (estimate.loaded_ttft_ms, objective.loaded_ttft_ms, "to the first token under load"),
            (estimate.tpot_ms, objective.tpot_ms, "per token"),
        ):
            if limit and taken and taken > limit:
                misses.append((taken / limit, f"takes {taken:,g} ms {what} instead of {limit:,g}"))
    elif objective.has_times and (unknown := _unknown_speed(option)):
        advice = unknown[1] or "Remove ttftMs, loadedTtftMs and tpotMs from spec.objective."
        return Obstacle("ObjectiveUnmet", f"has no estimate, as {unknown[0]}", advice)
    if not misses:
        return None
    advice = "Relax the objective, set spec.engine.quantization, or add larger or faster GPUs."
    if objective.has_times and eager:
        advice += " pytorch and vllm are faster unless spec.serving.cudaGraphs is false."
    return Obstacle("ObjectiveUnmet", " and ".join(text for _, text in misses), advice, max(misses)[0])
