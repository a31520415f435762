"""The LLMEngine that a deployment needs, and its paths in the store."""

from llm_operator.api import LLMBatchJob, LLMDeployment, LLMEngine
from llm_operator.api.batch import BatchSpec
from llm_operator.api.engine import EngineSpec, JobSettings
from llm_operator.api.facts import InspectedModel
from llm_operator.api.plan import Plan, Quantization
from llm_operator.api.pods import BuildSettings, Placement
from llm_operator.api.schema import API_VERSION
from llm_operator.api.settings import Platform
from llm_operator.api.sources import Location, Store
from llm_operator.api.status import Metadata
from llm_operator.manifests.metadata import common_labels, engine_name
from llm_operator.planning import store_keys


def job_settings(owner: LLMDeployment | LLMBatchJob, platform: Platform) -> JobSettings:
    spec, secrets = owner.spec, owner.spec.image_pull_secrets
    identity = JobSettings(
        service_account_name=spec.service_account_name or platform.service_account_name,
        image_pull_secrets=platform.image_pull_secrets if secrets is None else secrets,
    )
    if isinstance(spec, BatchSpec):
        placement = {name: getattr(spec.pod, name) for name in Placement.model_fields}
        return identity.replace(build=BuildSettings(**placement))
    # A build runs on the serving pods' kind of node, so it needs their tolerations and runtime class.
    inherited = {
        "tolerations": [*spec.build.tolerations, *spec.pod.tolerations],
        "runtime_class_name": spec.build.runtime_class_name or spec.pod.runtime_class_name,
    }
    return identity.replace(
        store_secret_name=platform.store_for(spec.store).secret_name,
        build=spec.build.replace(**{name: value for name, value in inherited.items() if value}),
    )


def store_folder(wanted: Store, namespace: str | None, platform: Platform) -> str:
    return f"{Location.parse(platform.store_for(wanted).uri)}/{platform.cluster_name}/{namespace}"


def engine_for(deployment: LLMDeployment, model: InspectedModel, plan: Plan, platform: Platform) -> LLMEngine:
    source, namespace = deployment.spec.model, deployment.metadata.namespace
    store = store_folder(deployment.spec.store, namespace, platform)
    key = store_keys.engine_key(source, model, plan)
    return engine_resource(
        engine_name(source, key, store),
        namespace,
        EngineSpec(
            key=key,
            store=store,
            source=source,
            model=model,
            plan=plan,
            jobs=job_settings(deployment, platform),
            requested_by=deployment.metadata.name,
        ),
    )


def engine_resource(name: str, namespace: str | None, spec: EngineSpec) -> LLMEngine:
    metadata = Metadata(name=name, namespace=namespace, labels=common_labels("engine"))
    return LLMEngine(api_version=API_VERSION, kind="LLMEngine", metadata=metadata, spec=spec)


def engine_entry(spec: EngineSpec) -> str:
    """Relative to `spec.store`."""
    return f"engines/{spec.key}"


def weights_entry(spec: EngineSpec) -> str:
    return f"weights/{store_keys.weights_key(spec.source, spec.model.content, spec.plan.engine.amendments)}"


def draft_entry(spec: EngineSpec) -> str | None:
    key = store_keys.draft_key(spec.model, spec.plan)
    return key and f"weights/{key}"


def checkpoint_entry(spec: EngineSpec) -> str:
    return f"checkpoints/{store_keys.checkpoint_key(spec.source, spec.model, spec.plan)}"


def calibration_entry(spec: EngineSpec) -> str:
    return f"calibration/{store_keys.calibration_key(spec.model)}"


def entries_of(spec: EngineSpec) -> list[str]:
    """The store entries of the engine and of its build's inputs."""
    calibrated = [calibration_entry(spec), checkpoint_entry(spec)] if spec.plan.calibration else []
    return [engine_entry(spec), *calibrated, weights_entry(spec), *filter(None, [draft_entry(spec)])]


def calibration_uri(quantization: Quantization | None) -> str | None:
    return quantization.calibration.uri if quantization and quantization.calibration else None
