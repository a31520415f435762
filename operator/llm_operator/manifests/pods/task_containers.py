"""The containers that run a task in our own image, and the Job around them."""

from llm_operator.api import tasks
from llm_operator.api.engine import EngineSpec, JobSettings
from llm_operator.api.pods import Amounts, Resources
from llm_operator.api.schema import Object, Schema
from llm_operator.api.settings import Platform
from llm_operator.manifests.pods import containers
from llm_operator.manifests.pods.volumes import STAGED_STORE, Access
from llm_operator.planning.sizing import kernel_sidecar
from llm_operator.planning.sizing.cpu_requests import FETCHING_REQUEST, TRANSFER_LIMIT

# Long enough to read a failed Job's log on the next working day.
KEEP_FINISHED_SECONDS = 86400
# With CPU limits, as users cannot set these containers' resources and a quota may demand them.
SMALL = containers.resources("100m", 256, Resources(limits=Amounts(cpu=1, memory="1Gi")))
# The Hugging Face client buffers a lot on a fast link.
FETCHING = containers.resources(
    FETCHING_REQUEST, 2048, Resources(limits=Amounts(cpu=TRANSFER_LIMIT, memory="12Gi"))
)
SYNCING = containers.resources("500m", 512, Resources(limits=Amounts(cpu=TRANSFER_LIMIT, memory="2Gi")))
KERNELS = containers.resources("100m", 128, kernel_sidecar.RESOURCES)


def task_container(
    name: str, platform: Platform, task: Schema, settings: JobSettings, amounts: Object, access: Access
) -> Object:
    transfers = platform.transfers
    shared = {"HF_ENDPOINT": transfers.hub_endpoint, tasks.CA_BUNDLE_VARIABLE: transfers.ca_bundle}
    env = [
        *(containers.variable(key, value) for key, value in shared.items() if value),
        *containers.user_variables([*transfers.env, *settings.build.env]),
        containers.variable(tasks.VARIABLE, task),
        *access.env,
    ]
    arguments = ["job", name]
    return containers.operator_container(
        name, platform.operator_image, arguments, env, amounts, access.mounts
    )


def sync_container(
    name: str, engine: EngineSpec, entries: list[str], platform: Platform, access: Access
) -> Object:
    """`pull` or `push`. The bucket's credentials never reach the runtime's container."""
    secret = engine.jobs.store_secret_name
    store = access.open("store", engine.store, secret)
    task = tasks.SyncTask(store=store, store_secret=secret, folder=STAGED_STORE, entries=entries)
    container = task_container(name, platform, task, engine.jobs, SYNCING, access)
    container["volumeMounts"].append(containers.mount("scratch", "/scratch"))
    return container


def job(metadata: Object, template: Object, timeout_seconds: int) -> Object:
    # A sidecar would never end, and the Job with it.
    template["metadata"]["labels"]["sidecar.istio.io/inject"] = "false"
    # The pod's deadline, unlike the Job's, starts when a node takes the pod.
    template["spec"] |= {"restartPolicy": "Never", "activeDeadlineSeconds": timeout_seconds}
    # The controller decides on retries, because only it knows which failures are transient.
    spec = {"backoffLimit": 0, "ttlSecondsAfterFinished": KEEP_FINISHED_SECONDS, "template": template}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}
