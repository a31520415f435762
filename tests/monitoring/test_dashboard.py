"""The dashboard's queries, without a cluster."""

import re

from scripts.metrics_reference import programs
from tests.monitoring.prometheus import dashboard_of, queries_of, rules_of, run_promtool

# Of dcgm-exporter's default counters.
DCGM_DEFAULTS = {
    *(f"DCGM_FI_DEV_{name}" for name in ("GPU_UTIL", "MEM_COPY_UTIL", "FB_USED", "FB_FREE", "FB_RESERVED")),
    *(f"DCGM_FI_DEV_{name}" for name in ("POWER_USAGE", "GPU_TEMP", "XID_ERRORS", "NVLINK_BANDWIDTH_TOTAL")),
    *(f"DCGM_FI_PROF_{name}" for name in ("GR_ENGINE_ACTIVE", "PIPE_TENSOR_ACTIVE", "DRAM_ACTIVE")),
}
# The labels that dcgm-exporter's render_metrics.go writes.
CARD = (
    'gpu="{0}",UUID="GPU-{0}",pci_bus_id="0:{0}",device="nvidia{0}",modelName="NVIDIA H100",hostname="node"'
)
SLICE = CARD + ',GPU_I_PROFILE="3g.40gb",GPU_I_ID="1"'
HONOURED = 'namespace="{}",pod="{}",container="server"'
RENAMED = 'namespace="gpu-operator",pod="dcgm",exported_namespace="{}",exported_pod="{}"'
GPUS = [
    (CARD, HONOURED.format("team", "chat-0"), 10),
    (CARD, HONOURED.format("team", "chat-0"), 30),
    (SLICE, RENAMED.format("team", "code-0"), 50),
    (CARD, RENAMED.format("other", "chat-0"), 70),
    (CARD, RENAMED.format("team", "notebook"), 90),
    (CARD, 'namespace="gpu-operator",pod="dcgm"', 0),
]


def of_dcgm(objects, **variables):
    queries = queries_of(dashboard_of(objects), **variables).values()
    found = {name[0]: each for each in queries if (name := re.search(r"DCGM_\w+", each))}
    assert found
    return found


def test_dcgms_figures_go_to_their_deployment_however_prometheus_names_the_labels(objects, tmp_path):
    queries = of_dcgm(objects, namespace="team")
    inputs = [
        {"series": f"{name}{{{device.format(number)},{pod}}}", "values": f"{value}"}
        for name in queries
        for number, (device, pod, value) in enumerate(GPUS)
    ]
    for namespace, name in (("team", "chat"), ("team", "code"), ("other", "chat")):
        pod = f'namespace="{namespace}",deployment="{name}",pod="{name}-0"'
        inputs.append({"series": f"llm_requests_in_flight{{{pod}}}", "values": "3"})
    checks = [
        {
            "expr": expression,
            "eval_time": "0m",
            "exp_samples": [
                {"labels": '{namespace="team",deployment="chat"}', "value": 30 if "TEMP" in name else 20},
                {"labels": '{namespace="team",deployment="code"}', "value": 50},
            ],
        }
        for name, expression in queries.items()
    ]
    run_promtool(tmp_path, [({"input_series": inputs, "promql_expr_test": checks}, [])])


def test_dcgm_exports_those_figures_by_default(objects):
    assert of_dcgm(objects).keys() <= DCGM_DEFAULTS


def test_queries_and_alerts_name_only_metrics_that_a_program_has(objects):
    parts = {"histogram": ("_bucket", "_sum", "_count")}
    families = [family for _, found in programs().values() for family in found]
    known = {name + part for name, kind, *_ in families for part in parts.get(kind, [""])}
    dashboard = dashboard_of(objects)
    texts = [*queries_of(dashboard).values(), *(rule["expr"] for rule in rules_of(objects).values())]
    texts += [variable["query"] for variable in dashboard["templating"]["list"]]
    assert set(re.findall(r"\bllm_\w+", " ".join(texts))) - known == set()
