"""The metrics' reference page, from the programs' own registries."""

from prometheus_client import REGISTRY

from llm_operator.controller.metrics import definitions  # noqa: F401 (it fills REGISTRY)
from llm_operator.controller.metrics.state import StateCollector
from llm_operator.controller.spend.reporting import Reporter
from llm_operator.frontend.admission import AdmissionControl
from llm_operator.gateway.accounting import Accounting
from llm_operator.gateway.discovery.directory import Directory
from llm_operator.gateway.redis.client import RedisClient

HEADER = ["| Metric | Type | Labels | Description |", "|---|---|---|---|"]
INTRODUCTION = """# Metrics reference

Each program serves `/metrics` on its container port named `metrics`. [Monitoring](../how-to/monitoring.md) says how to
collect them. No label contains client input.
"""
CONTROLLER = """\
Port 8080, which also serves `/healthz` and `/readyz`. Only the leader's counters increase, so aggregate them over
the replicas with `sum`. Every replica reports the gauges of deployments and builds, so aggregate those with `max`. They
disappear when their resource is deleted. `namespace` is the tenant's."""
SERVERS = """\
Port 8081 of each replica. The chart's PodMonitor adds `namespace`, `deployment`, `revision` and `pod`. A live, or
interactive, request is one that is not part of [batch inference](../how-to/batch-inference.md).
[OpenAI API](openai-api.md#metrics) has the details."""
GATEWAY = """\
Port 8081. `key` is the LLMAccessKey's name. Beside it, `namespace` is the key's, `team` that namespace's LLMTeam,
and `model` the name that was called. `deployment_namespace` differs from `namespace` for a
[shared model](../how-to/share-a-model.md). A series is removed 10 to 20 minutes after its key or model is deleted,
its model is no longer shared, or its namespace changes teams."""


def families(collector):
    """Name, type, labels and meaning. prometheus-client has no public way to the labels of an unused metric."""
    for family in collector.collect():
        if family.name.startswith("llm_"):
            name = family.name + "_total" * (family.type == "counter")
            labels = getattr(collector, "_labelnames", None) or getattr(family, "_labelnames", ())
            yield name, family.type, labels, family.documentation


def programs():
    """Each one's introduction and metrics, by title."""
    frontend = AdmissionControl(1, 1, has_kv_cache=True).registry
    gateway = Accounting(Directory(), RedisClient(None), audit=print).registry
    collectors = {
        "Serving pods": (SERVERS, frontend._collector_to_names),
        "Gateway": (GATEWAY, gateway._collector_to_names),
        "Controller": (
            CONTROLLER,
            [
                *REGISTRY._collector_to_names,
                StateCollector(lambda kind: [], lambda pod: ()),
                Reporter(list, print, bool),
            ],
        ),
    }
    return {
        title: (about, sorted(family for collector in each for family in families(collector)))
        for title, (about, each) in collectors.items()
    }


def metrics_page():
    lines = [INTRODUCTION]
    for title, (about, found) in programs().items():
        lines += [f"## {title}", "", about, "", *HEADER]
        for name, kind, labels, meaning in found:
            lines.append(f"| `{name}` | {kind} | {', '.join(f'`{label}`' for label in labels)} | {meaning} |")
        lines.append("")
    return "\n".join(lines)
