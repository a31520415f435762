"""A revision: the serving pod as it was when first made, kept in a ControllerRevision.

It is never rendered again, so an upgrade of the operator restarts no serving pod.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from llm_operator.api import LLMDeployment, LLMEngine, labels
from llm_operator.api.adapters import StoredAdapter
from llm_operator.api.schema import Object
from llm_operator.api.settings import Platform
from llm_operator.api.sources import Location
from llm_operator.manifests.metadata import child_name, owned_by, owner_labels
from llm_operator.manifests.pods.affinity import spread
from llm_operator.manifests.serving.server_pod import server_pod
from llm_operator.planning.sizing import frontend_workers

FORMAT_VERSION = 1
COMPONENT = "server"
WORKER = "worker"


@dataclass(frozen=True)
class Revision:
    name: str
    engine: str
    concurrency: int
    template: Object
    # Above 1, a replica is a group: `template` is its leader's, and `worker` that of the rest.
    pods: int = 1
    worker: Object | None = None
    # Set where the default autoscaling target follows less than `concurrency`.
    scaling_concurrency: int | None = None


def revision_name(
    deployment: LLMDeployment, engine: LLMEngine, adapters: Sequence[StoredAdapter] = ()
) -> str:
    """Covers what users chose, and nothing that another release of the operator would render differently."""
    spec, plan, identity = deployment.spec, engine.spec.plan, engine.spec.jobs
    workers = frontend_workers.workers(plan.host, spec.pod.resources.frontend)
    inputs = {
        "engine": engine.metadata.name,
        "image": plan.image,
        "gpu": plan.gpu and [plan.gpu.placement, plan.gpu.nvlink],
        "nvlink": spec.gpu.nvlink if plan.gpu and plan.gpu.count > 1 else None,
        "node": plan.node,
        "share": plan.kv_cache_tokens and plan.memory.available_mib,
        "workers": workers > 1 and workers,
        "cpuLimits": bool(plan.host.server_cpu_limit_factor),
        "serving": spec.serving.to_json(),
        "pod": spec.pod.to_json(),
        "adapters": [[adapter.name for adapter in spec.adapters], [each.key for each in adapters]]
        if spec.adapters
        else None,
        # The container that pulls from a bucket runs with these.
        "pullEnv": Location.parse(engine.spec.store).is_bucket
        and [each.to_json() for each in spec.build.env],
        "storeSecret": identity.store_secret_name,
        "restart": deployment.metadata.annotations.get(labels.RESTART),
        "serviceAccount": identity.service_account_name,
        "pullSecrets": [secret.name for secret in identity.image_pull_secrets],
    }
    return child_name(deployment.metadata.name, {name: value for name, value in inputs.items() if value})


def selector(deployment: LLMDeployment, revision: str) -> dict[str, str]:
    return {labels.DEPLOYMENT: deployment.metadata.name, labels.REVISION: revision}


def new_revision(
    deployment: LLMDeployment, engine: LLMEngine, platform: Platform, adapters: Sequence[StoredAdapter] = ()
) -> Revision:
    name, plan = revision_name(deployment, engine, adapters), engine.spec.plan
    own = selector(deployment, name)
    template = server_pod(deployment, engine, adapters, platform, owner_labels(deployment, COMPONENT) | own)
    template["spec"] = spread(template["spec"], own)
    revision = Revision(
        name, engine.metadata.name, plan.concurrency, template, scaling_concurrency=plan.scaling_concurrency
    )
    if plan.gpu is None or plan.gpu.nodes == 1:
        return revision
    fellows = owner_labels(deployment, WORKER) | {labels.WORKER_OF: name}
    worker = server_pod(deployment, engine, adapters, platform, fellows, worker=True)
    return replace(revision, pods=plan.gpu.nodes, worker=worker)


def revision_metadata(deployment: LLMDeployment, revision: Revision) -> Object:
    return owned_by(deployment, revision.name, COMPONENT, {labels.REVISION: revision.name})


def record(deployment: LLMDeployment, revision: Revision) -> Object:
    data = {"engine": revision.engine, "concurrency": revision.concurrency, "template": revision.template}
    data |= {"pods": revision.pods, "worker": revision.worker} if revision.worker else {}
    data |= {"scalingConcurrency": revision.scaling_concurrency} if revision.scaling_concurrency else {}
    return {
        "apiVersion": "apps/v1",
        "kind": "ControllerRevision",
        "metadata": revision_metadata(deployment, revision),
        "revision": deployment.metadata.generation or 1,
        "data": {"formatVersion": FORMAT_VERSION, **data},
    }


def from_record(stored: Object) -> Revision:
    data = stored["data"]
    optional = data.get("pods", 1), data.get("worker"), data.get("scalingConcurrency")
    return Revision(
        stored["metadata"]["name"], data["engine"], data["concurrency"], data["template"], *optional
    )
