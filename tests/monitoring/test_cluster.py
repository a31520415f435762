"""Real Prometheus, as a pod that finds its targets as the chart's PodMonitors say."""

import contextlib
import functools
import re
import shutil
import time
from pathlib import Path

import pytest
import yaml

from llm_operator.controller.chargeback.recorder import STORE_SECONDS
from llm_operator.controller.metrics.gpu_usage import TICK_SECONDS
from llm_operator.kube.lease import Timing
from llm_operator.local.subprocesses import LocalError
from scripts.metrics_reference import programs
from tests.e2e.conftest import llama, tenant  # noqa: F401
from tests.e2e.test_gateway import two_gateways  # noqa: F401
from tests.e2e.test_teams import team_of
from tests.monitoring import prometheus
from tests.monitoring.prometheus import RELEASE, ask, dashboard_of, queries_of, rules_of
from tests.support.cluster import new_namespace, restricted_pod
from tests.support.gateway_client import GatewayClient
from tests.support.s3 import program
from tests.support.traffic import ask_anything

pytest_plugins = ["tests.standins.fixtures"]
pytestmark = [pytest.mark.long, pytest.mark.alone]

SCRAPE_SECONDS = 2
# The prefix cache keeps only whole blocks.
SEVERAL_BLOCKS = "Hello " * 200


@pytest.fixture
def port(cluster, objects, tmp_path):
    """Of a Prometheus that also evaluates the chart's alerts."""
    monitors = [each for each in objects.values() if each["kind"] == "PodMonitor"]
    config = {
        "global": dict.fromkeys(("scrape_interval", "evaluation_interval"), f"{SCRAPE_SECONDS}s"),
        "scrape_configs": [*map(prometheus.scrape_config, monitors)],
        "rule_files": ["rules.yaml"],
    }
    folder = tmp_path / "image/opt/prometheus"
    folder.mkdir(parents=True)
    shutil.copy(program("prometheus", ">=2.34", "prometheus"), folder)
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    (folder / "rules.yaml").write_text(yaml.safe_dump(objects["PrometheusRule"]["spec"]))
    cluster.load_image("prometheus:test", tmp_path / "image")
    command = [
        "/opt/prometheus/prometheus",
        "--config.file=/opt/prometheus/config.yaml",
        "--storage.tsdb.path=/tmp",
    ]
    with new_namespace(cluster) as name:
        cluster.kubectl("create", "clusterrole", name, "--verb=list,watch", "--resource=pods")
        try:
            grant = [f"--clusterrole={name}", f"--serviceaccount={name}:default"]
            cluster.kubectl("create", "clusterrolebinding", name, *grant)
            cluster.apply(restricted_pod("prometheus", command, image="prometheus:test"), name)
            address = cluster.wait_until(lambda: cluster.get("pod", "prometheus", name)["status"]["podIP"])
            yield cluster.forward(address, 9090)
        finally:
            cluster.kubectl("delete", "clusterrole,clusterrolebinding", name, "--ignore-not-found")


@pytest.fixture
def team(tenant):  # noqa: F811
    """Prometheus drops an empty label, and so `team` for a namespace that has none."""
    with team_of(tenant, prices=[{"model": "chat", "input": 1, "output": 2}], budget={"cost": 100}):
        yield


@pytest.mark.usefixtures("team")
def test_prometheus_sees_a_deployments_life(two_gateways, port, tenant, llama, standins, objects):  # noqa: F811
    query, ours = functools.partial(prometheus.query, port), f'namespace="{tenant.namespace}"'

    def total(expression):
        return sum(value for _, value in query(expression))

    def gained(series):
        """What `increase` counts, without its extrapolation."""
        return total(f"max_over_time({series}[1h]) - min_over_time({series}[1h])")

    tenant.wait_until(lambda: total('up{container=~"controller|gateway"}') == 4, "two of each to be scraped")
    standins.hold_builds(tenant.namespace)
    tenant.apply("chat", llama | {"gateway": {"cache": {}}})
    tenant.wait_until(lambda: total(f'llm_operator_build_age_seconds{{{ours},step="build"}}'), "a build", 180)
    tenant.wait_until(lambda: gained(f'llm_operator_gpu_seconds_total{{{ours},use="build"}}'), "its GPU time")
    queries = queries_of(dashboard_of(objects), namespace=tenant.namespace, deployment="chat")
    silent = {name: each for name, each in queries.items() if "DCGM" not in each}

    def ask_those_still_silent():
        for name in [name for name, each in silent.items() if query(each)]:
            del silent[name]

    ask_those_still_silent()
    standins.release(tenant.namespace)
    tenant.wait_for("chat")
    tenant.edit("chat", {"serving": {"maxQueue": 7}})
    revision = tenant.wait_for("chat")["status"]["revision"]
    tenant.wait_until(lambda: total(f'up{{{ours},revision="{revision}"}}'), "the new revision to be scraped")

    with GatewayClient(tenant).client("chat") as client:
        deadline = time.monotonic() + 60 + STORE_SECONDS
        while silent and time.monotonic() < deadline:
            ask_anything(client, "chat")  # a cache hit, but for the first
            client.completions.create(model="chat", prompt=SEVERAL_BLOCKS, max_tokens=8, temperature=1)
            ask_those_still_silent()
    assert silent == {}
    assert gained('llm_operator_builds_total{step="build",result="succeeded"}') == 1
    assert gained('llm_operator_rollouts_total{result="completed"}') == 2
    assert gained('llm_operator_plans_total{result="planned"}') >= 1
    assert ask(
        port, "label/deployment/values", **{"match[]": f"llm_operator_deployment_phase{{{ours}}}"}
    ) == ["chat"]
    check_that_the_reference_is_what_is_scraped(query)
    check_the_alerts(port, objects)
    manual = "".join(page.read_text() for page in (Path(__file__).parents[2] / "docs").rglob("*.md"))
    examples = re.findall(r"```promql\n(.*?)```", manual, re.DOTALL)
    assert examples
    assert [each for each in examples if not query(each)] == []
    check_gpu_seconds_through_a_change_of_leader(
        tenant, lambda: gained(f"llm_operator_gpu_seconds_total{{{ours}}}")
    )

    tenant.kubectl("delete", "llm", "chat")
    tenant.wait_until(
        lambda: not query(f'{{__name__=~"llm_operator_deployment_.*",{ours}}}'), "its series to go"
    )


def check_that_the_reference_is_what_is_scraped(query):
    def is_scraped(name, kind, labels, _):
        series = name + "_count" * (kind == "histogram")
        return any(set(labels) <= each.keys() for each, _ in query(f"last_over_time({series}[1h])"))

    absent = [each for _, families in programs().values() for each in families]
    for _ in range(10):  # a team's spend follows the daily totals
        time.sleep(SCRAPE_SECONDS)
        absent = [each for each in absent if not is_scraped(*each)]
        if len(absent) <= 1:
            break
    assert [name for name, *_ in absent] == ["llm_gateway_filtered_total"]  # the test sets no filter


def check_the_alerts(port, objects):
    """The alerts' job labels are those of real targets, and the rules run."""
    jobs = {f'job="{job}"' for job in ask(port, "label/job/values")}
    for rule in rules_of(objects).values():
        assert rule["expr"].count("job=") == sum(map(rule["expr"].count, jobs))
    (group,) = ask(port, "rules")["groups"]
    assert {rule["health"] for rule in group["rules"]} == {"ok"}
    assert [rule["state"] for rule in group["rules"] if rule["name"] == "LLMOperatorNoLeader"] == ["inactive"]


def check_gpu_seconds_through_a_change_of_leader(tenant, counted):  # noqa: F811
    """One pod holds one slice, so they pass as fast as the clock's."""

    def leader():
        with contextlib.suppress(LocalError):
            return tenant.cluster.get("lease", RELEASE, RELEASE)["spec"].get("holderIdentity")

    def at_the_next_step():
        before = counted()
        return tenant.wait_until(lambda: (now := counted()) > before and (now, time.monotonic()), "GPU time")

    tenant.wait_until(lambda: len(tenant.list("Pod", "app.kubernetes.io/component=server")) == 1, "one pod")
    at_the_next_step()
    (first, began), old = at_the_next_step(), leader()
    time.sleep(20)
    tenant.cluster.kubectl("delete", "pod", old, f"--namespace={RELEASE}")
    tenant.wait_until(lambda: leader() not in (None, "", old), "a new leader")
    time.sleep(20)
    last, ended = at_the_next_step()
    print(f"{last - first:.1f} GPU-seconds in {ended - began:.1f} s")
    assert last - first == pytest.approx(
        ended - began, abs=TICK_SECONDS + 2 * SCRAPE_SECONDS + Timing().retry
    )
