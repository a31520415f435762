"""The stand-in for NVIDIA's TensorRT-LLM release image, a model with vision, and what it answers."""

import base64
import json
import shutil
import zlib
from pathlib import Path

import jinja2
from tokenizers import Tokenizer, processors

from tests.standins.image import PREAMBLE
from tests.standins.nvidia_standin.answers import answer
from tests.support.models import config

RELEASE_IMAGE = "nvcr.io/nvidia/tensorrt-llm/release:1.3.0"
PROGRAM = (
    f"{PREAMBLE}from nvidia_standin import machine\nfrom trtllm_standin import cli\nmachine.run(cli.main)\n"
)
BOS, IMAGE_PLACE = "<|im_start|>", "<filename>"
# Like Llama's and Gemma's, it writes the token that the tokenizer would add too.
TEMPLATE = (
    "{{ bos_token }}{% for message in messages %}{% if message.content is string %}{{ message.content }}"
    "{% else %}{% for part in message.content %}{{ '"
    + IMAGE_PLACE
    + "' if part.type == 'image' else part.text }}"
    "{% endfor %}{% endif %}{% endfor %}"
)
PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)
QUESTION = "What is this?"
WITH_IMAGE = [
    {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{base64.b64encode(PIXEL).decode()}"}},
    {"type": "text", "text": QUESTION},
]


def turn_into_release_image(root):
    """Takes the stand-in for the Triton image, whose Python and GPUs it keeps."""
    for name in ("app", "opt/tritonserver"):
        shutil.rmtree(root / name)
    # The cpu runtime's Python has no Jinja.
    jinja = Path(jinja2.__file__).parent
    for package in (Path(__file__).parent / "trtllm_standin", jinja, jinja.with_name("markupsafe")):
        ignored = shutil.ignore_patterns("__pycache__", "*.so")
        shutil.copytree(package, root / "opt/standin" / package.name, ignore=ignored)
    program = root / "usr/local/bin/trtllm-serve"
    program.parent.mkdir(parents=True, exist_ok=True)
    program.write_text(PROGRAM)
    program.chmod(0o755)


def give_eyes(folder):
    """Turns the sparse Qwen2.5-7B into Qwen2.5-VL-7B, with a tokenizer that adds a first token."""
    (folder / "config.json").write_text(json.dumps(config("qwen2.5-vl-7b")))
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    special = [(BOS, tokenizer.token_to_id(BOS))]
    tokenizer.post_processor = processors.TemplateProcessing(f"{BOS} $A", special_tokens=special)
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"bos_token": BOS, "eos_token": "<|im_end|>", "chat_template": TEMPLATE}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder


def expected(folder, prompt, *files):
    """The text, and the counts of tokens, if the server sees exactly one first token, and these files."""
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    ids = tokenizer.encode(BOS + prompt, add_special_tokens=False).ids
    tokens = answer(ids + [zlib.crc32(data) for data in files])
    return tokenizer.decode(tokens), len(ids), len(tokens)
