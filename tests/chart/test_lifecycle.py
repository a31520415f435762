"""Real Helm installs, upgrades, uninstalls and installs again, while a deployment serves."""

import json
import shutil

import pytest
import yaml

from llm_operator.api.schema import API_VERSION
from llm_operator.local import installation
from llm_operator.local.cluster import TRUST_THE_HOST
from llm_operator.local.subprocesses import LocalError
from tests.chart.helm import objects_of, template
from tests.support.cluster import volume_claim
from tests.support.tenant import Tenant
from tests.support.traffic import Traffic

RELEASE = ("llm-operator", "--namespace=llm-operator", "--wait")
INSTALL = ("install", *RELEASE, TRUST_THE_HOST)
SPEC = {
    "model": {"uri": "pvc://models/smollm"},
    "backend": "cpu",
    "engine": {"maxSeqLen": 256, "quantization": {"format": "int8_wo"}},
    "autoscaling": {"maxReplicas": 2},
}
KEY = {"apiVersion": API_VERSION, "kind": "LLMAccessKey", "metadata": {"name": "new"}}
KEY_WITH_A_NEW_FIELD = KEY | {"spec": {"sha256": "a" * 64, "addedLater": "kept"}}


def next_release(cluster, folder):
    """The chart with another version, another image and one more field in a CRD."""
    shutil.copytree(installation.chart(), folder)
    about = yaml.safe_load((folder / "Chart.yaml").read_text())
    (folder / "Chart.yaml").write_text(yaml.safe_dump(about | {"version": "9.0.0", "appVersion": "9.0.0"}))
    definition = yaml.safe_load((folder / "files/llmaccesskeys.yaml").read_text())
    fields = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    fields["properties"]["addedLater"] = {"type": "string"}
    (folder / "files/llmaccesskeys.yaml").write_text(yaml.safe_dump(definition))
    for node in cluster.nodes:
        images = ["ctr", f"--address={node.socket}", "--namespace=k8s.io", "images"]
        name = "docker.io/library/llm-operator"
        cluster.run_inside(*images, "tag", f"{name}:{about['appVersion']}", f"{name}:9.0.0")
    return folder


def count_on(client, model):
    return (
        client.completions.create(model=model, prompt="1 2 3 4", max_tokens=4, temperature=0).choices[0].text
    )


def wait_until_it_acts(team, image):
    """A new leader has that image, and has passed over the deployment: it puts a deleted child back."""
    cluster = team.cluster

    def leads():
        holder = cluster.get("lease", "llm-operator", "llm-operator")["spec"]["holderIdentity"]
        return (
            holder and cluster.get("pod", holder, "llm-operator")["spec"]["containers"][0]["image"] == image
        )

    team.wait_until(leads, f"{image} to lead")
    team.kubectl("delete", "hpa", "--all")
    team.wait_until(lambda: team.list("HorizontalPodAutoscaler"), "the autoscaler to come back")


def remains(cluster, objects):
    """Of all that the chart and the controller made for themselves."""
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    rendered = cluster.kubectl("get", "--filename=-", "--ignore-not-found", "--output=name", stdin=listed)
    own = cluster.kubectl("get", "pods,leases,secrets", "--namespace=llm-operator", "--output=name")
    services = cluster.kubectl("get", "apiservices", "--output=name")
    return {*rendered.split(), *own.split(), *(name for name in services.split() if "custom.metrics" in name)}


@pytest.mark.long
def test_a_deployment_serves_through_upgrade_removal_and_a_new_install(own_cluster, smollm, tmp_path):
    cluster, chart = own_cluster, installation.chart()
    rendered = objects_of(template({}, "--namespace=llm-operator", release="llm-operator"))
    definitions = {
        f"customresourcedefinition.apiextensions.k8s.io/{path.stem}.llmoperator.dev"
        for path in chart.glob("files/llm*.yaml")
    }
    notes = cluster.helm(*INSTALL, chart, "--create-namespace")
    assert "http://llm-operator-gateway.llm-operator.svc/v1" in notes
    team = Tenant(cluster, "default")
    cluster.apply(volume_claim("models"))
    shutil.copytree(smollm, cluster.claim_path("models") / "smollm")
    team.apply("chat", SPEC)
    team.wait_for("chat", timeout=300)
    (pod,) = team.pods("server")
    with pytest.raises(LocalError, match="addedLater"):
        cluster.apply(KEY_WITH_A_NEW_FIELD)

    with Traffic(team, "chat", count_on, clients=1) as traffic:
        later = next_release(cluster, tmp_path / "chart")
        cluster.helm("upgrade", *RELEASE, later)
        wait_until_it_acts(team, "llm-operator:9.0.0")
        cluster.apply(KEY_WITH_A_NEW_FIELD)

        team.wait_until(lambda: "custom.metrics" in str(remains(cluster, rendered)), "the APIService")
        cluster.helm("uninstall", *RELEASE)
        team.wait_until(lambda: remains(cluster, rendered) == definitions, "all but the CRDs to go")
        traffic.wait_for(traffic.total + 5)

        # The CRDs still name the release that made them.
        with pytest.raises(LocalError, match="ownership"):
            cluster.helm("install", "other", later, "--dry-run=server")
        cluster.helm("install", "other", later, "--dry-run=server", "--take-ownership")
        cluster.helm(*INSTALL, later)
        wait_until_it_acts(team, "llm-operator:9.0.0")
        team.wait_for("chat")

    print(f"{traffic.total} requests")
    assert (dict(traffic.failures), set(traffic.answers)) == ({}, {" 5 6"})
    (same,) = team.pods("server")
    assert same["metadata"]["uid"] == pod["metadata"]["uid"]
    assert not any(each["restartCount"] for each in same["status"]["containerStatuses"])
    assert len(team.jobs_ever("build")) == 1
    assert team.get("LLMAccessKey", "new")["spec"]["addedLater"] == "kept"
