"""Lays out a stand-in for NVIDIA's Triton image, with its programs at their real paths."""

import shutil
from pathlib import Path

from llm_operator.local.components.images import BASE_PATH
from llm_operator.local.installation import CPU_RUNTIME
from tests.standins import nvml
from tests.standins.nvidia_standin.convert import MODEL_TYPES
from tests.standins.templates import TEMPLATES

IMAGE = "nvcr.io/nvidia/tritonserver:26.07-trtllm-python-py3"
OLDER_IMAGE = "nvcr.io/nvidia/tritonserver:26.06-trtllm-python-py3"
TENSORRT = "10.14.1.48"
# The real images share a version. These differ, so that an engine served from the wrong one is refused.
TENSORRT_VERSIONS = {IMAGE: TENSORRT, OLDER_IMAGE: "10.13.3.9"}

MODELS = "app/all_models/inflight_batcher_llm"
PROGRAMS = {
    "opt/venv-tritonserver/bin/trtllm-build": "build",
    "opt/tritonserver/bin/tritonserver": "tritonserver",
    "usr/local/mpi/bin/mpirun": "mpirun",
    "usr/local/mpi/bin/orted": "orted",
    "app/examples/hf_lora_convert.py": "lora",
    "app/examples/models/core/enc_dec/convert_checkpoint.py": "enc_dec",
    "app/tools/fill_template.py": "fill_template",
    "app/examples/quantization/quantize.py": "quantize",
}
TRITON_MODELS = {
    "opt/tritonserver/backends/tensorrtllm/model.py": ("backend", "Backend"),
    f"{MODELS}/preprocessing/1/model.py": ("text", "Preprocessing"),
    f"{MODELS}/postprocessing/1/model.py": ("text", "Postprocessing"),
}
PREAMBLE = f"#!{CPU_RUNTIME}/bin/python3\nimport sys\nsys.path.insert(0, '/opt/standin')\n"
# The image's own Python can import modelopt.
PYTHON = (
    f'#!/bin/sh\nPYTHONPATH="/opt/standin${{PYTHONPATH:+:$PYTHONPATH}}" exec {CPU_RUNTIME}/bin/python3 "$@"\n'
)


def nvidia_image_files(folder, *, tensorrt=TENSORRT, gpu_file=None):
    """Fills `folder` and returns the image's environment. It runs on the cpu runtime's Python.

    `gpu_file` is where the stand-ins read their GPUs, as seen from inside; it may hold `{hostname}`.
    """
    folder = Path(folder)

    def write(name, text, mode=0o644):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        (folder / name).chmod(mode)

    def program(name, module, arguments=""):
        imports = f"from nvidia_standin import machine, {module}\n"
        write(name, f"{PREAMBLE}{imports}machine.run(lambda: {module}.main({arguments}))\n", 0o755)

    package = Path(__file__).parent / "nvidia_standin"
    shutil.copytree(
        package, folder / "opt/standin" / package.name, ignore=shutil.ignore_patterns("__pycache__")
    )
    write("opt/standin/modelopt/torch/quantization.py", "from nvidia_standin.optimizer import quantize\n")
    for name, module in PROGRAMS.items():
        program(name, module)
    for family in MODEL_TYPES:
        program(f"app/examples/models/core/{family}/convert_checkpoint.py", "convert", repr(family))
    for name, (module, model) in TRITON_MODELS.items():
        write(name, f"{PREAMBLE}from nvidia_standin.{module} import {model} as TritonPythonModel\n")
    for name, template in TEMPLATES.items():
        write(f"{MODELS}/{name}/config.pbtxt", template)
    for name in ("python", "python3"):
        write(f"opt/venv-tritonserver/bin/{name}", PYTHON, 0o755)
    nvml.add_to_image(folder)
    env = {
        "PATH": f"/opt/venv-tritonserver/bin:/opt/tritonserver/bin:/usr/local/mpi/bin:{BASE_PATH}",
        "TRT_VERSION": tensorrt,
    }
    return env | ({"STANDIN_GPUS": str(gpu_file)} if gpu_file else {})
