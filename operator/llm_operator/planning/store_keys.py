"""The names of weights and engines in the store. A change here orphans what users have built."""

import re

from llm_operator.api.facts import Amendments, InspectedModel, ModelFacts
from llm_operator.api.plan import Plan, Quantization
from llm_operator.api.schema import Object
from llm_operator.api.sources import Source
from llm_operator.models.calibration_text import DEFAULT_DIGEST
from llm_operator.portable.digests import digest

KEY_VERSION = 1
_REGISTRY_HOST = re.compile(r"^(localhost|[^/]*[.:][^/]*)/")


def without_registry(image: str) -> str:
    return _REGISTRY_HOST.sub("", image)


def weights_inputs(source: Source, content: str, amendments: Amendments | None = None) -> Object:
    inputs = {"version": KEY_VERSION, "model": str(source.location), "content": content}
    return _used(inputs | {"amendments": amendments and amendments.to_json()})


def draft_inputs(source: Source, content: str) -> Object:
    """A draft model's entry holds other files than a model's would."""
    return weights_inputs(source, content) | {"draft": True}


def draft_key(model: InspectedModel, plan: Plan) -> str | None:
    source, facts = plan.engine.draft, model.facts.draft
    return digest(draft_inputs(source, facts.content)) if source and facts else None


def _weight_format_inputs(source: Source, model: InspectedModel, plan: Plan) -> Object:
    """What a checkpoint and the engine built from it both depend on."""
    options, gpu = plan.engine, plan.gpu
    quantization = options.quantization or Quantization.model_construct()
    return weights_inputs(source, model.content, options.amendments) | {
        "backend": plan.backend,
        # A mirror serves the same image.
        "image": without_registry(plan.image),
        "tensorParallel": gpu and gpu.tensor_parallel,
        "pipelineParallel": gpu and gpu.pipeline_parallel,
        "expertParallel": gpu and gpu.expert_parallel,
        "dtype": options.dtype,
        "quantization": quantization.format,
        "kvCache": quantization.kv_cache,
        "groupSize": quantization.group_size,
        "excludeLayers": sorted(quantization.exclude_layers),
        "calibration": plan.calibration and calibration_key(model),
        "calibrationSamples": quantization.calibration and quantization.calibration.samples,
        "quantizeArgs": options.extra_args.quantize,
        "buildVersion": options.build_version > 1 and options.build_version,
    }


def _used(inputs: Object) -> Object:
    """An input that is not used is left out, so adding one keeps the keys that exist."""
    return {name: value for name, value in inputs.items() if value}


def checkpoint_inputs(source: Source, model: InspectedModel, plan: Plan) -> Object:
    """A calibrated checkpoint serves every GPU product, sequence length and batch size."""
    return _used(_weight_format_inputs(source, model, plan))


def engine_inputs(source: Source, model: InspectedModel, plan: Plan) -> Object:
    """All that changes an engine's bytes."""
    options, gpu = plan.engine, plan.gpu
    own = {
        "task": options.task != "Generate" and options.task,
        "gpuProduct": gpu and gpu.product,
        "migProfile": gpu and gpu.mig_profile,
        "maxSeqLen": options.max_seq_len,
        "maxBatchSize": options.max_batch_size,
        "maxBeamWidth": options.max_beam_width,
        "maxNumTokens": options.max_num_tokens,
        "lora": options.lora and [options.lora.max_rank, options.lora.modules],
        "speculative": options.speculative and [options.speculative.method, options.speculative.tokens],
        "draft": draft_key(model, plan),
        "convertArgs": options.extra_args.convert,
        "buildArgs": options.extra_args.build,
        "buildFlags": sorted(options.build_flags),
    }
    return _used(_weight_format_inputs(source, model, plan) | own)


def misreads_model(plan: Plan, facts: ModelFacts) -> bool:
    """Whether the plan's GPU image got files that it reads wrongly, so that its engine must be replaced."""
    needed, made = (each or Amendments() for each in (facts.amendments, plan.engine.amendments))
    if plan.gpu is None:
        return False
    parts = ["rope", "tokenizer"]
    # The file may be left over beside 16-bit weights.
    parts += ["quantization"] if facts.published_quantization else []
    return any(getattr(needed, part) != getattr(made, part) for part in parts)


def weights_key(source: Source, content: str, amendments: Amendments | None = None) -> str:
    return digest(weights_inputs(source, content, amendments))


def calibration_key(model: InspectedModel) -> str:
    return model.calibration or DEFAULT_DIGEST


def checkpoint_key(source: Source, model: InspectedModel, plan: Plan) -> str:
    return digest(checkpoint_inputs(source, model, plan))


def engine_key(source: Source, model: InspectedModel, plan: Plan) -> str:
    return digest(engine_inputs(source, model, plan))
