"""An encoder's task, pooling and longest input, read as sentence-transformers reads them.

A setting that would change the output, and that is not implemented, is refused.
"""

from collections.abc import Mapping
from typing import Any, get_args

from llm_operator.api.facts import EncoderFacts, PoolingMode, ScoreActivation, Task
from llm_operator.models.config_section import Settings
from llm_operator.models.files import (
    CONFIG,
    MODULE_FOLDERS,
    MODULES,
    SENTENCE_MODEL,
    SENTENCE_TRANSFORMER,
    TOKENIZER_CONFIG,
)
from llm_operator.portable.report import Failure

POOLING, NORMALIZE = (f"{MODULE_FOLDERS[module]}/{CONFIG}" for module in ("Pooling", "Normalize"))
# The first releases named sentence_bert_config.json after the model's family.
_OLD_NAMES = [
    f"sentence_{name}_config.json" for name in ("roberta", "distilbert", "camembert", "xlm-roberta")
]
NAMES = (MODULES, POOLING, NORMALIZE, SENTENCE_MODEL, SENTENCE_TRANSFORMER, TOKENIZER_CONFIG, *_OLD_NAMES)

_PIPELINE = ["Transformer", "Pooling", "Normalize"]
# Older releases save a flag for each mode. The results are concatenated in this order.
_POOLING_FLAGS: dict[str, PoolingMode] = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_SAVE_AGAIN = "Load the model with sentence-transformers and save it again."


def read(architecture: str, config: Settings, files: Mapping[str, Any], positions: int) -> EncoderFacts:
    modules = _modules(files)
    labels = len(config.section("id2label")) or config.number("num_labels", default=2)
    reranks = "Pooling" not in modules and architecture.endswith("ForSequenceClassification") and labels == 1
    if modules and not reranks and "Pooling" not in modules:
        raise _unsupported(f"{MODULES} has no Pooling module, and the model has no classifier with one label")
    _check_model(_settings(files, SENTENCE_MODEL))
    _check_transformer(files, reranks=reranks)
    longest = _longest_input(files, positions)
    if reranks:
        return EncoderFacts(task="Rerank", max_input_tokens=longest, activation=_activation(config, files))
    # A model with some other head was not trained for embeddings, so only spec.task makes it compute them.
    task: Task | None = "Embed" if modules or architecture.endswith("Model") else None
    return EncoderFacts(
        task=task,
        max_input_tokens=longest,
        pooling=_pooling(files) if modules else ["mean"],
        normalize="Normalize" in modules and _normalizes(_settings(files, NORMALIZE)),
    )


def _unsupported(cause: str, advice: str = "Pick another model.") -> Failure:
    return Failure("UnsupportedArchitecture", f"{cause}. {advice}")


def _settings(files: Mapping[str, Any], name: str) -> Settings:
    if not isinstance(values := files.get(name, {}), dict):
        raise Failure("ModelUnreadable", f"{name} must hold a JSON object.")
    return Settings(values, file=name)


def _modules(files: Mapping[str, Any]) -> list[str]:
    """Their class names, which are the start of `_PIPELINE`."""
    listed = files.get(MODULES, [])
    if not isinstance(listed, list) or not all(isinstance(module, dict) for module in listed):
        raise Failure("ModelUnreadable", f"{MODULES} must hold a list of objects.")
    for number, module in enumerate(listed):
        path = str(module.get("type"))
        name = path.rpartition(".")[2]
        if not path.startswith("sentence_transformers.") or [name] != _PIPELINE[number : number + 1]:
            raise _unsupported(
                f"Module {number} in {MODULES} is {path:.100}, but the only supported modules are"
                " sentence-transformers' own Transformer, Pooling and Normalize, in that order"
            )
        if (folder := module.get("path", "")) != (expected := MODULE_FOLDERS.get(name, "")):
            cause = f"{MODULES} puts the {name} module in the folder {folder!r:.80}, and not in {expected!r}"
            raise _unsupported(cause, _SAVE_AGAIN)
    return _PIPELINE[: len(listed)]


def _check_model(model: Settings) -> None:
    if (kind := model.get("model_type")) not in (None, "SentenceTransformer", "CrossEncoder"):
        raise _unsupported(f"{SENTENCE_MODEL} describes a {kind!s:.80}, which is not supported")
    if model.section("prompts").get(str(model.get("default_prompt_name"))):
        raise _unsupported(
            f"{SENTENCE_MODEL} sets default_prompt_name, but the server adds no prompt to an input",
            "Remove it from a copy of the model, and have clients start each input with the prompt.",
        )
    if model.get("truncate_dim"):
        raise _unsupported(
            f"{SENTENCE_MODEL} sets truncate_dim, which is not supported",
            "Remove it from a copy of the model.",
        )


def _check_transformer(files: Mapping[str, Any], *, reranks: bool) -> None:
    if SENTENCE_TRANSFORMER not in files and (old := [name for name in _OLD_NAMES if name in files]):
        raise _unsupported(f"The model has {old[0]} in place of {SENTENCE_TRANSFORMER}", _SAVE_AGAIN)
    task, output, name = (
        ("sequence-classification", "logits", "scores")
        if reranks
        else ("feature-extraction", "last_hidden_state", "token_embeddings")
    )
    usual = {
        "transformer_task": task,
        "modality_config": {"text": {"method": "forward", "method_output_name": output}},
        "module_output_name": name,
    }
    for key, value in _settings(files, SENTENCE_TRANSFORMER).given.items():
        # The frontend applies do_lower_case, and unpad_inputs changes only the speed.
        if (
            key not in ("max_seq_length", "do_lower_case", "unpad_inputs")
            and value
            and value != usual.get(key)
        ):
            raise _unsupported(
                f"{SENTENCE_TRANSFORMER} sets {key:.80} to {value!r:.120}, which is not supported"
            )


def _longest_input(files: Mapping[str, Any], positions: int) -> int:
    if stated := _settings(files, SENTENCE_TRANSFORMER).number("max_seq_length", default=0):
        return min(stated, positions)
    # A tokenizer without a limit has 1e30 here.
    tokenizer = _settings(files, TOKENIZER_CONFIG)
    limit = tokenizer.get("model_max_length", default=positions)
    if type(limit) not in (int, float) or not limit >= 1:
        raise tokenizer.malformed("model_max_length", "a positive number")
    return int(min(limit, positions))


def _pooling(files: Mapping[str, Any]) -> list[PoolingMode]:
    if POOLING not in files:
        raise Failure("ModelIncomplete", f"The model has no {POOLING}, which {MODULES} names. Copy that too.")
    pooling, known = _settings(files, POOLING), get_args(PoolingMode)
    flags = [key for key, value in pooling.given.items() if key.startswith("pooling_mode_") and value]
    flagged = [mode for flag, mode in _POOLING_FLAGS.items() if flag in flags]
    flagged_unknown = [flag for flag in flags if flag not in _POOLING_FLAGS]
    stated = pooling.get("pooling_mode", default=[*flagged, *flagged_unknown] or "mean")
    modes = stated if isinstance(stated, list) else [stated]
    if not 1 <= len(modes) <= len(known) or any(mode not in known for mode in modes):
        raise _unsupported(
            f"{POOLING} asks for the pooling {stated!r:.120}, but the modes are {', '.join(known)}"
        )
    return modes


def _normalizes(normalize: Settings) -> bool:
    for key in ("module_input_name", "module_output_name"):
        if (value := normalize.get(key)) not in (None, "sentence_embedding"):
            raise _unsupported(
                f"{NORMALIZE} sets {key} to {value!r:.80}, but only the pooled vector is normalized"
            )
    return True


def _activation(config: Settings, files: Mapping[str, Any]) -> ScoreActivation:
    """Each of the three places is that of some releases, the latest first."""
    path = str(
        _settings(files, SENTENCE_MODEL).get("activation_fn")
        or config.section("sentence_transformers").get("activation_fn")
        or config.get("sbert_ce_default_activation_function", default="torch.nn.Sigmoid")
    )
    known: tuple[ScoreActivation, ...] = get_args(ScoreActivation)
    for name in known:
        if path.startswith("torch.") and path.endswith(f".{name}"):
            return name
    raise _unsupported(
        f"The reranker's activation is {path:.100}, but only Identity and Sigmoid are supported"
    )
