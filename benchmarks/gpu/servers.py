"""Starts `llm-operator serve`, the gateway and bare `vllm serve`, all on loopback."""

import contextlib
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.gpu.load import MODEL
from llm_operator.api.access import new_token
from tests.support import replica

TOKEN = new_token("team")
LONGEST_START_SECONDS = 900


class Server(NamedTuple):
    port: int
    start_seconds: float
    kv_cache_tokens: int


def _descendants(pid):
    for child in replica.children(pid):
        yield child
        yield from _descendants(child)


def _vllm_port(pid):
    for each in _descendants(pid):
        if found := re.search(r"vllm\0serve\0.*--port[\0=](\d+)", Path(f"/proc/{each}/cmdline").read_text()):
            return int(found[1])
    raise LookupError("no `vllm serve` is running")


def _kv_cache_tokens(port):
    line = re.search(r"^vllm:cache_config_info\{(.*)\}", replica.get(port, "/metrics")[1], re.MULTILINE)[1]
    settings = dict(re.findall(r'(\w+)="([^"]*)"', line))
    return int(settings["num_gpu_blocks"]) * int(settings["block_size"])


@contextlib.contextmanager
def serve(folder, manifest, model):
    """Its start is counted from the end of the fetch, which only the first has."""
    port, file = replica.free_port(), folder / "deployment.json"
    file.write_text(json.dumps(manifest))
    command = [sys.executable, "-m", "llm_operator", "serve", "-f", file, "--model-dir", model]
    env = os.environ | {"XDG_CACHE_HOME": str(folder / "cache")}
    process = subprocess.Popen([*command, "--port", str(port)], env=env, stderr=subprocess.PIPE, text=True)
    with replica.stopped_afterwards(process):
        fetched = None
        for line in process.stderr:
            print(line, end="", file=sys.stderr)
            if not fetched and re.search("Building|Starting", line):
                fetched = time.monotonic()
            if "Ready: " in line:
                break
        else:
            sys.exit("`llm-operator serve` ended")
        yield Server(port, time.monotonic() - fetched, _kv_cache_tokens(_vllm_port(process.pid)))


@contextlib.contextmanager
def gateway(pod_port, concurrency):
    port = replica.free_port()
    arguments = [port, replica.free_port(), pod_port, TOKEN, concurrency]
    command = [sys.executable, "-m", "benchmarks.streaming.gateway", *map(str, arguments)]
    with replica.stopped_afterwards(subprocess.Popen(command, stdout=subprocess.DEVNULL)) as (process,):
        replica.wait_until(lambda: replica.get(port, "/v1/models")[0], process)
        yield port


@contextlib.contextmanager
def bare_vllm(folder, model, options, kv_cache_fraction):
    """With the plan's limits, and otherwise its own defaults."""
    port, home = replica.free_port(), folder / "home"
    flags = {
        "host": "127.0.0.1",
        "port": port,
        "served-model-name": MODEL,
        "max-model-len": options.max_seq_len,
        "max-num-seqs": options.max_batch_size,
        "max-num-batched-tokens": options.max_num_tokens,
        "gpu-memory-utilization": kv_cache_fraction,
    }
    command = ["vllm", "serve", model, *(f"--{name}={value}" for name, value in flags.items())]
    env = os.environ | {"HOME": str(home), "TORCHINDUCTOR_CACHE_DIR": str(home / "inductor")}
    env |= {"VLLM_NO_USAGE_STATS": "1", "HF_HUB_OFFLINE": "1", "VLLM_HOST_IP": "127.0.0.1"}
    started = time.monotonic()
    with (folder / "vllm.log").open("w") as log:
        process = subprocess.Popen(command, env=env, stdout=log, stderr=log)
    with replica.stopped_afterwards(process):
        while replica.get(port, "/health")[0] != 200:
            if process.poll() is not None or time.monotonic() > started + LONGEST_START_SECONDS:
                sys.exit(f"`vllm serve` did not start:\n{Path(log.name).read_text()[-4000:]}")
            time.sleep(0.1)
        yield Server(port, time.monotonic() - started, _kv_cache_tokens(port))
