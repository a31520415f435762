"""Converts a model's folder to a CTranslate2 model, without torch."""

import argparse
import json
import sys
from pathlib import Path

from . import decoders, translators
from .encoder import bert, head
from .lora import MergedWeights
from .weights import Refusal, Weights


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model-dir", type=Path, required=True)
    parser.add_argument("--adapter-dir", type=Path)
    parser.add_argument("--output-dir", type=Path, required=True)
    parser.add_argument("--weights", choices=["float32", "int8"], required=True)
    parser.add_argument("--max-seq-len", type=int, required=True)
    parser.add_argument("--task", choices=["Generate", "Embed", "Rerank"], default="Generate")
    arguments = parser.parse_args()
    model, adapter = arguments.model_dir, arguments.adapter_dir
    config = json.loads((model / "config.json").read_bytes())
    weights = MergedWeights(model, adapter) if adapter else Weights(model)
    try:
        classifier = bert.read_classifier(config, weights) if arguments.task == "Rerank" else None
        if arguments.task != "Generate":
            spec = bert.convert(config, weights)
        elif convert := translators.BY_MODEL_TYPE.get(config.get("model_type")):
            spec = convert(config, weights)
        else:
            spec = decoders.convert(config, weights, arguments.max_seq_len)
    except Refusal as refusal:
        sys.exit(f"cannot convert: {refusal}")
    spec.validate()
    spec.optimize(quantization=arguments.weights)
    arguments.output_dir.mkdir(parents=True, exist_ok=True)
    spec.save(str(arguments.output_dir))
    if classifier:
        head.save_classifier(classifier, arguments.output_dir)
    size = (arguments.output_dir / "model.bin").stat().st_size
    print(f"Wrote {size >> 20} MiB of {arguments.weights} weights")


if __name__ == "__main__":
    main()
