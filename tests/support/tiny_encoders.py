"""Tiny BERT-like encoders with seeded random weights, and their sentence-transformers files."""

import json
from typing import NamedTuple

from tokenizers import Tokenizer, models, pre_tokenizers, processors

from tests.support.tiny_models import PROMPT, write_model

HIDDEN, INNER, VOCABULARY, POSITIONS, LAYERS, HEADS = 32, 48, 64, 160, 2, 4
SPECIAL = ["[CLS]", "[PAD]", "[SEP]", "[UNK]"]
_SHARED = {"vocab_size": VOCABULARY, "max_position_embeddings": POSITIONS, "pad_token_id": 1}
_SHAPE = _SHARED | {
    "hidden_size": HIDDEN,
    "intermediate_size": INNER,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": HEADS,
}
BERT = _SHAPE | {"model_type": "bert", "architectures": ["BertModel"]}
ROBERTA = _SHAPE | {"model_type": "roberta", "type_vocab_size": 1, "layer_norm_eps": 1e-5}
MPNET = _SHAPE | {"model_type": "mpnet"}
DISTILBERT = _SHARED | {
    "model_type": "distilbert",
    "dim": HIDDEN,
    "hidden_dim": INNER,
    "n_layers": LAYERS,
    "n_heads": HEADS,
}
ONE_LABEL = {"id2label": {"0": "LABEL_0"}}
IDENTITY = "torch.nn.modules.linear.Identity"


def modules(*names):
    """modules.json, with these after the Transformer."""
    folders = ["", *(f"{number}_{name}" for number, name in enumerate(names, 1))]
    return [
        {"idx": number, "name": str(number), "path": folder, "type": f"sentence_transformers.models.{name}"}
        for number, (name, folder) in enumerate(zip(["Transformer", *names], folders, strict=True))
    ]


def pooled(*further, **pooling):
    return {
        "modules.json": modules("Pooling", *further),
        "1_Pooling/config.json": {"word_embedding_dimension": HIDDEN, **pooling},
    }


class Encoder(NamedTuple):
    config: dict
    files: dict

    @property
    def reranks(self):
        return self.config["architectures"][0].endswith("Classification")


def _named(config, architecture, **more):
    return config | {"architectures": [architecture]} | more


def _reranker(config, family, **more):
    return Encoder(_named(config, f"{family}ForSequenceClassification", **ONE_LABEL, **more), {})


ENCODERS = {
    "bert-cls": Encoder(BERT, pooled("Normalize", pooling_mode_cls_token=True)),
    "bert-flags": Encoder(BERT, pooled(pooling_mode_mean_tokens=True, pooling_mode_max_tokens=True)),
    "bert-masked-lm": Encoder(_named(BERT, "BertForMaskedLM", hidden_act="gelu_new"), {}),
    "roberta": Encoder(
        _named(ROBERTA, "RobertaModel"),
        pooled(pooling_mode=["lasttoken", "weightedmean", "mean_sqrt_len_tokens"]),
    ),
    "camembert": Encoder(
        _named(ROBERTA, "CamembertModel", model_type="camembert"), pooled(pooling_mode="max")
    ),
    "mpnet": Encoder(_named(MPNET, "MPNetModel"), pooled("Normalize", pooling_mode="mean")),
    "distilbert": Encoder(_named(DISTILBERT, "DistilBertModel", activation="relu"), pooled()),
    "bert-reranker": _reranker(BERT, "Bert", sbert_ce_default_activation_function=IDENTITY),
    "xlm-roberta-reranker": _reranker(ROBERTA, "XLMRoberta", model_type="xlm-roberta"),
    "mpnet-reranker": _reranker(MPNET, "MPNet", sentence_transformers={"activation_fn": IDENTITY}),
    "distilbert-reranker": _reranker(DISTILBERT, "DistilBert"),
}
# The longest goes past the distance of 128 at which MPNet's position bias stops changing.
TEXTS = [" ".join(f"w{max(token, 4)}" for token in (PROMPT * 4)[:length]) for length in (1, 17, 140)]
QUERY = "w9 w30 w61"


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    return folder


def write_encoder(folder, encoder, **changed_shapes):
    """A shape of None leaves a tensor out."""
    shapes = {
        name: shape for name, shape in (dict(_shapes(encoder.config)) | changed_shapes).items() if shape
    }
    write_model(folder, encoder.config, shapes)
    words = [*SPECIAL, *(f"w{token}" for token in range(len(SPECIAL), VOCABULARY))]
    tokenizer = Tokenizer(models.WordLevel({word: token for token, word in enumerate(words)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 0))
    tokenizer.save(str(folder / "tokenizer.json"))
    types = ["token_type_ids"] if encoder.config["model_type"] == "bert" else []
    settings = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "pad_token": "[PAD]",
        "model_input_names": ["input_ids", *types, "attention_mask"],
    }
    return write_files(folder, {"tokenizer_config.json": settings} | encoder.files)


def _layer(kind):
    square, norm, up, down = (HIDDEN, HIDDEN), (HIDDEN,), (INNER, HIDDEN), (HIDDEN, INNER)
    if kind == "distilbert":
        attention = {f"attention.{part}_lin": square for part in ("q", "k", "v", "out")}
        return attention | {
            "sa_layer_norm": norm,
            "ffn.lin1": up,
            "ffn.lin2": down,
            "output_layer_norm": norm,
        }
    if kind == "mpnet":
        attention = {f"attention.attn.{part}": square for part in "qkvo"} | {"attention.LayerNorm": norm}
    else:
        attention = {f"attention.self.{part}": square for part in ("query", "key", "value")}
        attention |= {"attention.output.dense": square, "attention.output.LayerNorm": norm}
    return attention | {"intermediate.dense": up, "output.dense": down, "output.LayerNorm": norm}


def _shapes(config):
    kind, (architecture,) = config["model_type"], config["architectures"]
    root = "" if architecture.endswith("Model") else f"{kind.removeprefix('xlm-')}."
    yield f"{root}embeddings.word_embeddings.weight", (VOCABULARY, HIDDEN)
    yield f"{root}embeddings.position_embeddings.weight", (config["max_position_embeddings"], HIDDEN)
    if kind == "mpnet":
        yield f"{root}encoder.relative_attention_bias.weight", (32, HEADS)
    elif kind != "distilbert":
        yield f"{root}embeddings.token_type_embeddings.weight", (config.get("type_vocab_size", 2), HIDDEN)
    parts = {f"{root}embeddings.LayerNorm": (HIDDEN,)}
    stack = "transformer" if kind == "distilbert" else "encoder"
    for number in range(LAYERS):
        parts |= {f"{root}{stack}.layer.{number}.{name}": shape for name, shape in _layer(kind).items()}
    if architecture.endswith("Classification"):
        dense, output = {
            "bert": ("bert.pooler.dense", "classifier"),
            "distilbert": ("pre_classifier", "classifier"),
        }.get(kind, ("classifier.dense", "classifier.out_proj"))
        parts |= {dense: (HIDDEN, HIDDEN), output: (1, HIDDEN)}
    elif architecture == "BertForMaskedLM":
        parts["cls.predictions.transform.dense"] = (HIDDEN, HIDDEN)
    for name, shape in parts.items():
        # As in Google's own checkpoints.
        old = architecture == "BertForMaskedLM" and name.endswith("LayerNorm")
        yield f"{name}.{'gamma' if old else 'weight'}", shape
        yield f"{name}.{'beta' if old else 'bias'}", shape[:1]
