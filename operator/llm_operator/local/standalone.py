"""`serve`: runs a deployment as plain processes, with the same Jobs, launcher and frontend but no cluster."""

import contextlib
import fcntl
import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator, Mapping
from pathlib import Path

from llm_operator.api import LLMDeployment, frontend, tasks
from llm_operator.api.adapters import Adapter, StoredAdapter
from llm_operator.api.engine import EngineSpec
from llm_operator.api.facts import InspectedModel
from llm_operator.api.frontend import Ports
from llm_operator.api.pods import Placement
from llm_operator.api.schema import Object, Schema
from llm_operator.api.settings import Platform
from llm_operator.hardware.nodes import Node, read_node
from llm_operator.local.downloads import environments
from llm_operator.local.downloads.cache import cache_root
from llm_operator.local.subprocesses import LocalError, Progress, last_lines, run
from llm_operator.manifests.llmengine import calibration_uri, engine_entry, engine_for
from llm_operator.manifests.pods import launch_specs
from llm_operator.manifests.preview import in_a_namespace
from llm_operator.manifests.serving.kernel_cache import Kernels, kernels_for
from llm_operator.planning.placement.options import describe_plan
from llm_operator.planning.planner import make_plan
from llm_operator.planning.request import Request
from llm_operator.portable import launch, report
from llm_operator.portable.launch import LaunchSpec
from llm_operator.runtimes.capabilities import CAPABILITIES
from llm_operator.runtimes.protocol import Objection, Workspace

OPERATOR = [sys.executable, "-m", "llm_operator"]
STOP_SECONDS = 60


class Process:
    """Stands in for a container. Stopping it also kills its children."""

    def __init__(self, name: str, command: list[str], env: Mapping[str, str], folder: Path) -> None:
        self._name, self._report, self._log = name, folder / f"{name}.json", folder / f"{name}.log"
        self._report.unlink(missing_ok=True)
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                command,
                env={**os.environ, **env, report.PATH_VARIABLE: str(self._report)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    def result(self) -> Object:
        if self._process.wait() != 0:
            raise self._failure()
        return dict(json.loads(self._report.read_bytes())["result"])

    def check_running(self) -> None:
        if self._process.poll() is not None:
            raise self._failure()

    def _failure(self) -> LocalError:
        if self._report.exists() and not (reported := json.loads(self._report.read_bytes()))["ok"]:
            return LocalError("\n".join([f"{reported['reason']}: {reported['message']}", *reported["log"]]))
        return LocalError(
            f"The {self._name} process ended:\n{last_lines(self._log.read_text(errors='replace'))}"
        )

    def stop(self) -> None:
        try:
            self._process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(STOP_SECONDS)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()


class Standalone(contextlib.ExitStack):
    def __init__(
        self,
        deployment: LLMDeployment,
        model_folder: Path | None,
        progress: Progress,
        draft_folder: Path | None = None,
    ) -> None:
        super().__init__()
        self._deployment, self._progress = in_a_namespace(deployment), progress
        self._model_folder = str(model_folder.resolve()) if model_folder else None
        self._draft_folder = str(draft_folder.resolve()) if draft_folder else None
        self._folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="llm-serve-")))
        self._store = str(cache_root() / "store")
        self._servers: list[Process] = []
        self._adapters: list[StoredAdapter] = []

    def _start(self, name: str, command: list[str], env: Mapping[str, str]) -> Process:
        process = Process(name, command, env, self._folder)
        self.callback(process.stop)
        return process

    def _job(self, name: str, task: Schema) -> Object:
        env = _variables(self._deployment.spec.build) | {tasks.VARIABLE: json.dumps(task.to_json())}
        return self._start(name, [*OPERATOR, "job", name], env).result()

    def _launch(self, name: str, engine: EngineSpec, spec: LaunchSpec, placement: Placement) -> Process:
        launcher, path = self._folder / "launcher.pyz", os.environ.get("PATH", os.defpath)
        run([*OPERATOR, "job", "install-launcher", launcher])
        # A GPU backend's programs are those of NVIDIA's container, which this must be running in.
        if engine.plan.gpu is None:
            path = f"{environments.cpu_runtime(self._progress)}/bin{os.pathsep}{path}"
        env = _variables(placement) | {"PATH": path, launch.VARIABLE: spec.to_json()}
        return self._start(name, ["python3", "-I", "-S", str(launcher)], env)

    def build(self) -> EngineSpec:
        spec, platform = self._deployment.spec, Platform()
        if uri := calibration_uri(spec.engine.quantization):
            raise LocalError(f"{uri} cannot be read here. Remove calibration.uri to use the built-in text.")
        self._progress(f"Inspecting {self._model_folder or spec.model.location}")
        task = tasks.InspectTask(
            source=spec.model,
            folder=self._model_folder,
            draft=spec.engine.draft,
            draft_folder=self._draft_folder,
        )
        model = InspectedModel.from_json(self._job("inspect", task))
        here = spec.replace(
            pod=spec.pod.replace(node_selector={}), build=spec.build.replace(node_selector={})
        )
        plan = make_plan(
            Request(here.replace(replicas=1, autoscaling=None), model.facts, this_machine(), platform)
        )
        if isinstance(plan, Objection):
            raise LocalError(f"{plan.reason}: {plan.message}")
        self._progress(f"Planned: {describe_plan(plan)}")
        engine = engine_for(self._deployment, model, plan, platform).spec
        self._progress("Fetching")
        self._adapters = [self._fetch_adapter(adapter, model) for adapter in spec.adapters]
        fetch = launch_specs.fetch_task(
            engine, self._store, self._model_folder, draft_folder=self._draft_folder
        )
        found = self._job("fetch", fetch)
        workspace = Workspace(f"{self._folder}/build")
        if plan.calibration and not found:
            self._progress("Quantizing")
            self._launch(
                "quantize", engine, launch_specs.quantize_spec(engine, self._store, workspace), spec.build
            ).result()
        if "sizeBytes" not in found:
            self._progress("Building")
            self._launch(
                "build", engine, launch_specs.build_spec(engine, self._store, workspace), spec.build
            ).result()
        return engine

    def _fetch_adapter(self, adapter: Adapter, base: InspectedModel) -> StoredAdapter:
        if adapter.location.claim:
            raise LocalError(
                f"{adapter.uri} is inside a cluster. Put the adapter on Hugging Face or in a bucket."
            )
        task = tasks.AdapterTask(
            name=adapter.name,
            source=adapter.source,
            base=base.facts,
            base_uri=str(self._deployment.spec.model.location),
            store=self._store,
        )
        return StoredAdapter.from_json(self._job("adapter", task))

    def serve(self, engine: EngineSpec, ports: Ports) -> None:
        """Returns once requests are answered."""
        self._progress("Starting")
        spec, entry = self._deployment.spec, f"{self._store}/{engine_entry(engine)}"
        compiles_kernels = CAPABILITIES[engine.plan.backend].stores_kernels
        workspace = (
            self.enter_context(stable_workspace())
            if compiles_kernels
            else Workspace(f"{self._folder}/server")
        )
        server = launch_specs.server_spec(engine, spec, self._store, workspace, ports, self._adapters)
        config = launch_specs.frontend_config(self._deployment, engine, entry, ports, drain_delay_seconds=0.0)
        shared, notes = f"{self._folder}/kernels", f"{self._folder}/notes"
        kernels = kernels_for(engine, spec, self._adapters, workspace, shared=shared, notes=notes)
        if kernels:
            self._start_sidecar(kernels, ports)
            server, config = kernels.launch_spec(server), kernels.frontend_config(config, f"{notes}/open")
        # They are stopped in the opposite order, so the frontend drains first.
        self._servers = [
            self._launch("server", engine, server, spec.pod),
            self._start(
                "frontend", [*OPERATOR, "frontend"], {frontend.VARIABLE: json.dumps(config.to_json())}
            ),
        ]
        try:
            self._wait_until_ready(ports)
        except LocalError:
            if not (kernels and kernels.folders.rejected.exists()):
                raise
            self._progress("Starting again, without the stored kernels")
            self._servers[0].stop()
            self._servers[0] = self._launch("server", engine, server, spec.pod)
            self.callback(self._servers[1].stop)
            self._wait_until_ready(ports)

    def _start_sidecar(self, kernels: Kernels, ports: Ports) -> None:
        Path(kernels.folders.shared).mkdir()
        task = json.dumps(kernels.task(self._store, ports).to_json())
        self._start("kernels", [*OPERATOR, "job", "kernels"], {tasks.VARIABLE: task})

    def _wait_until_ready(self, ports: Ports) -> None:
        while not _responds(f"http://127.0.0.1:{ports.admin}{frontend.READY_PATH}"):
            self.watch(0.1)

    def watch(self, seconds: float) -> None:
        time.sleep(seconds)
        for process in self._servers:
            process.check_running()


@contextlib.contextmanager
def stable_workspace() -> Iterator[Workspace]:
    """The same path at each start, as compiled kernels depend on it. Servers that run at once get one each."""
    (parent := cache_root() / "servers").mkdir(parents=True, exist_ok=True)
    for number in itertools.count():
        with (parent / f"{number}.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            try:
                yield Workspace(f"{parent}/{number}")
            finally:
                shutil.rmtree(parent / str(number), ignore_errors=True)
            return


def _variables(placement: Placement) -> dict[str, str]:
    return {entry.name: entry.value for entry in placement.env if entry.value is not None}


def _responds(url: str) -> bool:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with contextlib.suppress(OSError), direct.open(url, timeout=5):
        return True
    return False


def this_machine() -> list[Node]:
    try:
        listing = run(
            ["nvidia-smi", "--query-gpu=name,memory.total,compute_cap", "--format=csv,noheader,nounits"]
        )
    except (OSError, LocalError):
        return []
    return [node_from_listing(listing)] if listing.strip() else []


def node_from_listing(listing: str) -> Node:
    """This machine with GPU Feature Discovery's labels. Only GPUs like the first count, as ranks start there."""
    gpus = listing.strip().splitlines()
    count = next((index for index, gpu in enumerate(gpus) if gpu != gpus[0]), len(gpus))
    product, memory, capability = (field.strip() for field in gpus[0].split(","))
    major, _, minor = capability.partition(".")
    values = {
        "product": product.replace(" ", "-"),
        "memory": memory,
        "compute.major": major,
        "compute.minor": minor,
    }
    labels = {f"nvidia.com/gpu.{key}": value for key, value in (values | {"count": str(count)}).items()}
    return read_node({"metadata": {"name": "localhost", "labels": labels}})


def free_ports(address: str, openai: int) -> Ports:
    """Port 0 is any free one, as are all but the OpenAI port."""
    with contextlib.ExitStack() as sockets:
        try:
            numbers = [
                sockets.enter_context(socket.create_server((address, port))).getsockname()[1]
                for port in (openai, 0, 0, 0, 0, 0)
            ]
        except OSError as error:
            raise LocalError(
                f"Port {openai} cannot be used: {error.strerror}. Choose another with --port."
            ) from error
    names = ("openai", "admin", "triton_http", "triton_grpc", "triton_metrics", "server_http")
    return Ports.model_validate({"address": address, **dict(zip(names, numbers, strict=True))})
