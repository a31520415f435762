"""Turns one option into a plan, or says why it cannot work. An option fits only if its build fits too."""

from collections.abc import Sequence

from llm_operator.api.deployment import Objective
from llm_operator.api.plan import Backend, HostPlan, Plan
from llm_operator.api.settings import RuntimeImage
from llm_operator.hardware.offers import SHARED_KINDS
from llm_operator.planning.fleet import drivers
from llm_operator.planning.fleet.gpu_kinds import same_gpus
from llm_operator.planning.performance import estimates, objectives
from llm_operator.planning.placement import calibration_gpus, host_limits, multi_node, options
from llm_operator.planning.placement.obstacles import Obstacle
from llm_operator.planning.placement.options import Option
from llm_operator.planning.request import Request
from llm_operator.planning.sizing import cpu_requests, frontend_workers, memory
from llm_operator.runtimes.protocol import Runtime


def plan_option(
    option: Option, permitted: Sequence[RuntimeImage], runtime: Runtime, request: Request
) -> Plan | Obstacle:
    offer, recipe, spec = option.offer, option.recipe, request.spec
    if mismatch := runtime.check_gpu(recipe, offer.compute_capability):
        return Obstacle("UnsupportedGpu", f"is ruled out: {mismatch.cause}", mismatch.advice)
    if obstacle := _check_memory(option, runtime, request):
        return obstacle
    image = drivers.image_for(permitted, offer)
    if isinstance(image, Obstacle):
        return image
    calibrates = runtime.calibrates(recipe.facts, recipe.options)
    host = memory.gpu_host(recipe, calibrates=calibrates, compiles=runtime.capabilities.compiles)
    if obstacle := multi_node.check_nodes(option, image, host, request):
        return obstacle
    if spec.gpu.nvlink == "Required" and option.count > 1 and option.link == "None":
        found = f"its largest NVLink group is {offer.nvlink_group}"
        found = "no label gives its NVLink group" if offer.nvlink_assumed else found
        message = f"needs {option.count} linked GPUs, and {found}"
        advice = "Check the nodes' NVLink labels, or set spec.gpu.nvlink to Preferred."
        return Obstacle("NVLinkUnavailable", message, advice)
    on_gpu = memory.gpu_memory(
        recipe,
        offer.memory_mib,
        spec.serving.kv_cache_fraction,
        runtime.name,
        len(spec.adapters),
        eager=spec.serving.eager,
    )
    estimate = objectives.estimate_for(option, on_gpu, spec, runtime.name)
    load = spec.objective or Objective()
    concurrency = max(
        1,
        memory.concurrency(
            recipe, on_gpu, min(objectives.request_tokens(load), recipe.options.max_seq_len), runtime.name
        ),
    )
    full = estimates.within(load, recipe.options.max_seq_len).replace(concurrency=concurrency)
    if peak := objectives.speed(option, full, spec, runtime.name):
        host = frontend_workers.with_frontend(
            host, peak.tokens_per_second, option.fleet.servers[offer], option.count
        )
    if (
        obstacle := objectives.check_objective(option, on_gpu, estimate, spec, runtime.name)
        or (runtime.capabilities.compiles and _check_builders(option, image, host, request))
        or _check_servers(option, runtime.name, host, request)
        or host_limits.check_quota(request, offer.resource, int(runtime.capabilities.compiles), job=True)
    ):
        return obstacle
    within_quota = cpu_requests.within_quota(request, runtime.name, host, option.count, recipe.nodes)
    if isinstance(within_quota, Obstacle):
        return within_quota
    calibrating = calibration_gpus.choose(option, image, host, runtime, request) if calibrates else None
    if isinstance(calibrating, Obstacle):
        return calibrating
    if obstacle := multi_node.check_cluster(option, request):
        return obstacle
    caps_cache = offer.kind in SHARED_KINDS and not recipe.facts.encoder
    return Plan(
        backend=runtime.name,
        image=image.image,
        engine=recipe.options,
        gpu=options.gpu_plan(option, image, request.platform),
        calibration=calibrating,
        memory=on_gpu,
        host=within_quota,
        estimate=estimate,
        no_estimate=objectives.why_no_estimate(option),
        concurrency=concurrency,
        # Left alone, a server takes a fraction of all that is free, its neighbours' shares included.
        kv_cache_tokens=memory.kv_cache_tokens(recipe, on_gpu, runtime.name) if caps_cache else None,
        node=option.fleet.node,
    )


def _check_memory(option: Option, runtime: Runtime, request: Request) -> Obstacle | None:
    recipe, has = option.recipe, f"has {option.offer.memory_mib:,} MiB"
    fraction, adapters = request.spec.serving.kv_cache_fraction, len(request.spec.adapters)
    eager = request.spec.serving.eager
    if (
        needed := memory.serving_needs_mib(recipe, fraction, runtime.name, adapters, eager=eager)
    ) > option.offer.memory_mib:
        overhead = memory.runtime_mib(recipe, runtime.name, eager=eager)
        parts = (
            f"weights {memory.weights_mib(recipe):,}, runtime {overhead:,},"
            f" KV cache for one request {memory.least_kv_cache_mib(recipe, runtime.name):,}"
        )
        return Obstacle("ModelTooLarge", f"needs {needed:,} MiB per GPU ({parts}) and {has}")
    can_cap = runtime.capabilities.caps_any_cache or memory.can_cap_kv_cache(recipe)
    if option.offer.kind in SHARED_KINDS and not can_cap:
        advice = (
            f"Lower spec.engine.maxSeqLen to its window of {recipe.facts.sliding_window}, or use a MIG slice."
        )
        return Obstacle("UnsupportedOption", "cannot cap this model's KV cache to its share", advice)
    if runtime.capabilities.compiles and (needed := memory.build_needs_mib(recipe)) > option.offer.memory_mib:
        return Obstacle("ModelTooLarge", f"needs {needed:,} MiB per GPU to build and {has}")
    return None


def _check_builders(option: Option, image: RuntimeImage, host: HostPlan, request: Request) -> Obstacle | None:
    spec, offer, fleet = request.spec, option.offer, option.fleet
    builders = {
        builder
        for other, found in fleet.builders.items()
        if same_gpus(other) == same_gpus(offer) and drivers.runs(image, other)
        for builder in found
    }
    if not builders:
        advice = "An engine is built on the kind of GPU that serves it, so widen that selector."
        return Obstacle("NoGpu", "has no node to build on that matches spec.build.nodeSelector", advice)
    return host_limits.check_job(
        spec, builders, host.build_memory_mib, host_limits.build_disk_mib(request, host)
    )


def _check_servers(option: Option, backend: Backend, host: HostPlan, request: Request) -> Obstacle | None:
    spec, offer = request.spec, option.offer
    return (
        host_limits.check_server(request, backend, option.fleet.servers[offer], host)
        or host_limits.check_scratch(request, host)
        or host_limits.check_memory_quota(request, backend, host)
        or host_limits.check_quota(
            request, offer.resource, option.recipe.ranks * max(spec.least_replicas, 1), job=False
        )
    )
