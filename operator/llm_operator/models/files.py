"""Which files of a model repository are fetched, and what is removed from them.

NVIDIA's scripts load models with trust_remote_code, so nothing that can hold or name code is fetched.
"""

import json
import re
from collections.abc import Collection
from typing import Any

from llm_operator.portable.report import Failure

CONFIG = "config.json"
INDEX = "model.safetensors.index.json"
SINGLE_WEIGHTS = "model.safetensors"
TOKENIZER = "tokenizer.json"
# Kimi's vocabulary.
_TIKTOKEN = "tiktoken.model"
TOKENIZER_CONFIG = "tokenizer_config.json"
# Where transformers saves each chat template but the default one.
TEMPLATES_FOLDER = "additional_chat_templates"
QUANTIZATION = "hf_quant_config.json"
# What sentence-transformers saves beside an encoder.
MODULES = "modules.json"
SENTENCE_MODEL = "config_sentence_transformers.json"
SENTENCE_TRANSFORMER = "sentence_bert_config.json"
MODULE_FOLDERS = {"Pooling": "1_Pooling", "Normalize": "2_Normalize"}
_TEXT_FILES = [
    CONFIG,
    "generation_config.json",
    TOKENIZER,
    TOKENIZER_CONFIG,
    "tokenizer.model",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
    "vocab.json",
    "merges.txt",
]
_PROCESSOR_SETTINGS = ["preprocessor_config.json", "video_preprocessor_config.json", "processor_config.json"]
_PROCESSOR_FILES = [*_PROCESSOR_SETTINGS, "chat_template.json", "spiece.model", "sentencepiece.bpe.model"]
_PLAIN_FILES = [*_TEXT_FILES, *_PROCESSOR_FILES]
# Glob patterns of what is stored beside an engine, so that it serves without the weights.
SMALL_FILES = [*_PLAIN_FILES, f"{TEMPLATES_FOLDER}/*.jinja"]
_NAMED_TEMPLATE = re.compile(rf"{TEMPLATES_FOLDER}/[^/]*\.jinja")
# These can point at code, also in another repository.
FILES_THAT_NAME_CODE = [CONFIG, TOKENIZER_CONFIG, *_PROCESSOR_SETTINGS]
_KEYS_THAT_NAME_CODE = {"auto_map", "custom_pipelines", "configuration_files", "transformers_weights"}
MAX_JSON_BYTES = 32 * 2**20
# It has a line for each scale of each quantized expert, which makes over half a million in the largest models.
MAX_INDEX_BYTES = 80 * 2**20


def size_limit(name: str) -> int:
    return MAX_INDEX_BYTES if name == INDEX else MAX_JSON_BYTES


def parse_any_json(name: str, data: bytes) -> Any:
    if len(data) > size_limit(name):
        raise Failure("ModelUnreadable", f"{name} is larger than the limit of {size_limit(name) >> 20} MiB.")
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        raise Failure("ModelUnreadable", f"{name} is not valid JSON: {error}.") from error


def parse_json(name: str, data: bytes) -> dict[str, Any]:
    if not isinstance(value := parse_any_json(name, data), dict):
        raise Failure("ModelUnreadable", f"{name} must hold a JSON object.")
    return value


def without_code(settings: dict[str, Any]) -> dict[str, Any]:
    return {
        key: without_code(value) if isinstance(value, dict) else value
        for key, value in settings.items()
        if key not in _KEYS_THAT_NAME_CODE
    }


def identifying(present: Collection[str], config: dict[str, Any]) -> list[str]:
    """The files in a model's content digest. A text-only decoder reads no processor file, so those are left out."""
    small = _PLAIN_FILES if config.get("vision_config") or config.get("is_encoder_decoder") else _TEXT_FILES
    return sorted(name for name in present if name in small or ".safetensors" in name)


def subfolders(present: Collection[str]) -> list[str]:
    """Those that are worth listing, given the files at the top."""
    return [TEMPLATES_FOLDER, *(MODULE_FOLDERS.values() if MODULES in present else ())]


def named_templates(present: Collection[str]) -> list[str]:
    return sorted(filter(_NAMED_TEMPLATE.fullmatch, present))


def small_files(present: Collection[str]) -> list[str]:
    """Those that match SMALL_FILES."""
    return [name for name in _PLAIN_FILES if name in present] + named_templates(present)


def weight_files(present: Collection[str], index: dict[str, Any] | None) -> list[str]:
    """The shards that the index names. Repositories often hold a second copy under other names."""
    if index is None:
        if SINGLE_WEIGHTS not in present:
            raise Failure(
                "ModelIncomplete",
                f"The model has neither {SINGLE_WEIGHTS} nor {INDEX}. Pickled weights (.bin, .pt) can run code"
                " and are never loaded: save the model as safetensors.",
            )
        return [SINGLE_WEIGHTS]
    weight_map = index.get("weight_map")
    if not isinstance(weight_map, dict) or not weight_map:
        raise Failure("ModelUnreadable", f"{INDEX} has no weight_map.")
    shards = sorted({str(shard) for shard in weight_map.values()})
    for shard in shards:
        if shard not in present or "/" in shard or not shard.endswith(".safetensors"):
            raise Failure(
                "ModelIncomplete", f"{INDEX} names {shard!r}, which is no safetensors file beside it."
            )
    return shards


def check_tiktoken(present: Collection[str]) -> None:
    if _TIKTOKEN in present and TOKENIZER not in present:
        raise Failure(
            "ModelIncomplete",
            f"The model has no {TOKENIZER}, and only Python code from its repository reads {_TIKTOKEN}, which is "
            f"never run. Point spec.model.uri at a copy with a {TOKENIZER}, as transformers' "
            "convert_tiktoken_to_fast writes it.",
        )


def files_to_take(present: Collection[str], weights: list[str]) -> list[str]:
    check_tiktoken(present)
    if TOKENIZER not in present:
        advice = "Load the tokenizer with transformers and call save_pretrained to write it."
        raise Failure("ModelIncomplete", f"The model has no {TOKENIZER}. {advice}")
    further = [name for name in (SENTENCE_TRANSFORMER, QUANTIZATION, INDEX) if name in present]
    return small_files(present) + further + weights
