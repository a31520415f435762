"""Runs in transformers' environment. Reads a JSON list, and writes one function's answer for each item."""

import copy
import dataclasses
import json
import sys

import torch
import transformers
from transformers.models.auto.configuration_auto import CONFIG_MAPPING


def _model_class(architecture):
    return getattr(transformers, architecture.replace("PhiMoE", "Phimoe").replace("KimiK25", "Kimi_K25"))


def defaults(model_type):
    fields = dataclasses.fields(CONFIG_MAPPING[model_type])
    return {each.name: each.default for each in fields if isinstance(each.default, int | str | tuple)}


def default_config(architecture):
    return json.loads(_model_class(architecture).config_class().to_json_string(use_diff=False)) | {
        "architectures": [architecture]
    }


def count(config):
    """None for a model that transformers cannot build."""
    config = {key: value for key, value in copy.deepcopy(config).items() if key != "quantization_config"}
    try:
        model_class = _model_class(config["architectures"][0])
        with torch.device("meta"):
            model = model_class(model_class.config_class.from_dict(config))
    except Exception as error:
        print(config["architectures"], repr(error)[:200], file=sys.stderr)
        return None
    return sum(parameter.numel() for parameter in model.parameters())


if __name__ == "__main__":
    answer = {each.__name__: each for each in (defaults, default_config, count)}[sys.argv[1]]
    print(json.dumps([answer(subject) for subject in json.load(sys.stdin)]))
