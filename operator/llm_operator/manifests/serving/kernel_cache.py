"""Stored kernels: their key, and what the launcher, the frontend and the sidecar are told of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from llm_operator.api.adapters import StoredAdapter
from llm_operator.api.deployment import DeploymentSpec
from llm_operator.api.engine import EngineSpec
from llm_operator.api.frontend import LOADED_PATH, FrontendConfig, KernelGateConfig, Ports
from llm_operator.api.schema import Object
from llm_operator.api.settings import Platform
from llm_operator.api.sources import Location
from llm_operator.api.tasks import KernelsTask
from llm_operator.manifests.llmengine import engine_entry
from llm_operator.manifests.pods import containers, launch_specs
from llm_operator.manifests.pods.task_containers import KERNELS, task_container
from llm_operator.manifests.pods.volumes import STORE, Access
from llm_operator.portable import store
from llm_operator.portable.digests import digest
from llm_operator.portable.kernels import Folders
from llm_operator.portable.launch import KernelCache, LaunchSpec
from llm_operator.runtimes.capabilities import CAPABILITIES
from llm_operator.runtimes.protocol import Workspace

NAME = "kernels"
# Most caches follow HOME. The others default to /tmp, or an image or a shell may have moved them.
_CACHE_VARIABLES = {
    "HOME": "",
    "XDG_CACHE_HOME": "/.cache",
    "VLLM_CACHE_ROOT": "/vllm",
    "TORCHINDUCTOR_CACHE_DIR": "/inductor",
    "TRITON_CACHE_DIR": "/triton",
    "CUDA_CACHE_PATH": "/cuda",
    "CUTE_DSL_CACHE_DIR": "/cute",
    "DG_JIT_CACHE_DIR": "/deep_gemm",
    "TRTLLM_DG_CACHE_DIR": "/trtllm_deep_gemm",
    "FLASHINFER_WORKSPACE_BASE": "/flashinfer",
}
# The largest that a server imports, where its image has them.
_PACKAGES = ["torch", "vllm", "tensorrt_llm"]


@dataclass(frozen=True)
class Kernels:
    """Of one way to serve an engine."""

    engine: EngineSpec
    inputs: Object
    folders: Folders

    @property
    def _nodes(self) -> int:
        return self.engine.plan.gpu.nodes if self.engine.plan.gpu else 1

    @property
    def archive_mount(self) -> Object:
        """For the server's container."""
        return containers.mount(NAME, self.folders.shared, read_only=True)

    def launch_spec(self, spec: LaunchSpec) -> LaunchSpec:
        env = {name: self.folders.caches + path for name, path in _CACHE_VARIABLES.items()}
        return replace(spec, env=spec.env | env, kernels=KernelCache(self.folders, _PACKAGES, LOADED_PATH))

    def frontend_config(self, config: FrontendConfig, marker: str = f"/tmp/{NAME}-packed") -> FrontendConfig:
        return config.replace(kernel_gate=KernelGateConfig(nodes=self._nodes, marker=marker))

    def task(self, root: str, ports: Ports) -> KernelsTask:
        return KernelsTask(
            folder=f"{root}/{engine_entry(self.engine)}/{store.KERNELS}",
            store_secret=self.engine.jobs.store_secret_name,
            key=digest(self.inputs, 32),
            inputs=self.inputs,
            shared=self.folders.shared,
            notes=self.folders.notes,
            caches=self.folders.caches,
            port=ports.admin,
            nodes=self._nodes,
        )

    def sidecar(self, platform: Platform, ports: Ports, pod: Access) -> Object:
        """The only container of a serving pod that can write to the store. It adds its volumes to `pod`."""
        own, uri, jobs = Access(), self.engine.store, self.engine.jobs
        if Location.parse(uri).is_bucket:
            root = own.open("store", uri, jobs.store_secret_name)
        else:
            # On a PVC an edit of these makes no new revision, so its pods must not need a Secret that they name.
            root, jobs = STORE, jobs.replace(build=jobs.build.replace(env=[]))
            platform = platform.replace(transfers=platform.transfers.replace(env=[]))
            own.mounts += own.store_mounts(uri, [engine_entry(self.engine)], write=True)
        container = task_container(NAME, platform, self.task(root, ports), jobs, KERNELS, own)
        # Not the /tmp that the server can write: that is its home, from which Python would load code.
        container["volumeMounts"] = [
            containers.mount(f"{NAME}-tmp", "/tmp"),
            containers.mount(NAME, self.folders.shared),
            containers.mount("scratch", "/scratch", read_only=True),
            *own.mounts,
        ]
        pod.volumes |= own.volumes | {NAME: {"emptyDir": {}}, f"{NAME}-tmp": {"emptyDir": {}}}
        # Like the pod's other containers, it would miss a SIGTERM that comes before Python can handle it.
        return container | {"restartPolicy": "Always", "lifecycle": {"preStop": {"sleep": {"seconds": 2}}}}


def kernels_for(
    engine: EngineSpec,
    spec: DeploymentSpec,
    adapters: Sequence[StoredAdapter],
    workspace: Workspace = containers.WORKSPACE,
    *,
    shared: str = f"/{NAME}",
    notes: str = f"/scratch/{NAME}",
) -> Kernels | None:
    """None if the server compiles nothing. The engine's own key covers the image, the GPUs and the model."""
    if not CAPABILITIES[engine.plan.backend].stores_kernels:
        return None
    # With no real ports, which differ between starts. Paths count: compilers hash them, and write them into caches.
    server = launch_specs.server_spec(engine, spec, STORE, workspace, Ports(), adapters)
    assert server.server
    inputs = {
        "command": [*server.server.command, *server.server.worker_flags],
        "entries": sorted(launch_specs.server_entries(engine, (), workspace).values()),
        # A variable may be confidential.
        "settings": digest([server.files, server.env, [each.to_json() for each in spec.pod.env]]),
    }
    return Kernels(engine, inputs, Folders(shared, notes, f"{workspace.root}/caches"))
