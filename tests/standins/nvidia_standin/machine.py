"""What a stand-in learns from outside: its GPUs, its TensorRT version and the faults that a test asks for."""

import contextlib
import json
import os
import signal
import socket
import sys
import time
from pathlib import Path

WAIT_SECONDS = 30
NO_GPU = "CUDA error 100: no CUDA-capable device is detected"


class Refusal(Exception):
    """The text is what the real program would log."""


def run(main):
    try:
        main()
    except Refusal as refusal:
        sys.exit(str(refusal))


def tensorrt_version():
    return os.environ["TRT_VERSION"]


def _gpu_file():
    return Path(os.environ.get("STANDIN_GPUS", "/nowhere").replace("{hostname}", socket.gethostname()))


def gpus():
    """The file may be written just after the container starts."""
    deadline = time.monotonic() + WAIT_SECONDS
    while "STANDIN_GPUS" in os.environ and time.monotonic() < deadline:
        with contextlib.suppress(FileNotFoundError):
            return json.loads(_gpu_file().read_text())
        time.sleep(0.05)
    return {"count": 0}


def require_gpus():
    found = gpus()
    if not found["count"]:
        raise Refusal(NO_GPU)
    return found


def fault(program, gpu=None):
    """The GPU file names, under "faults", a file beside it: {program: {"hold"|"fail"|"kill"|"pace"|"freeze": ...}}."""
    if name := (gpu or gpus()).get("faults"):
        with contextlib.suppress(FileNotFoundError):
            return json.loads((_gpu_file().parent / name).read_text()).get(program, {})
    return {}


def obey_faults(program):
    if fault(program).get("hold"):
        print(f"stand-in: {program} is held", flush=True)
    while (current := fault(program)).get("hold"):
        time.sleep(0.1)
    if current.get("kill"):
        os.kill(os.getpid(), signal.SIGKILL)
    if "fail" in current:
        raise Refusal(current["fail"])
