"""Suggests large speedups that are not defaults, because they change the model's answers or cost memory."""

from collections.abc import Iterator
from dataclasses import replace

from llm_operator.api.deployment import DeploymentSpec
from llm_operator.api.plan import Plan, Quantization
from llm_operator.planning.planner import make_plan
from llm_operator.planning.request import Request

LARGE_GAIN = 1.2
_FIELD = "spec.engine.quantization"
_CHECK = "It changes answers slightly, which spec.rollout.gate can check."


def suggestions(request: Request, plan: Plan) -> Iterator[str]:
    """Only what has been planned on the same GPUs."""
    spec, facts = _on_the_same_gpus(request.spec, plan), request.facts
    quantization = plan.engine.quantization or Quantization.model_construct()

    def planned(edited: DeploymentSpec) -> Plan | None:
        other = make_plan(replace(request, spec=edited, previous=None))
        return other if isinstance(other, Plan) else None

    def quantized(**fields: str) -> Plan | None:
        return planned(spec.replace(engine=spec.engine.replace(quantization=quantization.replace(**fields))))

    if plan.gpu is None:
        return
    if quantization.format == "fp8" or facts.published_format == "fp8":
        if not quantization.kv_cache and quantized(kv_cache="fp8"):
            yield f"With {_FIELD}.kvCache: fp8, the KV cache holds twice the tokens. {_CHECK}"
    elif not (spec.engine.quantization or facts.published_quantization) and (
        gain := _gain(quantized(format="fp8", kv_cache="fp8"), plan)
    ):
        yield f"With {_FIELD}: {{format: fp8, kvCache: fp8}}, {gain}. {_CHECK}"
    if spec.serving.eager and (
        gain := _gain(planned(spec.replace(serving=spec.serving.replace(cuda_graphs=True))), plan)
    ):
        yield f"With spec.serving.cudaGraphs: true, {gain}. Pods then take longer to start."


def _on_the_same_gpus(spec: DeploymentSpec, plan: Plan) -> DeploymentSpec:
    if (gpu := plan.gpu) is None:
        return spec
    pinned = spec.gpu.replace(
        products=[gpu.product],
        partition="Whole" if gpu.kind == "Whole" else spec.gpu.partition,
        mig_profile=gpu.mig_profile,
        tensor_parallel=gpu.tensor_parallel,
        pipeline_parallel=gpu.pipeline_parallel,
    )
    return spec.replace(backend=plan.backend, gpu=pinned)


def _gain(other: Plan | None, plan: Plan) -> str | None:
    if not (other and other.estimate and plan.estimate):
        return None
    ratio = other.estimate.tokens_per_second / plan.estimate.tokens_per_second
    return f"the same GPUs give an estimated {ratio:.1f} times the tokens/s" if ratio >= LARGE_GAIN else None
