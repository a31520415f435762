"""The Jobs: inspect, adapter, fetch, quantize, build, evaluate, evict and sweep."""

from typing import Literal

from llm_operator.api import LLMDeployment, LLMEngine, labels, tasks
from llm_operator.api.adapters import Adapter
from llm_operator.api.engine import EngineSpec, JobSettings
from llm_operator.api.facts import ModelFacts
from llm_operator.api.plan import Gpus, Quantization
from llm_operator.api.pods import BuildSettings
from llm_operator.api.schema import Object, Schema
from llm_operator.api.settings import Platform
from llm_operator.api.sources import Location, Source
from llm_operator.manifests.llmengine import (
    calibration_uri,
    entries_of,
    job_settings,
    store_folder,
    weights_entry,
)
from llm_operator.manifests.metadata import child_name, owned_by, owner_labels
from llm_operator.manifests.pods import claims, containers, launch_specs
from llm_operator.manifests.pods.task_containers import FETCHING, SMALL, job, sync_container, task_container
from llm_operator.manifests.pods.templates import pod_template
from llm_operator.manifests.pods.volumes import STAGED_STORE, STORE, Access
from llm_operator.manifests.serving import services
from llm_operator.planning.sizing import cpu_requests
from llm_operator.portable.digests import digest

# A scratch volume lives, and is paid for, as long as its pod.
KEEP_WITH_VOLUME_SECONDS = 1800
LONGEST_INSPECTION_SECONDS = 600
LONGEST_EVICTION_SECONDS = 600


def weights_label(engine: LLMEngine) -> str:
    """The same for engines that would fetch the same files into the same store."""
    return digest([engine.spec.store, weights_entry(engine.spec)], 32)


def source_digest(deployment: LLMDeployment) -> str:
    """Changes when the model, the calibration text or the draft model has to be inspected again."""
    engine = deployment.spec.engine
    return model_digest(deployment, calibration_uri(engine.quantization), engine.draft)


def model_digest(
    deployment: LLMDeployment, calibration: str | None = None, draft: Source | None = None
) -> str:
    """Without `calibration` and `draft`, it changes only when the model has to be pinned afresh."""
    model, replan = deployment.spec.model, deployment.metadata.annotations.get(labels.REPLAN)
    drafted = [str(draft.location), draft.revision] if draft else []
    return digest([str(model.location), model.revision, replan, calibration, *drafted], 16)


def _task_job(
    owner: LLMDeployment | LLMEngine,
    name: str,
    step: str,
    task: Schema,
    access: Access,
    settings: JobSettings,
    platform: Platform,
    node: str | None,
    *,
    longest_seconds: int | None = None,
) -> Object:
    build = settings.build
    container = task_container(step, platform, task, settings, FETCHING if step == "fetch" else SMALL, access)
    template = pod_template(
        owner_labels(owner, step),
        [container],
        access,
        build,
        settings,
        assigned_ids=platform.assigned_user_ids,
        architectures=platform.operator_architectures,
        node=node,
    )
    timeout = min(build.timeout_seconds, longest_seconds or build.timeout_seconds)
    return job(owned_by(owner, name, step, build.labels), template, timeout)


def _calibration_file(quantization: Quantization | None, access: Access) -> str | None:
    own = quantization and quantization.calibration
    return access.open("calibration", own.uri, own.secret_name) if own and own.uri else None


def inspect_job(
    deployment: LLMDeployment,
    platform: Platform,
    attempt: int,
    node: str | None = None,
    content: str | None = None,
    *,
    only_companions: bool = False,
) -> Object:
    """With `content`, it inspects a model that is pinned already, or only its companions.

    Those are the calibration text and the draft model.
    """
    source, quantization, access = deployment.spec.model, deployment.spec.engine.quantization, Access()
    draft = deployment.spec.engine.draft
    if content and not only_companions:
        quantization, draft = None, None
    task = tasks.InspectTask(
        source=source,
        content=content,
        folder=None if only_companions else access.folder_of(source.uri, source.secret_name),
        calibration_file=_calibration_file(quantization, access),
        calibration_uri=calibration_uri(quantization),
        calibration_secret=launch_specs.calibration_secret(quantization),
        draft=draft,
        draft_folder=access.draft_folder(draft),
    )
    name = f"{child_name(deployment.metadata.name, source_digest(deployment))}-inspect-{attempt}"
    settings, longest = job_settings(deployment, platform), LONGEST_INSPECTION_SECONDS
    return _task_job(
        deployment, name, "inspect", task, access, settings, platform, node, longest_seconds=longest
    )


def adapter_job(
    deployment: LLMDeployment,
    adapter: Adapter,
    base: ModelFacts,
    platform: Platform,
    source: str,
    attempt: int,
    node: str | None = None,
    *,
    served: EngineSpec | None = None,
) -> Object:
    """`source` is the digest in the adapter's status. With `served`, the Job is for that engine, not the spec."""
    settings, access = served.jobs if served else job_settings(deployment, platform), Access()
    store = (
        served.store
        if served
        else store_folder(deployment.spec.store, deployment.metadata.namespace, platform)
    )
    task = tasks.AdapterTask(
        name=adapter.name,
        store=access.open("store", store, settings.store_secret_name, write=True),
        store_secret=settings.store_secret_name,
        source=adapter.source,
        folder=access.folder_of(adapter.uri, adapter.secret_name),
        base=base,
        base_uri=str((served.source if served else deployment.spec.model).location),
    )
    name = f"{child_name(deployment.metadata.name, adapter.name, source)}-adapter-{attempt}"
    return _task_job(deployment, name, "adapter", task, access, settings, platform, node)


def fetch_job(engine: LLMEngine, platform: Platform, attempt: int) -> Object:
    spec, access = engine.spec, Access()
    task = launch_specs.fetch_task(
        spec,
        access.open("store", spec.store, spec.jobs.store_secret_name, write=True),
        access.folder_of(spec.source.uri, spec.source.secret_name),
        _calibration_file(spec.plan.engine.quantization, access),
        access.draft_folder(spec.plan.engine.draft),
    ).replace(suspect=engine.status.damaged)
    name = f"{engine.metadata.name}-fetch-{attempt}"
    fetch = _task_job(engine, name, "fetch", task, access, spec.jobs, platform, spec.plan.node)
    for labelled in (fetch, fetch["spec"]["template"]):
        labelled["metadata"]["labels"][labels.WEIGHTS] = weights_label(engine)
    return fetch


def evaluate_job(
    deployment: LLMDeployment,
    platform: Platform,
    revision: str,
    baseline: str | None,
    rollout: str,
    attempt: int,
    node: str | None = None,
) -> Object:
    """Calls each revision through its own Service. `rollout` is the digest that tells rollouts apart."""
    gate, settings, access = deployment.spec.rollout.gate, job_settings(deployment, platform), Access()
    assert gate
    task = tasks.EvaluateTask(
        dataset_file=access.open("dataset", gate.dataset.uri, gate.dataset.secret_name),
        dataset_uri=gate.dataset.uri,
        dataset_secret=gate.dataset.secret_name,
        metric=gate.metric,
        max_tokens=gate.max_tokens,
        model_name=deployment.metadata.name,
        url=services.url(deployment, revision),
        baseline_url=baseline and services.url(deployment, baseline),
    )
    name = f"{child_name(deployment.metadata.name, revision, rollout)}-evaluate-{attempt}"
    return _task_job(deployment, name, "evaluate", task, access, settings, platform, node)


def removal_job(
    step: Literal["evict", "sweep"],
    engine: LLMEngine,
    platform: Platform,
    attempt: int,
    keep: set[str],
    idle_seconds: int,
    node: str | None,
) -> Object:
    """Removes the engine's own store entries, and others once they are idle, except those in `keep`.

    It uses few of the engine's Job settings, because the rest may name objects that have been deleted.
    """
    spec, access, build = engine.spec, Access(), engine.spec.jobs.build
    in_bucket, secret = Location.parse(spec.store).is_bucket, spec.jobs.store_secret_name
    # Workload identity may go by a pod's labels and annotations, and a proxy by its variables.
    kept = ("tolerations", "env", "annotations", "labels") if in_bucket else ("tolerations",)
    few = BuildSettings.from_json({}).replace(**{name: getattr(build, name) for name in kept})
    if not in_bucket:
        access.mounts += access.store_mounts(spec.store)
    task = tasks.EvictTask(
        store=access.open("store", spec.store, secret) if in_bucket else STORE,
        store_secret=secret,
        remove=[entry for entry in entries_of(spec) if entry not in keep],
        keep=sorted(keep),
        retention_seconds=idle_seconds,
    )
    name, settings = f"{engine.metadata.name}-{step}-{attempt}", spec.jobs.replace(build=few)
    if attempt % 2 == 0:  # the deployment's own account may have gone with it
        settings = settings.replace(service_account_name=platform.service_account_name)
    longest = LONGEST_EVICTION_SECONDS
    return _task_job(engine, name, step, task, access, settings, platform, node, longest_seconds=longest)


def quantize_job(engine: LLMEngine, platform: Platform, attempt: int) -> Object:
    plan = engine.spec.plan
    return _runtime_job(
        "quantize", engine, platform, attempt, plan.calibration, plan.host.quantize_memory_mib or 0, 0
    )


def build_job(engine: LLMEngine, platform: Platform, attempt: int) -> Object:
    plan = engine.spec.plan
    one_gpu = plan.gpu.replace(count=1) if plan.gpu else None
    return _runtime_job(
        "build", engine, platform, attempt, one_gpu, plan.host.build_memory_mib, plan.host.scratch_mib
    )


def _runtime_job(
    step: str,
    engine: LLMEngine,
    platform: Platform,
    attempt: int,
    gpus: Gpus | None,
    memory_mib: int,
    scratch_mib: int,
) -> Object:
    spec, build, access = engine.spec, engine.spec.jobs.build, Access()
    in_bucket = Location.parse(spec.store).is_bucket
    store = STAGED_STORE if in_bucket else STORE
    launch = (launch_specs.build_spec if step == "build" else launch_specs.quantize_spec)(
        spec, store, containers.WORKSPACE
    )
    scratch_mib += spec.plan.host.store_mib if in_bucket else 0
    disk_mib = 0 if build.scratch else scratch_mib
    runtime = containers.runtime_container(
        step,
        containers.mirrored(spec.plan.image, platform.image_registry),
        launch,
        build.env,
        containers.resources(
            cpu_requests.for_build(gpus.count if gpus else 0),
            memory_mib,
            build.resources,
            disk_mib=disk_mib,
            cpu_limit_factor=spec.plan.host.build_cpu_limit_factor,
        ),
        gpus,
        mounts=[] if in_bucket else access.store_mounts(spec.store),
    )
    in_order = [containers.launcher_installer(platform.operator_image), runtime]
    if in_bucket:
        assert launch.output
        inputs = [path.removeprefix(f"{store}/") for path in launch.links.values()]
        in_order.insert(1, sync_container("pull", spec, inputs, platform, access))
        output = launch.output.entry.removeprefix(f"{store}/")
        in_order.append(sync_container("push", spec, [output], platform, access))
    template = pod_template(
        owner_labels(engine, step),
        in_order[-1:],
        access,
        build,
        spec.jobs,
        assigned_ids=platform.assigned_user_ids,
        architectures=platform.architectures_for(spec.plan.image),
        init_containers=in_order[:-1],
        gpu=gpus,
        node=spec.plan.node,
        scratch_mib=scratch_mib,
    )
    metadata = owned_by(engine, f"{engine.metadata.name}-{step}-{attempt}", step, build.labels)
    if gpus and gpus.claim:
        # One pod talks to no other node.
        alone = gpus.replace(claim=gpus.claim.replace(compute_domain=False))
        template = claims.with_claims(template, step, alone, metadata["name"])
    made = job(metadata, template, build.timeout_seconds)
    if build.scratch:
        made["spec"]["ttlSecondsAfterFinished"] = KEEP_WITH_VOLUME_SECONDS
    return made
