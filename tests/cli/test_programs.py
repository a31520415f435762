"""The commands as processes."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from click.testing import CliRunner

from llm_operator.api import tasks
from llm_operator.cli import main
from llm_operator.local.standalone import node_from_listing
from llm_operator.portable import report
from tests.cli.samples import text_of
from tests.support.cpu_engines import records
from tests.support.hub import Hub

QUICKSTART = str(Path(__file__).parents[2] / "examples/quickstart.yaml")
OPERATOR = [sys.executable, "-m", "llm_operator"]


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        (["cli.controller", "controller.main"], {"tokenizers", "tritonclient", "huggingface_hub", "numpy"}),
        (["cli.frontend", "frontend.main"], {"kubernetes", "kopf", "huggingface_hub"}),
        (["cli.plan"], {"kubernetes", "kopf", "tokenizers", "huggingface_hub"}),
        (["cli.job", "jobs.pack_launcher"], {"pydantic", "yaml"}),
    ],
    ids=["controller", "frontend", "plan", "job"],
)
def test_a_command_loads_only_what_it_runs(modules, unwanted):
    script = f"import sys, {', '.join(f'llm_operator.{name}' for name in modules)}; print(*sys.modules)"
    assert unwanted.isdisjoint(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_a_job_asks_the_hub_that_hf_endpoint_names_and_reports_its_failure(tmp_path):
    with Hub() as hub:
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        env = {"HF_ENDPOINT": hub.url, "HOME": str(tmp_path), report.PATH_VARIABLE: str(tmp_path / "report")}
        task = json.dumps({"source": {"uri": "hf://org/missing"}})
        done = subprocess.run([*OPERATOR, "job", "inspect"], env=env | {tasks.VARIABLE: task})
        hub.shutdown()
    assert (done.returncode, json.loads((tmp_path / "report").read_bytes())["reason"]) == (1, "ModelNotFound")


def processes_naming(folder):
    """Those whose command line or working folder lies in `folder`."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            command = (process / "cmdline").read_text(errors="replace")
            if str(folder) in command or (process / "cwd").readlink().is_relative_to(folder):
                found.append(command)
    return found


@pytest.mark.triton
def test_serve_answers_with_the_real_model_and_leaves_no_process(cpu_runtime, smollm, tmp_path):
    # An empty store, beside the runtime that is already installed.
    (tmp_path / "llm-operator").mkdir()
    (tmp_path / "llm-operator" / cpu_runtime.name).symlink_to(cpu_runtime)
    options = [
        "-f",
        QUICKSTART,
        f"--model-dir={smollm}",
        "--port=0",
        "--prompt=What is the capital of France?",
    ]
    env = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
    done = subprocess.run(
        [*OPERATOR, "serve", *options], env=env, cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "Building" in done.stderr
    assert "Paris" in done.stdout
    assert processes_naming(tmp_path) == []


@pytest.mark.triton
def test_serve_embeds_and_reranks_with_the_examples(cpu_runtime, tmp_path):
    (tmp_path / "llm-operator").mkdir()
    (tmp_path / "llm-operator" / cpu_runtime.name).symlink_to(cpu_runtime)

    def serve(example, prompt):
        options = ["-f", Path(QUICKSTART).with_name(example), "--port=0", f"--prompt={prompt}"]
        env = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
        return subprocess.check_output([*OPERATOR, "serve", *options], env=env, text=True)

    embedder, _, reranker = records("encoders")
    vector = json.loads(serve("embeddings.yaml", embedder["texts"][0]))
    assert vector == pytest.approx(embedder["outputs"][0], abs=1e-4)
    lines = serve("reranking.yaml", "\n".join([reranker["query"], *reranker["texts"]])).splitlines()
    best_first = sorted(zip(reranker["outputs"], reranker["texts"], strict=True), reverse=True)
    assert [line.partition(" ")[2] for line in lines] == [text for _, text in best_first]


def test_serve_names_a_taken_port_before_it_builds(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        options = ["-f", QUICKSTART, f"--model-dir={tmp_path}", f"--port={taken.getsockname()[1]}"]
        done = subprocess.run([*OPERATOR, "serve", *options], capture_output=True, text=True)
    assert (done.returncode, "--port" in done.stderr, "Inspecting" in done.stderr) == (1, True, False)


def test_serve_takes_one_deployment(tmp_path):
    (tmp_path / "two.yaml").write_text("---\n".join(text_of(name=name) for name in ("one", "two")))
    result = CliRunner().invoke(main, ["serve", f"--filename={tmp_path}/two.yaml"])
    assert (result.exit_code, "serve runs one" in result.stderr) == (2, True)


def test_serve_plans_on_the_leading_gpus_that_are_alike():
    (offer,) = node_from_listing("NVIDIA H100 PCIe, 81559, 9.0\n" * 2 + "NVIDIA L4, 23034, 8.9\n").offers
    assert (offer.product, offer.count, offer.memory_mib, offer.problem) == (
        "NVIDIA-H100-PCIe",
        2,
        81559,
        None,
    )
