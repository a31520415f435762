"""Real Triton and the real frontend as processes on loopback, started as a pod starts them."""

import atexit
import contextlib
import json
import os
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

from llm_operator.api import frontend
from llm_operator.api.frontend import FrontendConfig, Ports
from llm_operator.api.serving import SamplingDefaults
from llm_operator.portable import launch, report

PORT_NAMES = ("openai", "admin", "triton_http", "triton_grpc", "triton_metrics", "server_http")
# Below Kubernetes' node ports and those that the kernel hands out, so nothing takes one by chance.
PORTS = range(20_000, 30_000)
BLOCK = 100


def _own_ports():
    """A block belongs to the process that holds its first port."""
    for first in PORTS[::BLOCK]:
        with contextlib.suppress(OSError):
            atexit.register(socket.create_server(("127.0.0.1", first)).close)
            yield from range(first + 1, first + BLOCK)


_unused = _own_ports()


def free_port():
    """Given out once, and to no other test process."""
    for port in _unused:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise RuntimeError(f"no port is left in {PORTS}")


def free_ports(**fixed):
    return Ports(address="127.0.0.1", **{name: fixed.get(name) or free_port() for name in PORT_NAMES})


def beside(ports):
    """Ports for one more frontend of the same server."""
    return free_ports(
        **{name: getattr(ports, name) for name in PORT_NAMES if name not in ("openai", "admin")}
    )


def frontend_config(entry, ports, **changes):
    fields = {
        "backend": "cpu",
        "engine_entry": str(entry),
        "model_names": ["chat", "org/alias"],
        "max_seq_len": 512,
        "max_prompt_tokens": 511,
        "max_batch_size": 4,
        "max_queue": 4,
        "defaults": SamplingDefaults(),
        "ports": ports,
        "drain_delay_seconds": 0.0,
    }
    return FrontendConfig(**fields | changes)


def start_launcher(spec, runtime, report_path, log=None):
    env = {
        "PATH": f"{runtime}/bin:{os.defpath}",
        "OMP_NUM_THREADS": "1",
        launch.VARIABLE: spec.to_json(),
        report.PATH_VARIABLE: str(report_path),
    }
    return subprocess.Popen([sys.executable, "-m", "llm_operator.launcher"], env=env, stdout=log, stderr=log)


def start_frontend(config, report_path):
    env = {frontend.VARIABLE: json.dumps(config.to_json()), report.PATH_VARIABLE: str(report_path)}
    return subprocess.Popen([sys.executable, "-m", "llm_operator", "frontend"], env=env)


@contextlib.contextmanager
def stopped_afterwards(*processes):
    try:
        yield processes
    finally:
        for process in processes:
            process.terminate()
        for process in processes:
            try:
                process.wait(45)
            finally:
                process.kill()


def get(port, path):
    """The status and the text, or (None, "") while nothing listens."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(f"http://127.0.0.1:{port}{path}", timeout=30) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return None, ""


def metric(port, *fragments):
    """The sum of the series whose line holds every fragment."""
    lines = [line for line in get(port, "/metrics")[1].splitlines() if not line.startswith("#")]
    return sum(float(line.split()[-1]) for line in lines if all(part in line for part in fragments))


def wait_until(condition, *processes):
    deadline = time.monotonic() + 90
    while not condition():
        assert all(process.poll() is None for process in processes), "a process ended early"
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.03)


def children(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for path in lists for child in path.read_text().split()]
