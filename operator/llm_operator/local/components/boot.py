"""Boots Kubernetes in the empty Linux namespaces, and waits until it can run pods."""

import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from llm_operator.local.api_client import Api
from llm_operator.local.components import control_plane, images, nodes, storage_class
from llm_operator.local.downloads.binaries import BIN_FOLDERS
from llm_operator.local.paths import API_SERVICE, BRIDGE_ADDRESS, HOST_SOURCE, SERVICE_RANGE, STATE, Node
from llm_operator.local.sandbox.namespaces import Sandbox
from llm_operator.local.subprocesses import wait_for

RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}


def boot(
    sandbox: Sandbox, api: Api, members: Sequence[Node], host_mounts: Mapping[Path, Path], programs: Path
) -> None:
    sandbox.run("mount", "-t", "tmpfs", "tmpfs", "/tmp")
    _make_network(sandbox, members)
    for command in (control_plane.ETCD, control_plane.API_SERVER):
        sandbox.spawn(command[0], command)
    _write_files(sandbox, members, host_mounts, programs)
    wait_for("kube-apiserver", lambda: api.call("GET", "/readyz"))

    api.call("POST", "/apis/storage.k8s.io/v1/storageclasses", storage_class.STORAGE_CLASS)
    for command in (control_plane.CONTROLLER_MANAGER, control_plane.SCHEDULER, control_plane.DNS):
        sandbox.spawn(command[0], command)
    for node in members:
        sandbox.spawn(node.name, nodes.command(node))
    # Started before its node exists, kube-proxy would wait for it with exponential backoff.
    wait_for(members[0].name, lambda: api.call("GET", f"/api/v1/nodes/{members[0].name}"))
    sandbox.spawn("kube-proxy", control_plane.PROXY)

    default = "/api/v1/namespaces/default"
    wait_for("kube-controller-manager", lambda: api.call("GET", f"{default}/serviceaccounts/default"))
    api.call("PATCH", default, {"metadata": {"labels": RESTRICTED}})
    wait_for("kube-proxy", lambda: API_SERVICE in sandbox.run("nft", "list", "table", "ip", "kube-proxy"))
    wait_for("coredns", lambda: sandbox.run("getent", "hosts", "kubernetes.default.svc.cluster.local."))
    wait_for("the nodes", lambda: _schedulable(api) == len(members))


def _make_network(sandbox: Sandbox, members: Sequence[Node]) -> None:
    """One network for all nodes. It has no default route."""
    steps = [
        "link set lo up",
        "link add hub type bridge",
        "link set hub up",
        *(
            f"address add {address}/32 dev hub"
            for address in (BRIDGE_ADDRESS, HOST_SOURCE, *(node.address for node in members))
        ),
        f"route add {SERVICE_RANGE} dev hub",  # a packet needs a route before kube-proxy can rewrite it
    ]
    for step in steps:
        sandbox.run("busybox", "ip", *step.split())
    # Both settings belong to the cluster's network namespace.
    sandbox.run("busybox", "sysctl", "-w", "net.ipv4.ip_forward=1", "net.bridge.bridge-nf-call-iptables=1")


def _write_files(
    sandbox: Sandbox, members: Sequence[Node], host_mounts: Mapping[Path, Path], programs: Path
) -> None:
    # The pause container gets no host mounts, so its binary has to be static.
    busybox = shutil.which("busybox", path=":".join(str(programs / folder) for folder in BIN_FOLDERS))
    assert busybox
    sleep = {"sleep": images.Program(Path(busybox).read_bytes())}
    pause = images.Image(nodes.PAUSE_IMAGE, sleep, entrypoint=["/sleep", "inf"], user="65535")
    sandbox.write(
        STATE, {nodes.PAUSE_ARCHIVE.name: images.archive(pause), "Corefile": control_plane.COREFILE}
    )
    sandbox.make_folder(storage_class.VOLUMES)

    base_system = {folder: folder for folder in images.BASE_SYSTEM if folder.is_dir()}
    spec = nodes.container_spec(json.loads(sandbox.run("ctr", "oci", "spec")), {**base_system, **host_mounts})
    for node in members:
        sandbox.write(node.home, nodes.files(node, spec, Path("/proc/meminfo").read_text()))


def _schedulable(api: Api) -> int:
    return sum(not node["spec"].get("taints") for node in api.call("GET", "/api/v1/nodes")["items"])
