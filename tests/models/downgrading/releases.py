"""The two real releases of transformers, without torch, and our real fetch between them."""

import json
import math
import subprocess
from pathlib import Path

from llm_operator.api.sources import Source
from llm_operator.api.tasks import FetchTask
from llm_operator.jobs.fetch import fetch
from llm_operator.jobs.model_fixes import amendments_of
from llm_operator.portable import store
from llm_operator.transfer.folders import FolderRepository
from tests.support import vllm
from tests.support.peers import environment

# Release 4 is that of tensorrt's image.
REQUIREMENTS = {4: "transformers==4.57.3", 5: "transformers[chat-template]==5.27.1"}
# What TensorRT-LLM 1.3.0's release candidates pin.
REQUIREMENTS["pytorch"] = "transformers==5.5.4"


def call(release, function, arguments):
    """Calls a function of probe.py once for each value of `arguments`, and keeps the keys."""
    if release == "vllm":
        python = vllm.python()
    else:
        python = environment(f"transformers-{release}", REQUIREMENTS[release]) / "bin/python"
    lists = [each if isinstance(each, tuple) else [each] for each in arguments.values()]
    command = [python, "-I", Path(__file__).with_name("probe.py"), function]
    ended = subprocess.run(command, input=json.dumps(lists, default=str), capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return dict(zip(arguments, json.loads(ended.stdout.splitlines()[-1]), strict=True))


def save(release, function, arguments):
    assert {key: error for key, error in call(release, function, arguments).items() if error} == {}


def write_weights(folder, tensor="lm_head.weight", shape=(1,)):
    size = 2 * math.prod(shape)
    header = json.dumps({tensor: {"dtype": "BF16", "shape": shape, "data_offsets": [0, size]}}).encode()
    (folder / "model.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + bytes(size))


def amendments(folder):
    """Those that are set, by field."""
    found = amendments_of(FolderRepository("pvc://models/m", folder))
    return found.to_json() if found else {}


def fetch_task(folder, **more):
    repository = FolderRepository("pvc://models/m", folder)
    return FetchTask(
        source=Source(uri="pvc://models/m"),
        folder=str(folder),
        content=repository.content,
        amendments=amendments_of(repository),
        entry=f"{folder}.weights",
        engine_entry=f"{folder}.engine",
        **more,
    )


def fetched(folder):
    """The folder that a build gets."""
    if not (folder / "model.safetensors").exists():
        write_weights(folder)
    if not (folder / "tokenizer.json").exists():
        (folder / "tokenizer.json").write_text("{}")
    fetch(task := fetch_task(folder))
    return store.open_entry(Path(task.entry))
