"""`status`, `chat` and `bench` with the real kubectl, under tenants' roles."""

import json
import os
import subprocess
import sys

import pytest
import yaml

from llm_operator.local.downloads.binaries import programs
from tests.support.gateway_client import GatewayClient

pytest_plugins = ["tests.standins.fixtures"]

OBJECTIVE = {"inputTokens": 64, "outputTokens": 8, "concurrency": 2}


def command_as(tenant, role, folder):
    """Runs llm-operator as a user who has one of Kubernetes' own roles in the namespace."""
    tenant.kubectl("create", "rolebinding", role, f"--clusterrole={role}", f"--user={role}")
    config = yaml.safe_load(tenant.cluster.kubectl("config", "view", "--minify", "--flatten"))
    config["users"][0]["user"]["as"] = role
    (folder / role).write_text(json.dumps(config))
    # Not the cluster's own kubectl, which is a script that sets KUBECONFIG.
    path = f"{programs(print) / 'conda/bin'}:{os.environ['PATH']}"
    place = {"KUBECONFIG": str(folder / role), "KUBECACHEDIR": str(folder / "cache"), "PATH": path}
    assert role in subprocess.check_output(["kubectl", "auth", "whoami"], env=place, text=True).split()

    def run(*arguments, **variables):
        command = [sys.executable, "-m", "llm_operator", *arguments, "-n", tenant.namespace]
        return subprocess.run(command, env=os.environ | place | variables, capture_output=True, text=True)

    return run


@pytest.mark.long
def test_a_viewer_reads_the_status_and_an_editor_chats_and_measures(tenant, llama, tmp_path):
    viewer, editor = (command_as(tenant, role, tmp_path) for role in ("view", "edit"))
    tenant.apply("chat", llama | {"objective": OBJECTIVE})
    status = tenant.wait_for("chat")["status"]

    summary = json.loads(viewer("status", "chat", "-o", "json").stdout)
    assert (summary["ready"], summary["notes"], summary["log"]["container"]) == (True, [], "build")
    assert [(each["name"], each["phase"]) for each in summary["engines"]] == [
        (status["engine"]["name"], "Ready")
    ]
    tenant.kubectl("delete", "pods", "--selector=app.kubernetes.io/component=build")
    shown = viewer("status", "chat").stdout
    assert f"{status['revision']}: in service, 1 of 1 pods ready" in shown
    assert "kubectl logs" not in shown

    refused = viewer("chat", "chat", "--prompt=Hello")
    assert (refused.returncode, "could not forward a port" in refused.stderr) == (1, True)
    answer = editor("chat", "chat", "--prompt=Hello", "--temperature=0").stdout
    assert answer.split() == tenant.chat("chat").choices[0].message.content.split()

    holder = GatewayClient(tenant)
    holder.client("chat").close()
    for options in ([], [f"--url={holder.url}"]):
        measured = editor("bench", "chat", "--requests=4", "-o", "json", *options, OPENAI_API_KEY=holder.key)
        assert measured.returncode == 0, measured.stderr
        run = json.loads(measured.stdout)
        assert run["subject"]["estimate"] == OBJECTIVE | status["plan"]["estimate"]
        assert [(each["concurrency"], each["outputTokens"]) for each in run["levels"]] == [(1, 8), (2, 8)]
        assert run["levels"][0]["inputTokens"] == pytest.approx(64, abs=2)
