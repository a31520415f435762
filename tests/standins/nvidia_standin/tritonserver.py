"""tritonserver: checks its flags against the pinned release, then becomes the cpu runtime's Triton."""

import os
import re
import shutil
import signal
import sys
import sysconfig
import tempfile
from pathlib import Path

from . import engine, kv_cache, machine
from .flags import parser_for
from .machine import Refusal

BACKEND = Path("/opt/tritonserver/backends/tensorrtllm")


def main():
    args = parser_for("tritonserver").parse_args()
    repositories = args.model_repository or args.model_store
    if not repositories:
        raise Refusal("error: --model-repository must be specified")
    if args.load_model and args.model_control_mode != "explicit":
        raise Refusal(
            "Error: Use of '--load-model' requires setting '--model-control-mode=explicit' as well."
        )
    gpus, pools = machine.require_gpus()["count"], args.cuda_memory_pool_byte_size or []
    if args.enable_peer_access or any(f"{gpu}:0" not in pools for gpu in range(gpus)):
        os.environ[kv_cache.OPENS_EVERY_GPU] = "1"
    machine.obey_faults("server")
    if node := os.environ.get("LWS_WORKER_INDEX"):
        print(f"stand-in: rank {engine.own_rank()} is on node {node}", flush=True)
    if engine.own_rank():
        _work_for_the_leader(Path(repositories[0]), args)
    os.chdir(tempfile.mkdtemp())
    flags = [f"--backend-directory={_lay_out_backends()}", *sys.argv[1:]]
    os.execv(sys.executable, [sys.executable, "-m", "llm_cpu.triton", *flags])


def _lay_out_backends():
    """For a Python-based backend, Triton wants the Python backend's own files here, not links to them."""
    packages, backends = Path(sysconfig.get_path("purelib")), Path("own-backends").absolute()
    stubs = f"python_backend_stubs/{sysconfig.get_python_version()}"
    for source in ("backends/python", stubs):
        shutil.copytree(packages / "pytriton/tritonserver" / source, backends / "python", dirs_exist_ok=True)
    shutil.copytree(BACKEND, backends / BACKEND.name)
    os.environ["LD_LIBRARY_PATH"] = str(packages / "nvidia_pytriton.libs")
    return backends


def _work_for_the_leader(repository, args):
    """A real worker stays inside the loading of its model, so it opens no port."""
    if args.model_control_mode == "explicit" and "tensorrt_llm" not in (args.load_model or []):
        raise Refusal("failed to start GRPC service: Unavailable - Socket already in use")
    config = (repository / "tensorrt_llm/config.pbtxt").read_text()
    loaded = engine.load(dict(re.findall(r'key: "(\w+)" value { string_value: "(.*?)" }', config)))
    print(f"[TensorRT-LLM][INFO] Rank {engine.own_rank()} is using GPU {loaded.device}", flush=True)
    while True:
        signal.pause()
