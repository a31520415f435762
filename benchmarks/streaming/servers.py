"""Starts the contestants and what they relay from, all on loopback."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import yaml
from tokenizers import Tokenizer

from llm_operator.api.access import new_token
from llm_operator.api.frontend import READY_PATH
from llm_operator.api.serving import Serving
from llm_operator.frontend.main import GRPC_EXPERIMENTS
from llm_operator.local.downloads.environments import cpu_runtime
from llm_operator.portable.launch import LaunchSpec, Server
from llm_operator.runtimes.triton import base_command_flags
from tests.support import replica
from tests.support.valkey import Valkey

LITELLM = "litellm[proxy]==1.108.22"
TOKEN = new_token("team")
ANSWER = "The river rose through the night, and by morning the lower streets of the town stood under water."
INPUTS = {
    "INT32": (
        "input_ids",
        "input_lengths",
        "request_output_len",
        "end_id",
        "runtime_top_k",
        "stop_words_list",
    ),
    "BOOL": ("streaming", "exclude_input_in_output"),
}
OUTPUTS = {"output_ids": "INT32", "sequence_length": "INT32", "output_log_probs": "FP32"}


class Contestant(NamedTuple):
    port: int
    # The processes whose CPU time and memory count.
    pids: list[int]
    token: str = TOKEN


def model_config(pace, tokens):
    lines = ['backend: "python"', "max_batch_size: 1", "model_transaction_policy { decoupled: true }"]
    lines += ["instance_group { kind: KIND_CPU }"]
    lines += [
        f'input {{ name: "{name}" data_type: TYPE_{kind} dims: -1 optional: true }}'
        for kind, names in INPUTS.items()
        for name in names
    ]
    lines += [
        f'output {{ name: "{name}" data_type: TYPE_{kind} dims: -1 }}' for name, kind in OUTPUTS.items()
    ]
    lines += [
        f'parameters {{ key: "{name}" value {{ string_value: "{json.dumps(value)}" }} }}'
        for name, value in {"pace": pace, "tokens": tokens}.items()
    ]
    return "\n".join(lines)


class Servers(contextlib.ExitStack):
    def __init__(self, folder, entry, tokenizer_file, pace):
        super().__init__()
        self._folder, self._entry, self._ports = folder, entry, replica.free_ports()
        self._tokens, self._pace = Tokenizer.from_file(str(tokenizer_file)).encode(ANSWER).ids, pace

    def _keep(self, process, is_up):
        self.enter_context(replica.stopped_afterwards(process))
        replica.wait_until(is_up, process)
        return process.pid

    def _start(self, port, *command, **variables):
        log = self.enter_context((self._folder / f"{port}.log").open("w"))
        env = {"PATH": os.defpath, "HOME": str(self._folder)} | variables
        process = subprocess.Popen([*map(str, command)], env=env, stdout=log)
        return self._keep(process, lambda: replica.get(port, "/health/liveliness")[0])

    def triton(self):
        models, ports = f"{self._folder}/work/models", self._ports
        files = {
            f"{models}/tensorrt_llm/config.pbtxt": model_config(self._pace, self._tokens),
            f"{models}/tensorrt_llm/1/model.py": Path(__file__).with_name("paced_model.py").read_text(),
        }
        command = ["python3", "-m", "llm_cpu.triton", *base_command_flags(models, ports, Serving())]
        spec = LaunchSpec(workdir=f"{self._folder}/work", files=files, server=Server(command, ports.admin))
        log = self.enter_context((self._folder / "triton.log").open("w"))
        process = replica.start_launcher(spec, cpu_runtime(), self._folder / "report", log)
        self._keep(process, lambda: replica.get(ports.triton_http, "/v2/health/ready")[0] == 200)

    def frontend(self, workers=1):
        ports = replica.beside(self._ports)
        config = replica.frontend_config(self._entry, ports, max_batch_size=64, workers=workers)
        process = replica.start_frontend(config, self._folder / "report")
        pid = self._keep(process, lambda: replica.get(ports.admin, READY_PATH)[0] == 200)
        return Contestant(ports.openai, [pid, *replica.children(pid)])

    def bare_relay(self):
        port, module = replica.free_port(), "benchmarks.streaming.bare_relay"
        command = [sys.executable, "-m", module, port, self._ports.triton_grpc]
        return Contestant(port, [self._start(port, *command, GRPC_EXPERIMENTS=GRPC_EXPERIMENTS)])

    def gateway(self, pod, *, with_valkey):
        port, valkey = replica.free_port(), [self.enter_context(Valkey())] if with_valkey else []
        arguments = [port, replica.free_port(), pod.port, TOKEN, 64, *(each.url for each in valkey)]
        pid = self._start(port, sys.executable, "-m", "benchmarks.streaming.gateway", *arguments)
        return Contestant(port, [pid, *(each.process.pid for each in valkey)])

    def litellm(self, program, pod):
        port, file, key = replica.free_port(), self._folder / "litellm.yaml", f"sk-{TOKEN}"
        upstream = {"model": "openai/chat", "api_base": f"http://127.0.0.1:{pod.port}/v1", "api_key": "none"}
        models = [{"model_name": "chat", "litellm_params": upstream}]
        file.write_text(yaml.safe_dump({"model_list": models, "general_settings": {"master_key": key}}))
        options = ["--config", file, "--host", "127.0.0.1", "--port", port, "--telemetry", "False"]
        pid = self._start(port, program, *options, LITELLM_LOCAL_MODEL_COST_MAP="True")
        return Contestant(port, [pid, *replica.children(pid)], key)
