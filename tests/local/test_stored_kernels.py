"""`serve` twice with real vLLM. On a CPU it compiles no kernel, but it caches what it learns of the model's class."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from llm_operator.portable import store
from tests.support import replica, vllm
from tests.support.deployments import manifest
from tests.support.downloads import smollm

pytestmark = pytest.mark.vllm

NVIDIA_SMI = "#!/bin/sh\necho 'NVIDIA H100 80GB HBM3, 81559, 9.0'\n"
# What vLLM names its compiled graphs by, for each pair of a command and its environment.
HASHES = """
import json, os, sys
from vllm import AsyncEngineArgs
from vllm.compilation.caching import aot_compile_hash_factors
from vllm.entrypoints.cli.serve import make_arg_parser
from vllm.utils.argparse_utils import FlexibleArgumentParser

for arguments, env in json.load(sys.stdin):
    os.environ.clear()
    os.environ.update(env)
    parsed = make_arg_parser(FlexibleArgumentParser()).parse_args(arguments)
    parsed.model = parsed.model_tag
    print("hash", *aot_compile_hash_factors(AsyncEngineArgs.from_cli_args(parsed).create_engine_config()))
"""


def descendants(pid):
    for child in replica.children(pid):
        yield child
        yield from descendants(child)


def server_of(process):
    """The arguments after `serve`, and the environment."""
    for pid in descendants(process.pid):
        words, variables = (
            Path(f"/proc/{pid}/{name}").read_text().split("\0")[:-1] for name in ("cmdline", "environ")
        )
        if "serve" in words:
            return words[words.index("serve") + 1 :], dict(each.split("=", 1) for each in variables)
    raise AssertionError("vLLM is not running")


def test_a_second_start_gets_the_firsts_caches_and_vllm_hashes_both_alike(tmp_path):
    (tmp_path / "nvidia-smi").write_text(NVIDIA_SMI)
    (tmp_path / "nvidia-smi").chmod(0o755)
    edits = {
        "backend": "vllm",
        "engine.maxSeqLen": 512,
        "engine.maxBatchSize": 4,
        "serving.cudaGraphs": False,
    }
    (tmp_path / "chat.json").write_text(json.dumps(manifest(edits | {"serving.kvCacheFraction": 0.1})))
    command = [
        sys.executable,
        "-m",
        "llm_operator",
        "serve",
        "-f",
        "chat.json",
        "--port=0",
        "--model-dir",
        smollm(),
    ]
    env = {"PATH": f"{tmp_path}:{vllm.search_path()}", "XDG_CACHE_HOME": str(tmp_path), "HOME": str(tmp_path)}
    starts, manifests, infos = [], [], []
    for last in (False, True):
        process = subprocess.Popen(command, cwd=tmp_path, env=env, stderr=subprocess.PIPE, text=True)
        with replica.stopped_afterwards(process):
            lines = []
            assert any(lines.append(line) or "Ready: " in line for line in process.stderr), "".join(lines)
            starts.append(server_of(process))
            [info] = Path(starts[-1][1]["VLLM_CACHE_ROOT"]).glob("modelinfos/*Llama*.json")
            infos.append((info, info.stat().st_mtime_ns))
            if last:  # its workspace is still there
                hashing = [vllm.python(), "-c", HASHES]
                found = subprocess.check_output(
                    hashing, input=json.dumps(starts), env=starts[0][1], text=True
                )
        [entry] = tmp_path.glob("llm-operator/store/engines/*/kernels/*")
        manifests.append(store.verify_entry(entry))

    assert starts[0][0] != starts[1][0], "the ports differ"
    first, second = (line for line in found.splitlines() if line.startswith("hash "))
    assert first == second
    assert infos[0] == infos[1]
    assert manifests[0] == manifests[1]
    with zipfile.ZipFile(entry / manifests[0].folder / "kernels.zip") as archive:
        assert f"vllm/modelinfos/{info.name}" in archive.namelist()
