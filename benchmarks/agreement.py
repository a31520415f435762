"""Locust and aiperf against the gateway, and `bench` beside aiperf. Fails on an error, or a gap of over 10%.

python -m benchmarks.agreement    # from the repository's root

It runs under pytest, whose fixtures bring the local cluster and the stand-in for a GPU.
"""

import csv
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.gateway_client import GatewayClient, metric
from tests.support.peers import environment

pytest_plugins = ["tests.conftest", "tests.e2e.conftest", "tests.standins.fixtures"]

AIPERF, LOCUST = "aiperf==0.13.0", "locust==2.48.0"
LOCUSTFILE = Path(__file__).parents[1] / "examples/locustfile.py"
TOLERANCE = 0.1
ROUNDS = int(os.environ.get("AGREEMENT_ROUNDS", "3"))
BATCH, INPUT_TOKENS, OUTPUT_TOKENS = 4, 128, 16
STEP_SECONDS = 0.04
# Requests at each concurrency. At the second, half of them wait for a place in the batch.
LOADS = {1: 60, 2 * BATCH: 96}
# Each figure's place in bench's JSON and in aiperf's.
FIGURES = {
    "Tokens/s": (["tokensPerSecond"], ["output_token_throughput", "avg"]),
    "First token, P50 ms": (["ttftMs", "p50"], ["time_to_first_token", "p50"]),
    "First token, P95 ms": (["ttftMs", "p95"], ["time_to_first_token", "p95"]),
    "Per token, P50 ms": (["tpotMs", "p50"], ["inter_token_latency", "p50"]),
    "Per token, P95 ms": (["tpotMs", "p95"], ["inter_token_latency", "p95"]),
}


def run(holder, folder, *command):
    variables = {"OPENAI_BASE_URL": holder.url, "OPENAI_API_KEY": holder.key, "HF_HUB_DISABLE_TELEMETRY": "1"}
    done = subprocess.run(command, env=os.environ | variables, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, (done.stdout + done.stderr)[-4000:]
    return done.stdout


def by_bench(holder, folder, concurrency):
    options = [f"--concurrency={concurrency}", f"--requests={LOADS[concurrency]}"]
    options += [f"--input-tokens={INPUT_TOKENS}", f"--output-tokens={OUTPUT_TOKENS}", "--output=json"]
    return json.loads(run(holder, folder, sys.executable, "-m", "llm_operator", "bench", *options))["levels"][
        0
    ]


def by_aiperf(holder, folder, concurrency, tokenizer):
    options = {
        "url": holder.url.removesuffix("/v1"),
        "api-key": holder.key,
        "model": "chat",
        "endpoint-type": "chat",
        "tokenizer": tokenizer,
        "concurrency": concurrency,
        "request-count": LOADS[concurrency],
        "warmup-request-count": concurrency,
        "isl": INPUT_TOKENS,
        "osl": OUTPUT_TOKENS,
        "workers-max": 1,
        "record-processors": 1,
        "ui": "none",
        "artifact-dir": folder / "aiperf",
    }
    switches = ["--streaming", "--use-server-token-count", "--apply-chat-template"]
    switches += ["--no-gpu-telemetry", "--no-server-metrics"]
    program = environment("aiperf", AIPERF) / "bin/aiperf"
    run(
        holder,
        folder,
        program,
        "profile",
        *switches,
        *(f"--{name}={value}" for name, value in options.items()),
    )
    report = json.loads((folder / "aiperf/profile_export_aiperf.json").read_text())
    assert (report["request_count"]["avg"], report.get("error_summary") or []) == (LOADS[concurrency], [])
    assert report["output_sequence_length"]["avg"] == OUTPUT_TOKENS
    return report


def by_locust(holder, folder):
    options = ["--headless", f"--users={BATCH}", f"--spawn-rate={BATCH}", "--run-time=15s", "--csv=locust"]
    options += [f"--max-tokens={OUTPUT_TOKENS}", "--think-seconds=0.1"]
    run(holder, folder, environment("locust", LOCUST) / "bin/locust", "-f", LOCUSTFILE, *options)
    return {
        row["Name"]: row for row in csv.DictReader((folder / "locust_stats.csv").read_text().splitlines())
    }


def at_the_gateway(tenant, tool, *arguments):
    """The tool's report, with the mean milliseconds to the first event by the gateways' own clocks."""
    pods = tenant.cluster.list("pods", "llm-operator", "app.kubernetes.io/component=gateway")

    def totals():
        names = (f"llm_gateway_time_to_first_byte_seconds_{part}" for part in ("sum", "count"))
        return [
            sum(metric(tenant.cluster, pod, name, namespace=tenant.namespace) for pod in pods)
            for name in names
        ]

    before, report = totals(), tool(*arguments)
    seconds, count = (now - then for now, then in zip(totals(), before, strict=True))
    return report | {"gateway": 1000 * seconds / count}


def median(reports, path):
    for step in path:
        reports = [report[step] for report in reports]
    return statistics.median(reports)


@pytest.mark.timeout(3600)
def test_agreement(tenant, llama, smollm, standins, tmp_path):
    standins.pace_servers(tenant.namespace, STEP_SECONDS)
    tenant.apply("chat", llama | {"engine": {"maxBatchSize": BATCH}})
    tenant.wait_for("chat", timeout=400)
    holder = GatewayClient(tenant)
    holder.client("chat").close()

    rows = by_locust(holder, tmp_path)
    requests, failures = (int(rows["answer"][f"{what} Count"]) for what in ("Request", "Failure"))
    first, each = (rows[name]["Median Response Time"] for name in ("first token", "per token"))
    print(f"\nLocust: {requests} requests, {failures} failed; first token {first} ms, then {each} ms a token")
    assert requests > 0 == failures

    ratios = []
    print("\n| At once | Figure | `bench` | aiperf | Ratio |\n|---|---|---|---|---|")
    for concurrency in LOADS:
        rounds = [
            (
                at_the_gateway(tenant, by_bench, holder, tmp_path, concurrency),
                at_the_gateway(tenant, by_aiperf, holder, tmp_path, concurrency, smollm),
            )
            for _ in range(ROUNDS)
        ]
        for figure, paths in FIGURES.items():
            ours, theirs = map(median, zip(*rounds, strict=True), paths)
            ratios.append(ours / theirs)
            print(f"| {concurrency} | {figure} | {ours:.1f} | {theirs:.1f} | {ratios[-1]:.2f} |", flush=True)
        if concurrency == 1:
            ours, theirs = (median(reports, ["gateway"]) for reports in zip(*rounds, strict=True))
            print(f"| 1 | First event at the gateway, mean ms | {ours:.1f} | {theirs:.1f} | |")
    assert all(abs(ratio - 1) <= TOLERANCE for ratio in ratios), f"Target: within {TOLERANCE:.0%}: missed"


if __name__ == "__main__":
    sys.exit(pytest.main([__file__, "--capture=no", "--quiet", "--tb=short"]))
