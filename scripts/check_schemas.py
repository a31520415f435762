"""Tries random schemas that runtimes/guided_schemas.py allows against xgrammar itself.

Each must compile, and random walks through its grammar must give JSON that fits it. With jsonschema and
xgrammar (`--no-deps` will do) installed beside the project, from the repository's root:

    python -m scripts.check_schemas [COUNT]
"""

import importlib.util
import json
import random
import sys

import jsonschema

from llm_operator.runtimes.guided_schemas import FORMATS, KEYWORDS, check_schema

NAMES = ["a", "b", "title", "", "a b", "é", "😀", "a/b", "#", "[", "root", "$ref", "1", 'a"b', "a\\", "a\n"]
NUMBERS = [0, 1, 2, 5, 9, 10, 19, 99, 100, 101, 255, 1000, -1, -10, 0.5, 1e30]
TARGETS = ["#", "#/$defs/a", "#/$defs/a1", "#/$defs/a2", "#/$defs/1", "#/$defs/a/items", "#/$defs/none"]
TOKENS = [bytes([byte]) for byte in range(32, 127)] + ["é".encode(), "😀".encode(), b"<end>"]
WALKS, LONGEST_WALK = 4, 150


def bindings():
    """The package itself imports torch."""
    sys.path.append(importlib.util.find_spec("xgrammar").submodule_search_locations[0])
    return importlib.import_module("xgrammar_bindings")


def random_schema(draw, depth=0):
    def inner():
        return random_schema(draw, depth + 1)

    def some(make):
        return [make() for _ in range(draw.randrange(4))]

    def literal():
        return draw.choice([*NAMES, *NUMBERS, True, None])

    names = some(lambda: draw.choice(NAMES))
    values = {
        "properties": lambda: {name: inner() for name in names},
        "required": lambda: names[: draw.randrange(4)],
        "additionalProperties": lambda: draw.choice([True, False, inner()]),
        "items": inner,
        "format": lambda: draw.choice(FORMATS),
    }

    def typed():
        types = draw.sample([*KEYWORDS][2 if depth > 2 else 0 :], draw.choice([1, 1, 2]))
        keys = [key for name in types for key in sorted(KEYWORDS[name]) if draw.random() < 0.6]
        given = {key: values.get(key, lambda: draw.choice(NUMBERS))() for key in keys}
        return {"type": types if types[1:] else types[0], **given}

    others = [
        lambda: {"anyOf": some(inner)},
        lambda: {"enum": some(literal)},
        lambda: {"const": literal()},
        lambda: {"$ref": draw.choice(TARGETS)},
        lambda: draw.choice([{}, True, False]),
    ]
    return typed() if draw.random() < 0.6 else draw.choice(others)()


def walk(matcher, draw):
    """A whole text of the grammar, or None if it grew too long."""
    text, order = b"", list(range(len(TOKENS)))
    for _ in range(LONGEST_WALK):
        draw.shuffle(order)
        closing = [TOKENS.index(token) for token in (b"<end>", b'"', b"}", b"]") if draw.random() < 0.3]
        token = next((token for token in closing + order if matcher.accept_token(token, False)), None)
        if token is None or matcher.is_terminated():
            return text.decode()
        text += TOKENS[token]
    return None


def main(count):
    xgrammar, draw, faults = bindings(), random.Random(0), 0
    tokenizer = xgrammar.TokenizerInfo(TOKENS, 0, len(TOKENS), [len(TOKENS) - 1], False)
    compiler = xgrammar.GrammarCompiler(tokenizer, 1, False, -1)
    for _ in range(count):
        schema, text = False, None
        while check_schema(json.dumps(schema)):
            if isinstance(schema := random_schema(draw), dict) and "#/" in json.dumps(schema):
                schema["$defs"] = {name: random_schema(draw, 1) for name in ("a", "a1", "a2", "1")}
        source = json.dumps(schema, ensure_ascii=False)
        try:
            grammar = compiler.compile_json_schema(source, True, None, None, True, None)
            for _ in range(WALKS):
                if (text := walk(xgrammar.GrammarMatcher(grammar, None, False, -1), draw)) is not None:
                    jsonschema.Draft202012Validator(schema).validate(json.loads(text))
        except (RuntimeError, ValueError, jsonschema.ValidationError) as error:
            faults += 1
            print(source, repr(text), str(error).splitlines()[0], sep="\n  ", flush=True)
    sys.exit(f"{faults} of {count} schemas failed" if faults else print(f"All {count} schemas hold"))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 3000)
