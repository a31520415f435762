"""Each earlier release is installed and used, and then upgraded to the working tree as the manual says."""

import shlex
import shutil

import openai
import pytest

from llm_operator.api.facts import INSPECTION_VERSION
from llm_operator.local import installation
from llm_operator.local.cluster import RELEASE
from tests.chart.test_lifecycle import SPEC, count_on, wait_until_it_acts
from tests.docs.manual import block_with
from tests.e2e.test_gateway import sharing_gateways
from tests.support.cluster import OPERATOR_IMAGE, volume_claim
from tests.support.gateway_client import GatewayClient
from tests.support.statuses import is_true
from tests.support.tenant import Tenant
from tests.support.traffic import Traffic
from tests.upgrade.releases import RELEASES, Release


def upgrade_as_the_manual_says(cluster):
    program, *arguments = shlex.split(block_with("docs/how-to/upgrade.md", "helm upgrade").text)
    assert program == "helm"
    cluster.helm(*(installation.chart() if each == "charts/llm-operator" else each for each in arguments))


def identity_of(pod):
    containers = pod["status"]["containerStatuses"]
    return pod["metadata"]["uid"], [(each["containerID"], each["restartCount"]) for each in containers]


@pytest.fixture(params=RELEASES)
def release(request, tmp_path):
    return Release(RELEASES[request.param], tmp_path / "release")


@pytest.mark.long
def test_an_upgrade_restarts_no_server_builds_no_engine_and_keeps_every_key(release, own_cluster, smollm):
    cluster = own_cluster
    release.load_images(cluster)
    cluster.helm("install", RELEASE, release.chart, f"--namespace={RELEASE}", "--create-namespace", "--wait")
    team = Tenant(cluster, "default")
    cluster.apply(volume_claim("models"))
    shutil.copytree(smollm, cluster.claim_path("models") / "smollm")
    team.apply("chat", SPEC)
    before = team.wait_for("chat", timeout=300)["status"]
    (pod,) = team.pods("server")
    for container, package in {"frontend": "llm_operator", "server": "llm_cpu"}.items():
        where = ["python3", "-c", f"import {package}; print({package}.__file__)"]
        found = cluster.kubectl("exec", pod["metadata"]["name"], f"--container={container}", "--", *where)
        assert found.startswith("/opt/release/")
    holder = GatewayClient(team, made=release.create_key("app"))
    limited = GatewayClient(team, made=release.create_key("few", "--requests-per-minute=1", "--model=chat"))

    with Traffic(holder, "chat", count_on, clients=1) as traffic:
        upgrade_as_the_manual_says(cluster)
        wait_until_it_acts(team, OPERATOR_IMAGE)
        team.wait_until(
            lambda: team.get("LLMDeployment", "chat")["status"]["model"]["version"] == INSPECTION_VERSION,
            "the model to be read as this release does",
        )
        team.wait_until(lambda: is_true(team.get("LLMDeployment", "chat"), "Autoscaling"), "the metrics API")
        after = team.wait_for("chat")["status"]
        assert {each["spec"]["containers"][0]["image"] for each in sharing_gateways(cluster)} == {
            OPERATOR_IMAGE
        }
        traffic.wait_for(traffic.total + 5)

    print(f"{traffic.total} requests, {len(team.jobs_ever('inspect'))} inspect Jobs")
    assert (dict(traffic.failures), set(traffic.answers)) == ({}, {" 5 6"})
    assert [identity_of(each) for each in team.pods("server")] == [identity_of(pod)]
    assert [after[name] for name in ("engine", "revision")] == [
        before[name] for name in ("engine", "revision")
    ]
    assert [len(team.jobs_ever(step)) for step in ("build", "quantize")] == [1, 0]
    with limited.client("chat") as client:
        assert count_on(client, "chat") == " 5 6"
        with pytest.raises(openai.RateLimitError):
            count_on(client, "chat")


def test_a_missing_commit_is_said_to_be_missing(tmp_path):
    with pytest.raises(
        pytest.fail.Exception, match=r"cannot read the release 0000000.*git fetch --unshallow"
    ):
        Release("0000000", tmp_path)
