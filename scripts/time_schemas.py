"""Times xgrammar on the largest schema of each costly shape that runtimes/guided_schemas.py allows.

With xgrammar installed as for check_schemas.py, from the repository's root:

    python -m scripts.time_schemas TOKENIZER_JSON
"""

import bisect
import json
import random
import string
import sys
import time

from tokenizers import Tokenizer

from llm_operator.frontend.prompting.guided_decoding import LONGEST_SCHEMA
from llm_operator.runtimes.guided_schemas import check_schema

TEXT = {"type": "string"}
BYTE_LEVEL = 2


def words(count, length=8):
    draw = random.Random(0)
    return ["".join(draw.choices(string.ascii_lowercase, k=length)) for _ in range(count)]


def optional(count, part=TEXT, length=8):
    return {"type": "object", "properties": dict.fromkeys(words(count, length), part)}


def required(count, part=TEXT):
    return optional(count, part) | {"required": words(count)}


def uses(count, definition):
    return required(count, {"$ref": "#/$defs/a"}) | {"$defs": {"a": definition}}


def distinct(count, make):
    """xgrammar compiles equal parts once."""
    return required(count) | {"properties": {name: make(name) for name in words(count)}}


def array(name, most):
    return {"type": "array", "items": {"type": "object", "properties": {name: TEXT}}, "maxItems": most}


SHAPES = {
    "optional properties": optional,
    "required properties": required,
    "long names": lambda size: optional(size, length=500),
    "emails": lambda size: required(size, TEXT | {"format": "email"}),
    "IPv6 addresses": lambda size: required(size, TEXT | {"format": "ipv6"}),
    "counted arrays": lambda size: distinct(size, lambda name: array(name, 1000)),
    "short counted arrays": lambda size: distinct(size, lambda name: array(name, 100)),
    "a long constant": lambda size: {"const": " " * 200 * size},
    "uses of one enum": lambda size: uses(size, {"enum": words(1000)}),
    "uses of one anyOf": lambda size: uses(size, {"anyOf": [{"const": each} for each in words(100, 80)]}),
    "uses of one object": lambda size: uses(size, required(1, {"enum": words(1000)})),
    "uses of one long name": lambda size: uses(size, optional(1, length=10_000)),
    "uses of one array": lambda size: uses(size, {"type": "array", "items": {"enum": words(1000)}}),
}


def largest(shape):
    def is_refused(size):
        return len(text := json.dumps(shape(size))) > LONGEST_SCHEMA or bool(check_schema(text))

    size = bisect.bisect(range(1, 501), False, key=is_refused)
    return size, json.dumps(shape(size))


def main(path):
    from scripts.check_schemas import bindings

    xgrammar, tokenizer = bindings(), Tokenizer.from_file(path)
    tokens = [tokenizer.id_to_token(id_) for id_ in range(tokenizer.get_vocab_size())]
    info = xgrammar.TokenizerInfo(tokens, BYTE_LEVEL, len(tokens), [0], False)
    for name, shape in SHAPES.items():
        size, text = largest(shape)
        began = time.process_time()
        xgrammar.GrammarCompiler(info, 1, False, -1).compile_json_schema(text, True, None, None, True, None)
        print(f"{name}: {size} take {time.process_time() - began:.2f} CPU-seconds", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
