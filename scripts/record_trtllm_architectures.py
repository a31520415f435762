"""Writes the architectures that the pytorch backend admits, from TensorRT-LLM's model registry.

    python -m scripts.record_trtllm_architectures TENSORRT_LLM TRANSFORMERS --release 1.3.0

Each folder holds the package's source: `tensorrt_llm`, and the `transformers` that its image has.
Nothing is imported, so no GPU is needed.
"""

import argparse
import ast
import json
from collections.abc import Iterator
from pathlib import Path

TARGET = Path(__file__).parents[1] / "operator/llm_operator/runtimes/pytorch/architectures.json"


def _nodes(path: Path) -> Iterator[ast.AST]:
    return ast.walk(ast.parse(path.read_text(encoding="utf-8")))


def _assigned(path: Path, name: str) -> Iterator[ast.expr]:
    for node in _nodes(path):
        if isinstance(node, ast.Assign) and [ast.unparse(each) for each in node.targets] == [name]:
            yield node.value


def _strings(tree: ast.AST) -> set[str]:
    return {n.value for n in ast.walk(tree) if isinstance(n, ast.Constant) and isinstance(n.value, str)}


def registered(source: Path) -> set[str]:
    """The names in `register_auto_model` calls, and in the index by which their modules are imported."""
    names: set[str] = set()
    for path in (source / "tensorrt_llm/_torch/models").rglob("*.py"):
        for node in _nodes(path):
            if isinstance(node, ast.Call) and ast.unparse(node.func) == "register_auto_model":
                names |= _strings(node)
        for index in _assigned(path, "MODEL_ARCH_TO_MODULE"):
            names |= set(ast.literal_eval(index))
    return names


def built_in(source: Path, mapping: str) -> set[str]:
    """The classes in one of transformers' tables. A model of any other class needs its repository's code."""
    path = source / "transformers/models/auto/modeling_auto.py"
    return {
        name for table in _assigned(path, f"MODEL_FOR_{mapping}_MAPPING_NAMES") for name in _strings(table)
    }


def admitted(tensorrt_llm: Path, transformers: Path) -> dict[str, list[str]]:
    names = registered(tensorrt_llm)
    images = names & built_in(transformers, "IMAGE_TEXT_TO_TEXT")
    text = (names & built_in(transformers, "CAUSAL_LM")) - images
    if not text:
        raise SystemExit(f"No architecture is in both {tensorrt_llm} and {transformers}. Check both folders.")
    return {"text": sorted(text), "images": sorted(images)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tensorrt_llm", type=Path)
    parser.add_argument("transformers", type=Path)
    parser.add_argument("--release", required=True, help="what the two folders hold, for the record")
    arguments = parser.parse_args()
    found = {"release": arguments.release, **admitted(arguments.tensorrt_llm, arguments.transformers)}
    TARGET.write_text(json.dumps(found, indent=2) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
