"""Real Helm and real Prometheus, with the Prometheus Operator's part between them."""

import json
import platform
import re
import subprocess
import urllib.parse
import urllib.request

import yaml

from llm_operator.local.cluster import RELEASE
from llm_operator.local.downloads.binaries import unpack_debian
from llm_operator.local.downloads.cache import cached
from tests.chart import helm
from tests.support.cluster import require_cluster

PEER = {"namespace": "monitoring", "ports": [8081]}
_POD = "__meta_kubernetes_pod"


def debian_program(name):
    """conda-forge's package has no promtool."""

    def fill(folder):
        unpack_debian(("prometheus",), folder)
        if not (folder / "usr/bin/promtool").exists():  # later releases give it a package of its own
            unpack_debian(("promtool",), folder)

    require_cluster()
    return cached("promtool", str(platform.freedesktop_os_release()), fill) / "usr/bin" / name


def template(monitoring=None, **values):
    admitted = {"platform": {"networkPolicies": {"peers": [PEER]}}}
    values = admitted | {"monitoring": {"enabled": True} | (monitoring or {})} | values
    return helm.template(values, f"--namespace={RELEASE}", release=RELEASE)


def render(monitoring=None, **values):
    """The objects that `monitoring` adds, by kind and what follows the release's name."""
    rendered = template(monitoring, **values)
    assert not rendered.returncode, rendered.stderr
    ours = re.compile(r"^# Source: .*/(monitoring|alerts)\.yaml$", re.MULTILINE)
    objects = (yaml.safe_load(text) for text in rendered.stdout.split("\n---\n") if ours.search(text))
    return {each["kind"] + each["metadata"]["name"].removeprefix(RELEASE): each for each in objects if each}


def rules_of(objects):
    return {
        rule["alert"]: rule
        for group in objects["PrometheusRule"]["spec"]["groups"]
        for rule in group["rules"]
    }


def dashboard_of(objects):
    (text,) = objects["ConfigMap-dashboard"]["data"].values()
    return json.loads(text)


def queries_of(dashboard, **variables):
    """By panel and legend, with the variables filled in as Grafana does."""
    variables = {"namespace": ".*", "deployment": ".*", "__rate_interval": "5m", "__range": "1h"} | variables
    return {
        (panel["title"], target["legendFormat"]): re.sub(
            r"\$([_a-z]+)", lambda found: variables[found[1]], target["expr"]
        )
        for panel in dashboard["panels"]
        for target in panel.get("targets", ())
    }


def run_promtool(folder, cases):
    """Each case is a test and its rules. With all rules for every test, it would take many times as long."""
    command = [debian_program("promtool"), "test", "rules"]
    for number, (test, rules) in enumerate(cases):
        rule_file, test_file = folder / f"rules-{number}.json", folder / f"test-{number}.json"
        rule_file.write_text(json.dumps({"groups": [{"name": "chart", "rules": rules}]}))
        test_file.write_text(
            json.dumps({"rule_files": [rule_file.name], "tests": [test | {"interval": "1m"}]})
        )
        command.append(test_file)
    ran = subprocess.run(command, capture_output=True, text=True)
    assert ran.stdout.count("SUCCESS") == len(cases), ran.stdout + ran.stderr


def meta_label(name):
    return f"{_POD}_label_{re.sub(r'[^a-zA-Z0-9]', '_', name)}"


def _in_snake_case(fields):
    return {
        re.sub("[A-Z]", lambda found: f"_{found[0].lower()}", name): each for name, each in fields.items()
    }


def scrape_config(monitor):
    """As the operator's generatePodMonitorConfig writes it. A field that is not known here fails Prometheus."""
    metadata, spec = monitor["metadata"], _in_snake_case(monitor["spec"])
    (endpoint,) = map(_in_snake_case, spec.pop("pod_metrics_endpoints"))
    scope, job = spec.pop("namespace_selector", {}), "{namespace}/{name}".format(**metadata)
    namespaces = [] if scope.get("any") else scope.get("matchNames", [metadata["namespace"]])
    wanted = {meta_label(name): value for name, value in spec.pop("selector")["matchLabels"].items()}
    wanted[f"{_POD}_container_port_name"] = port = endpoint.pop("port")
    copied = {"namespace": "__meta_kubernetes_namespace", "container": f"{_POD}_container_name"}
    relabelings = [
        {"action": "drop", "source_labels": [f"{_POD}_phase"], "regex": "Failed|Succeeded"},
        *({"action": "keep", "source_labels": [name], "regex": value} for name, value in wanted.items()),
        *(
            {"source_labels": [old], "target_label": new}
            for new, old in (copied | {"pod": f"{_POD}_name"}).items()
        ),
        {"target_label": "job", "replacement": job},
        {"target_label": "endpoint", "replacement": port},
        *map(_in_snake_case, endpoint.pop("relabelings", [])),
    ]
    return {
        "job_name": f"podMonitor/{job}/0",
        "kubernetes_sd_configs": [{"role": "pod", "namespaces": {"names": namespaces}}],
        "relabel_configs": relabelings,
        "metric_relabel_configs": [*map(_in_snake_case, endpoint.pop("metric_relabelings", []))],
        **endpoint,
        **spec,
    }


def ask(port, path, **parameters):
    url = f"http://127.0.0.1:{port}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=30) as response:
        return json.load(response)["data"]


def query(port, expression):
    """Each series' labels and value. One that is not a number draws nothing, so it is left out."""
    found = ask(port, "query", query=expression)["result"]
    return [(each["metric"], float(each["value"][1])) for each in found if each["value"][1] != "NaN"]
