"""Defaults for the engine options that a spec leaves out: dtype, maxSeqLen, maxBatchSize and build flags.

GPUs are chosen for the smallest defaults, which then grow into the room that the chosen GPUs have left.
So a default never causes a larger GPU.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import cast

from llm_operator.api.deployment import DeploymentSpec
from llm_operator.api.facts import ModelFacts
from llm_operator.api.plan import BuildFlag, Dtype, EngineOptions, Lora, Plan, Quantization, Speculative
from llm_operator.api.settings import RuntimeImage
from llm_operator.planning import store_keys, tasks
from llm_operator.planning.placement.feasibility import plan_option
from llm_operator.planning.placement.options import EngineTarget, Option
from llm_operator.planning.request import Request
from llm_operator.planning.sizing import memory
from llm_operator.runtimes.protocol import Runtime
from llm_operator.runtimes.tensorrt import lookahead

MAX_SEQ_LEN, LONGER_SEQ_LENS = 8192, (16384, 32768)
GPU_BATCH_SIZE, LARGER_BATCH_SIZES = 64, (128, 256)
CPU_BATCH_SIZE = 8
# Draft tokens use the arithmetic that a small batch leaves idle. They slow a large batch down.
SPECULATIVE_BATCH_SIZE = 16
ENCODER_LEN = 1024
MAX_NUM_TOKENS = 8192
# For Embed and Rerank. A pass's answers come together at its end, so a CPU's passes are short.
POOLING_BATCH_SIZE, POOLING_PASS_TOKENS = 32, 2048


def smallest(runtime: Runtime, spec: DeploymentSpec, facts: ModelFacts) -> EngineOptions:
    if facts.encoder:
        return _for_an_encoder(runtime, spec, facts, facts.encoder.max_input_tokens)
    wanted, load = spec.engine, spec.objective
    length = ENCODER_LEN if facts.encoder_layers else MAX_SEQ_LEN
    batch = GPU_BATCH_SIZE if runtime.capabilities.uses_gpu else CPU_BATCH_SIZE
    if wanted.speculative:
        batch = SPECULATIVE_BATCH_SIZE
    if load:
        # Doubled until they cover the objective, so that a small edit to it needs no new engine.
        length = max(length, 2 ** math.ceil(math.log2(load.input_tokens + load.output_tokens)))
        batch = max(batch, 2 ** math.ceil(math.log2(load.concurrency)))
    # Not every backend applies RoPE scaling, so a default counts on it only for an objective that needs it.
    scaled = load and load.input_tokens + load.output_tokens > facts.native_positions
    length = wanted.max_seq_len or min(facts.max_positions if scaled else facts.native_positions, length)
    batch = wanted.max_batch_size or batch
    # A CPU server merges each adapter into a copy of the model, so its engine knows nothing of them.
    lora = (wanted.lora or (Lora() if spec.adapters else None)) if runtime.capabilities.uses_gpu else None
    dtype = (lora and runtime.capabilities.adapter_dtype) or cast(Dtype, runtime.default_dtype(facts))
    engine = EngineOptions(
        dtype=dtype if wanted.dtype == "auto" else wanted.dtype,
        max_seq_len=length,
        max_batch_size=batch,
        max_beam_width=wanted.max_beam_width,
        max_num_tokens=_max_num_tokens(length, batch, wanted.max_beam_width, wanted.speculative),
        quantization=wanted.quantization or _published_quantization(runtime, facts),
        lora=lora,
        speculative=wanted.speculative,
        extra_args=wanted.extra_args,
        amendments=facts.amendments,
    )
    version = runtime.build_version(facts, engine)
    return engine.replace(build_version=version) if version > 1 else engine


def _for_an_encoder(runtime: Runtime, spec: DeploymentSpec, facts: ModelFacts, longest: int) -> EngineOptions:
    wanted = spec.engine
    length = wanted.max_seq_len or min(longest, MAX_SEQ_LEN)
    batch = wanted.max_batch_size or POOLING_BATCH_SIZE
    tokens = max(MAX_NUM_TOKENS, batch) if runtime.capabilities.uses_gpu else POOLING_PASS_TOKENS
    return EngineOptions(
        task=tasks.task_of(facts),
        dtype=cast(Dtype, runtime.default_dtype(facts)) if wanted.dtype == "auto" else wanted.dtype,
        max_seq_len=length,
        max_batch_size=batch,
        max_beam_width=1,
        max_num_tokens=min(length * batch, max(tokens, length)),
        quantization=wanted.quantization,
        extra_args=wanted.extra_args,
        amendments=facts.amendments,
    )


def kept(runtime: Runtime, request: Request) -> EngineOptions | None:
    """The previous plan's options. Newer defaults must not cause a rebuild after an edit that needs none."""
    previous, facts = request.previous, request.facts
    if previous is None or previous.backend != runtime.name:
        return None
    engine = previous.engine
    return (
        engine.replace(amendments=facts.amendments) if store_keys.misreads_model(previous, facts) else engine
    )


def with_kept_engine(
    option: Option, images: Sequence[RuntimeImage], runtime: Runtime, request: Request
) -> Plan | None:
    """If the option has the GPUs that the previous plan's engine was made for, and that still fits."""
    engine, gpu = kept(runtime, request), request.previous and request.previous.gpu
    if engine is None or not gpu or option.target != EngineTarget.of(gpu):
        return None
    if not set(engine.build_flags).issubset(_build_flags(option, runtime)):
        return None
    if (load := request.spec.objective) and option.link == gpu.nvlink:
        # These GPUs were found fast enough, and a release with other estimates must not take them away.
        untimed = load.replace(ttft_ms=None, loaded_ttft_ms=None, tpot_ms=None)
        request = replace(request, spec=request.spec.replace(objective=untimed))
    return _plan_with(engine, option, images, runtime, request)


def grown(
    plan: Plan, option: Option, images: Sequence[RuntimeImage], runtime: Runtime, request: Request
) -> Plan:
    """`plan` is the option's, with the smallest defaults."""

    def best(plan: Plan, engines: list[EngineOptions], gains: Callable[[Plan, Plan], bool]) -> Plan:
        for engine in engines:
            other = _plan_with(engine, option, images, runtime, request)
            if other and other.calibration == plan.calibration and gains(other, plan):
                plan = other
        return plan

    def concurrency(plan: Plan) -> int:
        """Of typical requests and not the objective's, so that a small edit to that needs no new engine."""
        return memory.concurrency(
            replace(option.recipe, options=plan.engine), plan.memory, backend=runtime.name
        )

    wanted, facts = request.spec.engine, request.facts
    if facts.encoder:
        return plan
    if flags := _build_flags(option, runtime):
        plan = best(plan, [plan.engine.replace(build_flags=flags)], lambda new, old: True)
    if not (wanted.max_seq_len or facts.encoder_layers):
        lengths = sorted({min(length, facts.native_positions) for length in LONGER_SEQ_LENS})
        longer = [_resized(plan.engine, length=each) for each in lengths if each > plan.engine.max_seq_len]
        plan = best(plan, longer, lambda new, old: concurrency(new) >= concurrency(old))
    if not (wanted.max_batch_size or wanted.speculative):
        larger = [_resized(plan.engine, batch=each) for each in LARGER_BATCH_SIZES]
        plan = best(plan, larger, lambda new, old: concurrency(new) > concurrency(old))
    return plan


def _plan_with(
    engine: EngineOptions, option: Option, images: Sequence[RuntimeImage], runtime: Runtime, request: Request
) -> Plan | None:
    if runtime.check_model(request.facts, engine, request.spec.serving):
        return None
    plan = plan_option(
        replace(option, recipe=replace(option.recipe, options=engine)), images, runtime, request
    )
    if not isinstance(plan, Plan):
        return None
    # A larger batch is for bursts. Aiming at it would make every answer slower.
    usual = option.recipe.options.max_batch_size
    return plan.replace(scaling_concurrency=usual) if usual < plan.concurrency else plan


def _published_quantization(runtime: Runtime, facts: ModelFacts) -> Quantization | None:
    takes_it = runtime.capabilities.takes_published_kv_cache
    return Quantization(kv_cache="fp8") if takes_it and facts.published_kv_cache == "fp8" else None


def _build_flags(option: Option, runtime: Runtime) -> list[BuildFlag]:
    return runtime.build_flags(
        option.recipe, option.offer.compute_capability, nvlink=option.link == "Guaranteed"
    )


def _max_num_tokens(length: int, batch: int, beams: int, speculative: Speculative | None) -> int:
    drafted = batch * (1 + lookahead.draft_length(speculative))
    return max(min(length * batch, max(MAX_NUM_TOKENS, batch * beams)), drafted)


def _resized(engine: EngineOptions, *, length: int = 0, batch: int = 0) -> EngineOptions:
    length, batch = length or engine.max_seq_len, batch or engine.max_batch_size
    tokens = _max_num_tokens(length, batch, engine.max_beam_width, engine.speculative)
    return engine.replace(max_seq_len=length, max_batch_size=batch, max_num_tokens=tokens)
