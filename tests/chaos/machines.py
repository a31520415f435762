"""Faults of the local cluster's own processes."""

import contextlib
import os
import signal
from pathlib import Path

from llm_operator.local.components import control_plane
from llm_operator.local.paths import Folder
from llm_operator.local.sandbox.namespaces import Sandbox
from llm_operator.local.subprocesses import LocalError, wait_for

OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"


def _process(cluster, program, argument=""):
    """The host's id of the process. Only this cluster's are in its PID namespace."""
    ours = Path(f"/proc/{int(Folder(cluster.directory).init_pid.read_text())}/ns/pid").readlink()
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (folder / "ns/pid").readlink() == ours:
                words = (folder / "cmdline").read_text().split("\0")
                if words[0] == program and argument in words:
                    return int(folder.name)
    raise LookupError(f"the cluster runs no {program} {argument}")


def restart_api_server(cluster):
    program = control_plane.API_SERVER[0]
    old = _process(cluster, program)
    os.kill(old, signal.SIGKILL)
    wait_for("the API server to end", lambda: not Path(f"/proc/{old}").exists())
    Sandbox(Folder(cluster.directory)).spawn(program, control_plane.API_SERVER)
    api = cluster.api()
    wait_for(program, lambda: api.call("GET", "/readyz"))


@contextlib.contextmanager
def api_server_frozen(cluster):
    """Its connections stay open, and say nothing."""
    process = _process(cluster, control_plane.API_SERVER[0])
    os.kill(process, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(process, signal.SIGCONT)


def signal_containers(cluster, node_name, name, containers=None):
    """Goes to containerd directly, so it is no act of the kubelet's. By default, all of the node's."""
    node = next(node for node in cluster.nodes if node.name == node_name)
    tasks = ["ctr", f"--address={node.socket}", "--namespace=k8s.io", "tasks"]
    for container in containers or cluster.run_inside(*tasks, "list", "--quiet").split():
        with contextlib.suppress(LocalError):  # it has ended by itself
            cluster.run_inside(*tasks, "kill", f"--signal={name}", container)


@contextlib.contextmanager
def node_lost(cluster, name):
    """The kubelet falls silent and the containers die. The taint is a cloud's word that the machine is off."""
    address = next(node.address for node in cluster.nodes if node.name == name)
    kubelet, api = _process(cluster, "kubelet", address), cluster.api()
    os.kill(kubelet, signal.SIGSTOP)
    try:
        signal_containers(cluster, name, "KILL")
        # The node controller would take most of a minute to say the same.
        path = f"/api/v1/nodes/{name}"
        conditions = api.call("GET", path)["status"]["conditions"]
        unknown = [each | {"status": "Unknown", "reason": "NodeStatusUnknown"} for each in conditions]
        api.call("PATCH", f"{path}/status", {"status": {"conditions": unknown}})
        cluster.kubectl("taint", "node", name, f"{OUT_OF_SERVICE}=nodeshutdown:NoExecute")
        try:
            yield
        finally:
            cluster.kubectl("taint", "node", name, f"{OUT_OF_SERVICE}-")
    finally:
        os.kill(kubelet, signal.SIGCONT)
