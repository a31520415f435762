"""Controllers as processes that a test can kill, in place of the chart's pods and with their rights."""

import contextlib
import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

from llm_operator.api import settings
from llm_operator.kube.kinds import Reference
from llm_operator.local.cluster import RELEASE
from llm_operator.local.paths import Folder
from tests.chaos.proxy import ApiProxy

_SCOPE = f"--namespace={RELEASE}"


class Controllers:
    def __init__(self, cluster, names, folder, platform):
        self._cluster, self._folder, self._platform = cluster, folder, platform
        self._token = cluster.kubectl("create", "token", RELEASE, _SCOPE, "--duration=24h").strip()
        self.proxy = ApiProxy(cluster, names)
        self._serial = itertools.count(1)
        self._identities = {name: name for name in names}
        self._processes = {name: self._start(name) for name in names}

    def leader(self):
        leases = self._cluster.api().call("GET", f"/apis/coordination.k8s.io/v1/namespaces/{RELEASE}/leases")
        holders = {lease["spec"].get("holderIdentity") for lease in leases["items"]}
        running = (name for name, process in self._processes.items() if process.poll() is None)
        return next((name for name in running if self._identities[name] in holders), None)

    def kill(self, name, *, replaced=False):
        """A replaced pod has a new identity, and waits for the Lease to run out. A restarted one does not."""
        if replaced:
            self._identities[name] = f"{name}-{next(self._serial)}"
        self._processes[name].kill()

    def revive(self):
        """In the kubelet's place."""
        for name, process in self._processes.items():
            if process.poll() is not None:
                self._processes[name] = self._start(name)

    def stop(self):
        for process in self._processes.values():
            process.terminate()  # so that the Lease is given up
        for process in self._processes.values():
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(15)
            process.kill()
        self.proxy.stop()

    def _start(self, name):
        kubeconfig = self._folder / f"{name}.kubeconfig"
        kubeconfig.write_text(json.dumps(_kubeconfig(self.proxy.ports[name], self._token)))
        init = int(Folder(self._cluster.directory).init_pid.read_text())
        # In the cluster's network, as a controller dials the addresses of pods.
        command = ["nsenter", f"--target={init}", "--net", Path(sys.executable).with_name("llm-operator")]
        command += ["controller", "--port=0", _SCOPE, f"--identity={self._identities[name]}"]
        env = {"PATH": os.environ["PATH"], "KUBECONFIG": str(kubeconfig), settings.VARIABLE: self._platform}
        with (self._folder / f"{name}.log").open("a") as log:
            return subprocess.Popen(command, env=env, stdout=log, stderr=log)


def _kubeconfig(port, token):
    return {
        "clusters": [{"name": "proxy", "cluster": {"server": f"http://127.0.0.1:{port}"}}],
        "users": [{"name": "controller", "user": {"token": token}}],
        "contexts": [{"name": "chaos", "context": {"cluster": "proxy", "user": "controller"}}],
        "current-context": "chaos",
    }


@contextlib.contextmanager
def without_the_charts(cluster):
    replicas = cluster.get("deployment", RELEASE, RELEASE)["spec"]["replicas"]
    _scale(cluster, 0)
    try:
        selector = "app.kubernetes.io/component=controller"
        cluster.wait_until(
            lambda: not cluster.list("pods", RELEASE, selector), what="the controllers to stop"
        )
        yield
    finally:
        _scale(cluster, replicas)
        cluster.kubectl("rollout", "status", f"deployment/{RELEASE}", _SCOPE, "--timeout=180s")


@contextlib.contextmanager
def in_place_of_the_charts(cluster, names, folder):
    pod = cluster.get("deployment", RELEASE, RELEASE)["spec"]["template"]["spec"]
    variables = pod["containers"][0]["env"]
    platform = next(each["value"] for each in variables if each["name"] == settings.VARIABLE)
    with without_the_charts(cluster):
        controllers = Controllers(cluster, names, folder, platform)
        try:
            yield controllers
        finally:
            controllers.stop()


def _scale(cluster, replicas):
    api, path = cluster.api(), Reference("Deployment", RELEASE, RELEASE).path
    scaled = api.call("PATCH", f"{path}?fieldManager=chaos", {"spec": {"replicas": replicas}})
    # Helm's next upgrade would conflict with another owner of the field.
    others = [entry for entry in scaled["metadata"]["managedFields"] if entry["manager"] != "chaos"]
    api.call("PATCH", path, {"metadata": {"managedFields": others}})
