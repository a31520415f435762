"""What the agent writes, and how it survives NVML."""

import json
import shutil
import subprocess
import sys
from unittest.mock import Mock

import pytest

from llm_operator.agent.labeller import Labeller, label_changes
from llm_operator.agent.node_client import MANAGER, ApiError, Node
from llm_operator.agent.nvml_process import NvmlProcess
from llm_operator.portable.nvlink import ALL_LABEL, GROUP_LABEL, Topology
from llm_operator.portable.nvml import NvmlUnavailable, Reading
from tests.standins import nvml

LINKED = {GROUP_LABEL: "2", ALL_LABEL: "true"}
REMOVED = dict.fromkeys(LINKED)
PAIR = Reading(Topology(2, frozenset({(0, 1)})), [])


@pytest.mark.parametrize(
    ("present", "writer", "wanted", "has_read", "changes"),
    [
        (LINKED, MANAGER, LINKED, True, {}),
        ({ALL_LABEL: "true"}, MANAGER, LINKED, True, {GROUP_LABEL: "2"}),
        (LINKED | {GROUP_LABEL: "8"}, "kubectl-label", LINKED, True, {GROUP_LABEL: "2"}),
        (LINKED, "kubectl-label", None, False, {}),
        (LINKED, "kubectl-label", None, True, REMOVED),
        (LINKED, MANAGER, None, False, REMOVED),
        ({}, MANAGER, None, True, {}),
    ],
    ids=["true", "removed", "wrong", "set by hand", "confirmed before", "an earlier agent's", "already gone"],
)
def test_only_a_difference_is_written(present, writer, wanted, has_read, changes):
    metadata = {"labels": present | {"team": "a"}, "managedFields": [{"manager": writer}]}
    assert label_changes(metadata, wanted, has_read=has_read) == changes


def test_the_agent_outlasts_the_api_server_and_logs_a_finding_once(caplog):
    caplog.set_level("INFO")
    node = Mock(Node, **{"metadata.side_effect": [ApiError("refused"), {"labels": {}}, {"labels": LINKED}]})
    labeller = Labeller(node, lambda: PAIR)
    for _ in range(3):
        labeller.update()
    node.patch.assert_called_once_with({"metadata": {"labels": LINKED}})
    assert (caplog.text.count("refused"), caplog.text.count("GPUs: 2")) == (1, 1)


def test_each_reading_loads_the_library_anew(tmp_path, monkeypatch):
    shutil.copy(nvml.__file__, tmp_path / "sitecustomize.py")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("STANDIN_GPUS", str(tmp_path / "gpus.json"))
    probe = NvmlProcess()
    with pytest.raises(NvmlUnavailable, match="cannot be loaded"):
        probe.read()
    (tmp_path / "gpus.json").write_text(json.dumps({"count": 3, "errors": {"2": nvml.GPU_IS_LOST}}))
    assert probe.read() == Reading(Topology(3, PAIR.topology.links), ["GPU 2: GPU is lost (error 15)"])


@pytest.mark.parametrize(
    ("probe", "words"),
    [
        (NvmlProcess(["sh", "-c", "kill -KILL $$"]), "code -9"),
        (NvmlProcess(["sleep", "600"], timeout=0.05), "no answer"),
    ],
    ids=["crash", "hang"],
)
def test_a_reader_that_fails_gives_no_reading(probe, words):
    with pytest.raises(NvmlUnavailable, match=words):
        probe.read()


def test_the_agent_loads_no_large_library():
    script = "import sys, llm_operator.cli.agent; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"kubernetes", "pydantic", "aiohttp"}.isdisjoint(loaded)


def test_outside_a_pod_the_agent_names_the_alternative():
    command = [sys.executable, "-m", "llm_operator", "agent", "--node=a"]
    done = subprocess.run(command, env={}, capture_output=True, text=True)
    assert (done.returncode, "llm-operator topology" in done.stderr) == (1, True)
