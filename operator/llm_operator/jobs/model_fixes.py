"""What the fetch Job rewrites or adds in a model's files. The inspect Job records digests of the same."""

import functools
import hashlib
import json
from typing import Any

from llm_operator.api.facts import Amendments
from llm_operator.models import files
from llm_operator.models.downgrading import config as model_config
from llm_operator.models.downgrading import tokenizer as tokenizer_config
from llm_operator.models.encoders import config as encoder_config
from llm_operator.models.encoders import sentence_files
from llm_operator.models.parameters.safetensors_header import Tensor, read_header
from llm_operator.portable.digests import digest
from llm_operator.portable.report import Failure
from llm_operator.transfer.repositories import Repository


def amendments_of(repository: Repository) -> Amendments | None:
    """None if the stored copy equals the source, apart from the settings that name code."""
    rewritten = _rewritten(repository)
    templates = {name: _template_digest(repository, name) for name in files.named_templates(repository.names)}
    parts = {
        "rope": rewritten.get(files.CONFIG),
        "tokenizer": rewritten.get(files.TOKENIZER_CONFIG),
        "quantization": _read_json(repository, files.QUANTIZATION),
        "chat_templates": templates or None,
        "pooling": read_sentence_files(repository) or None,
    }
    digests = {field: digest(part, 16) for field, part in parts.items() if part is not None}
    return Amendments(**digests) if digests else None


def read_sentence_files(repository: Repository) -> dict[str, Any]:
    """The parsed files that decide an embedding or a score, by name. Empty for a model that generates text."""
    config = _read_json(repository, files.CONFIG) or {}
    if not (
        encoder_config.is_encoder(config) or encoder_config.is_embedding_decoder(config, repository.names)
    ):
        return {}
    return {
        name: files.parse_any_json(name, repository.read(name, 0, files.MAX_JSON_BYTES + 1))
        for name in sentence_files.NAMES
        if name in repository.names
    }


def rewritten_files(repository: Repository) -> dict[str, bytes]:
    return {
        name: json.dumps(settings, indent=2).encode() for name, settings in _rewritten(repository).items()
    }


def _rewritten(repository: Repository) -> dict[str, dict[str, Any]]:
    def read_tokenizer() -> bytes | None:
        exists = files.TOKENIZER in repository.names
        return repository.read(files.TOKENIZER, 0, repository.size(files.TOKENIZER)) if exists else None

    def has_output_layer() -> bool:
        # `plan` may have only the settings, and published models have the layer.
        has_weights = any(name.endswith(".safetensors") for name in repository.names)
        return not has_weights or _tensor(repository, "lm_head.weight") is not None

    config, settings = (
        files.without_code(_read_json(repository, name) or {})
        for name in (files.CONFIG, files.TOKENIZER_CONFIG)
    )
    model_config.check_experts(config, functools.partial(_tensor, repository))
    new_config = model_config.downgraded(config, has_output_layer)
    new_settings = tokenizer_config.downgraded(settings, read_tokenizer, has_images="vision_config" in config)
    both = [(files.CONFIG, config, new_config), (files.TOKENIZER_CONFIG, settings, new_settings)]
    return {name: new for name, old, new in both if new != old}


def _tensor(repository: Repository, ending: str) -> Tensor | None:
    """The first tensor whose name has this ending. It reads one header at most."""
    name = files.SINGLE_WEIGHTS
    if index := _read_json(repository, files.INDEX):
        shards = index["weight_map"] if isinstance(index.get("weight_map"), dict) else {}
        name = next((str(shard) for key, shard in shards.items() if key.endswith(ending)), "")
    if name not in repository.names:
        return None
    header = read_header(name, repository.size(name), functools.partial(repository.read, name))
    return next((tensor for key, tensor in header.items() if key.endswith(ending)), None)


def _template_digest(repository: Repository, name: str) -> str:
    data = repository.read(name, 0, files.MAX_JSON_BYTES + 1)
    if len(data) > files.MAX_JSON_BYTES:
        limit = f"{files.MAX_JSON_BYTES >> 20} MiB"
        raise Failure("ModelUnreadable", f"{name} is over {limit}, so it is no chat template. Remove it.")
    return hashlib.sha256(data).hexdigest()


def _read_json(repository: Repository, name: str) -> dict[str, Any] | None:
    if name not in repository.names:
        return None
    return files.parse_json(name, repository.read(name, 0, files.size_limit(name) + 1))
