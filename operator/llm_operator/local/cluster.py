"""Starts, stops and talks to the local cluster. All its state is in one directory."""

import json
import shlex
import shutil
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

from llm_operator.local import installation
from llm_operator.local.api_client import Api
from llm_operator.local.components import images, pki, storage_class
from llm_operator.local.components.boot import boot
from llm_operator.local.components.nodes import SNAPSHOTTER
from llm_operator.local.downloads import environments
from llm_operator.local.downloads.binaries import KUBERNETES_VERSION, programs
from llm_operator.local.host_checks import SYSTEM_PATH, why_unavailable
from llm_operator.local.paths import (
    API_PORT,
    HOST_MOUNTS,
    HOST_SOURCE,
    MAX_NODES,
    PKI,
    PROGRAMS,
    STATE,
    Folder,
    Node,
)
from llm_operator.local.sandbox import tunnels
from llm_operator.local.sandbox.namespaces import Sandbox
from llm_operator.local.subprocesses import LocalError, Progress, quiet, run, wait_for

RELEASE = "llm-operator"
# So that `local url` reaches a deployment's Service with no key.
TRUST_THE_HOST = f"--set=platform.networkPolicies.trustedCidrs={{{HOST_SOURCE}/32}}"
_KEEP_VALUES = "--reset-then-reuse-values"


class Cluster:
    why_unavailable = staticmethod(why_unavailable)

    def __init__(self, directory: Path | str) -> None:
        self.directory = Path(directory).resolve()
        self.kubeconfig = self.directory / "kubeconfig"
        # Holds kubectl and helm wrappers that use this cluster's kubeconfig.
        self.bin = self.directory / "bin"
        self._folder = Folder(self.directory)
        self._sandbox = Sandbox(self._folder)

    @property
    def running(self) -> bool:
        return self._sandbox.running

    @property
    def nodes(self) -> list[Node]:
        return [Node(number + 1) for number, _ in enumerate(self._folder.state.glob("nodes/*"))]

    def up(self, nodes: int = 1, *, keep: bool = True, progress: Progress = quiet) -> None:
        """Starts an empty cluster that has the chart's images. Unless kept, it ends with this process."""
        if not 1 <= nodes <= MAX_NODES:
            raise LocalError(f"a cluster has 1 to {MAX_NODES} nodes, not {nodes}")
        if reason := why_unavailable():
            raise LocalError(reason)
        self._adopt_directory()
        lock = self._sandbox.take_lock()
        try:
            with lock:
                tools = programs(progress)
                host_mounts = installation.host_mounts(
                    environments.cpu_runtime(progress), environments.valkey(progress)
                )
                progress(f"Starting Kubernetes {KUBERNETES_VERSION}")
                installation.compile_bytecode()
                members = [Node(number + 1) for number in range(nodes)]
                self._reset(members)
                staged = {target: HOST_MOUNTS / str(number) for number, target in enumerate(host_mounts)}
                mounts = {staged[target]: source for target, source in host_mounts.items()}
                self._sandbox.start(lock, {STATE: self._folder.state, PROGRAMS: tools, **mounts})
            boot(self._sandbox, self.api(), members, staged, tools)
            self._write_clients(tools)
            self._load(installation.operator_image())
            self._load(installation.cpu_image())
            self._load(installation.valkey_image())
        except BaseException as error:
            self.down()
            if isinstance(error, LocalError) and any(self._folder.logs.glob("*")):
                raise LocalError(f"{error}\nThe logs are in {self._folder.logs}") from error
            raise
        if keep:
            self.keep()

    def keep(self) -> None:
        """Lets a cluster that this process started outlive it."""
        self._sandbox.outlive_caller()

    def down(self) -> None:
        """Stops every process of the cluster and deletes all but its logs."""
        if self._folder.lock.exists():
            self._sandbox.stop()
            self._clear()

    def install_chart(self, *options: str) -> None:
        release = [RELEASE, str(installation.chart()), "--namespace", RELEASE, "--create-namespace"]
        self.helm("upgrade", "--install", *release, "--wait", TRUST_THE_HOST, *options or [_KEEP_VALUES])

    def kubectl(self, *arguments: str | Path, stdin: str = "") -> str:
        return self._client("kubectl", arguments, stdin)

    def helm(self, *arguments: str | Path, stdin: str = "") -> str:
        return self._client("helm", arguments, stdin)

    def api(self) -> Api:
        return Api(self._folder, self.forward("127.0.0.1", API_PORT))

    def run_inside(self, *command: str | Path) -> str:
        """Runs one of the host's programs in the cluster's network, as a node's root would."""
        return self._sandbox.run(*command)

    def forward(self, host: str, port: int) -> int:
        """The loopback port that reaches a Service's name, or any address, in the cluster."""
        return self._sandbox.forward(host, port)

    def url(self, name: str, namespace: str = "default") -> str:
        """The OpenAI base URL of a deployment, through its Service."""
        self.kubectl("get", "service", f"--namespace={namespace}", "--", name)
        return f"http://127.0.0.1:{self.forward(f'{name}.{namespace}.svc.cluster.local', 80)}/v1"

    def gateway_url(self) -> str | None:
        """The OpenAI base URL of the chart's gateway, once its Service routes to it. None if it is disabled."""
        name = f"{RELEASE}-gateway"
        found = self.kubectl(
            "get", "service", name, f"--namespace={RELEASE}", "--ignore-not-found", "--output=json"
        )
        if not found:
            return None
        (port,) = json.loads(found)["spec"]["ports"]
        host = f"{name}.{RELEASE}.svc.cluster.local"
        # kube-proxy lags a moment behind a pod's readiness.
        wait_for("the gateway's Service", lambda: self._sandbox.reaches(host, port["port"]), 60)
        return f"{port['name']}://127.0.0.1:{self.forward(host, port['port'])}/v1"

    def claim_path(self, name: str, namespace: str = "default") -> Path:
        """The host's folder behind a PVC of the StorageClass `local`, once it is bound."""
        api, path = self.api(), f"/api/v1/namespaces/{namespace}/persistentvolumeclaims/{name}"
        wait_for(f"PVC {name} to bind", lambda: api.call("GET", path)["status"]["phase"] == "Bound", 60)
        return self._folder.on_host(storage_class.volume_folder(api.call("GET", path)))

    def load_image(
        self,
        name: str,
        files: Path | None = None,
        env: Mapping[str, str] | None = None,
        *,
        entrypoint: Sequence[str] = (),
        user: str = "",
    ) -> None:
        """Loads an image into every node. Its root holds the folder `files`, plus the host mounts."""
        self._load(images.Image(name, folder=files, env=env or {}, entrypoint=entrypoint, user=user))

    def _load(self, image: images.Image) -> None:
        self.load_archive(images.archive(images.on_base_system(image)))

    def load_archive(self, content: bytes) -> None:
        """Loads a `docker save` archive into every node."""
        archive = STATE / f"image-{uuid.uuid4().hex}.tar"
        self._sandbox.write(STATE, {archive.name: content})
        for node in self.nodes:
            containerd = ["ctr", f"--address={node.socket}", "--namespace=k8s.io"]
            self._sandbox.run(*containerd, "images", "import", f"--snapshotter={SNAPSHOTTER}", archive)
        self._folder.on_host(archive).unlink()

    def _adopt_directory(self) -> None:
        self.directory.mkdir(parents=True, exist_ok=True)
        if not self._folder.lock.exists() and any(self.directory.iterdir()):
            raise LocalError(f"{self.directory} holds other files; give the cluster a new or empty directory")
        self.directory.chmod(0o700)

    def _reset(self, members: Sequence[Node]) -> None:
        self._clear()
        shutil.rmtree(self._folder.logs, ignore_errors=True)
        self._folder.logs.mkdir()
        self._sandbox.write(PKI, pki.files(members))

    def _clear(self) -> None:
        for folder in (self._folder.state, self.bin):
            shutil.rmtree(folder, ignore_errors=True)
        sockets = (self.directory / name for name in (tunnels.INWARD, tunnels.OUTWARD, tunnels.FORWARDS))
        for file in (self.kubeconfig, self._folder.init_pid, self._folder.mounts, *sockets):
            file.unlink(missing_ok=True)

    def _write_clients(self, tools: Path) -> None:
        config = json.loads(self._folder.on_host(PKI / "admin.conf").read_text())
        config["clusters"][0]["cluster"]["server"] = (
            f"https://127.0.0.1:{self.forward('127.0.0.1', API_PORT)}"
        )
        self.kubeconfig.touch(mode=0o600)
        self.kubeconfig.write_text(json.dumps(config, indent=2))

        home = self._folder.state / "client"
        settings = {
            "KUBECONFIG": self.kubeconfig,
            "KUBECACHEDIR": home / "kubectl",
            "KUBERC": "off",
            **{f"HELM_{kind}_HOME": home / "helm" / kind.lower() for kind in ("CACHE", "CONFIG", "DATA")},
        }
        exports = "".join(f"export {name}={shlex.quote(str(value))}\n" for name, value in settings.items())
        self.bin.mkdir()
        for name in ("kubectl", "helm"):
            program = shlex.quote(str(tools / "conda/bin" / name))
            (self.bin / name).write_text(f'#!/bin/sh\n{exports}exec {program} "$@"\n')
            (self.bin / name).chmod(0o755)

    def _client(self, name: str, arguments: Sequence[str | Path], stdin: str) -> str:
        self._sandbox.require_running()
        env = {"PATH": SYSTEM_PATH, "HOME": str(self._folder.state / "client")}
        return run([self.bin / name, *arguments], env=env, stdin=stdin)
