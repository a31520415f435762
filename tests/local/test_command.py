import json
from pathlib import Path

import openai
import pytest
from click.testing import CliRunner

from llm_operator.cli.local import command
from llm_operator.local.host_checks import has_ids
from llm_operator.local.run_manifest import Readiness, readiness_of


def deployment(observed=2, **conditions):
    listed = [
        {"type": name, "status": value, "message": f"about {name}"} for name, value in conditions.items()
    ]
    status = {"observedGeneration": observed, "phase": "Some", "conditions": listed}
    return {"metadata": {"generation": 2}, "status": status}


@pytest.mark.parametrize(
    ("seen", "expected"),
    [
        ({"metadata": {"generation": 1}}, None),
        (deployment(observed=1, Ready="True"), None),
        (deployment(Ready="False", Stalled="False"), Readiness("Some", "about Ready")),
        (deployment(Ready="True"), Readiness("Some", "about Ready", ready=True)),
        (deployment(Ready="True", Stalled="True"), Readiness("Some", "about Stalled", stalled=True)),
    ],
)
def test_only_the_status_of_the_present_spec_counts(seen, expected):
    assert readiness_of(seen) == expected


@pytest.mark.parametrize(
    ("text", "complaint"), [("a: [", "is not YAML"), ("kind: Pod", "kind: LLMDeployment")]
)
def test_run_refuses_a_useless_manifest_before_starting_anything(tmp_path, text, complaint):
    result = CliRunner().invoke(command, ["run", "-f", "-", "--dir", tmp_path / "cluster"], input=text)

    assert result.exit_code == 2
    assert complaint in result.stderr
    assert not (tmp_path / "cluster").exists()


@pytest.mark.parametrize("arguments", [["check"], ["up"], ["run", "-f", "-"]])
def test_an_ordinary_user_gets_the_reason_in_one_line(tmp_path, monkeypatch, arguments):
    monkeypatch.setattr("os.geteuid", lambda: 1000)

    result = CliRunner().invoke(command, [*arguments, "--dir", tmp_path], input="kind: LLMDeployment")

    assert result.exit_code == 1
    assert "the local cluster needs" in result.stderr
    assert len(result.output.splitlines()) == 1


def test_without_a_cluster_url_says_how_to_start_one_and_down_is_content(tmp_path):
    result = CliRunner().invoke(command, ["url", "chat", "--dir", tmp_path])

    assert result.exit_code == 1
    assert "local up" in result.stderr
    assert CliRunner().invoke(command, ["down", "--dir", tmp_path]).exit_code == 0


def test_up_on_a_running_cluster_prints_a_gateway_that_wants_a_key(cluster):
    with cluster.turn("chart"):
        result = CliRunner().invoke(command, ["up", "--dir", cluster.directory, "-o", "json"])
    printed = json.loads(result.stdout)

    assert Path(printed["kubeconfig"]) == cluster.kubeconfig
    options = {"api_key": "wrong", "http_client": openai.DefaultHttpxClient(trust_env=False)}
    with (
        openai.OpenAI(base_url=printed["gatewayUrl"], **options) as client,
        pytest.raises(openai.AuthenticationError),
    ):
        client.models.list()


def test_a_rootless_container_lacks_the_clusters_ids():
    assert has_ids("         0          0 4294967295\n")
    assert not has_ids("0 1000 1\n1 100000 65536\n")
