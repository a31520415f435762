"""Parsers that take the flags of the real programs, as flags.json lists them.

trtllm-build's are those of TensorRT-LLM 1.2.1, and tritonserver's those of Triton 2.71.0. The scripts' were
read at other 1.x revisions of NVIDIA/TensorRT-LLM.
"""

import argparse
import json
import re
from pathlib import Path

TABLES = Path(__file__).with_name("flags.json")
FORMATS = {"<string>": r"[^,=]+", "<integer>": r"\d+", "<device_id>": r"\d+", "<fraction>": r"[\d.]+"}


def _boolean(text):
    if text.lower() not in ("true", "on", "1", "false", "off", "0"):
        raise ValueError(text)
    return text.lower() in ("true", "on", "1")


def _formatted(form):
    def check(text):
        if not re.fullmatch(re.sub(r"<\w+>", lambda part: FORMATS[part[0]], form), text):
            raise ValueError(text)
        return text

    return check


def parser_for(program):
    parser = argparse.ArgumentParser(program, usage="%(prog)s [flags]", allow_abbrev=False, add_help=False)
    for name, flag in json.loads(TABLES.read_text())[program].items():
        names = [name, *flag.get("aliases", [])]
        if flag["type"] == "switch":
            parser.add_argument(*names, action="store_true")
            continue
        kind = {"str": str, "int": int, "float": float, "bool": _boolean}[flag["type"]]
        parser.add_argument(
            *names,
            type=_formatted(flag["format"]) if "format" in flag else kind,
            action="append" if flag.get("repeatable") else "store",
            **{key: flag[key] for key in ("choices", "default", "required", "nargs", "const") if key in flag},
        )
    return parser
