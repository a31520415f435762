"""What xgrammar does with these was seen in its releases 0.1.25 and 0.1.32."""

import enum
import json
from datetime import datetime

import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llm_operator.frontend.prompting.tokenizer import load_vocabulary
from llm_operator.runtimes import runtime_for
from llm_operator.runtimes.guided_schemas import KEYWORDS, check_schema
from llm_operator.runtimes.tensorrt.image.describe_tokenizer import describe
from scripts.time_schemas import SHAPES


def holding(**properties):
    return {"type": "object", "properties": properties}


def chain(length):
    links = {f"d{n}": holding(next={"$ref": f"#/$defs/d{n + 1}"}) for n in range(length)}
    return {"$ref": "#/$defs/d0", "$defs": links | {f"d{length}": {}}}


@pytest.mark.parametrize(
    "schema",
    [
        {},
        {"type": "object"},
        holding(pattern={"type": ["string", "null"], "format": "date", "description": "A property's name"}),
        holding(children={"type": "array", "items": {"$ref": "#"}, "maxItems": 1000}),
        {"anyOf": [{"const": 'a "b"'}, {"type": "integer", "enum": [1, 2]}]},
        {"type": "integer", "exclusiveMinimum": 0, "maximum": 1},
        chain(20),
    ],
)
def test_ordinary_schemas_pass(schema):
    assert check_schema(json.dumps(schema)) is None


REFUSED_BY_XGRAMMAR = [
    (holding(**{'a"b': {}}), "#/properties has a name with a quote"),
    (holding(a=False), "#/properties/a must be an object"),
    ({"type": "string", "pattern": "(?=a)b"}, "#/pattern"),
    ({"enum": []}, "#/enum"),
    ({"anyOf": []}, "#/anyOf"),
    ({"$ref": "#/$defs/x"}, "names nothing"),
    ({"type": "text"}, "#/type"),
    ({"type": "array", "minItems": 1}, "Give it `items`"),
    ({"type": "integer", "minimum": 2, "maximum": 1}, "allows no number"),
]
NOT_HELD_OR_SLOW = [
    ({"type": "number", "maximum": 1}, "#/maximum"),
    ({"type": ["integer", "number"], "maximum": 1}, "#/maximum"),
    ({"type": "integer", "minimum": -5}, "#/minimum must be a whole number from 0"),
    ({"type": "integer", "maximum": 126}, "#/maximum must be a whole number from 0 to 100"),
    ({"type": "integer", "minimum": 3}, "Give it a maximum"),
    ({"type": "string", "maxLength": 128}, "#/maxLength"),
    ({"oneOf": [{}, {}]}, "Use anyOf"),
    ({"type": "object", "required": ["a"]}, "#/required"),
    ({"type": "string", "enum": [1]}, "fit its type"),
    ({"anyOf": [{}], "type": "string"}, "#/type is not supported there"),
    ({"$ref": "other.json"}, "must be like"),
    ({"anyOf": [{"$ref": "#"}]}, "leads back to itself"),
    ({"const": "\0"}, "NUL"),
    ({"default": 1e400}, "huge number"),
    (chain(40), "64 deep"),
    (holding(**{f"p{n}": {} for n in range(500)}), "500 parts"),
]


@pytest.mark.parametrize(("schema", "words"), REFUSED_BY_XGRAMMAR + NOT_HELD_OR_SLOW)
def test_a_refusal_names_the_place(schema, words):
    assert words in runtime_for("tensorrt").codec().check_schema(json.dumps(schema))


@pytest.mark.parametrize(
    ("shape", "size", "words"),
    [
        ("optional properties", 490, "optional properties"),
        ("long names", 100, "names"),
        ("emails", 50, "formats"),
        ("counted arrays", 50, "maxItems"),
        ("uses of one enum", 200, "enum"),
        ("uses of one anyOf", 200, "enum"),
    ],
)
def test_a_schema_that_would_hold_up_the_batch_is_refused(shape, size, words):
    assert words in check_schema(json.dumps(SHAPES[shape](size)))


def test_a_large_pydantic_model_passes():
    country = enum.Enum("Country", {f"c{n}": f"Country {n}" for n in range(250)})
    address = pydantic.create_model("Address", country=country, street=(str | None, None))
    fields = {f"optional_field_{n}": (str | None, None) for n in range(100)}
    fields |= {f"home_{n}": (country, ...) for n in range(5)}
    fields |= {f"list_{n}": (pydantic.conlist(address, max_length=20), ...) for n in range(10)}
    fields |= {f"time_{n}": (datetime, ...) for n in range(20)}
    assert check_schema(json.dumps(pydantic.create_model("Form", **fields).model_json_schema())) is None


WORDS = st.sampled_from(
    sorted({"type", "$ref", "#", "anyOf", "enum", "const", *KEYWORDS}.union(*KEYWORDS.values()))
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.sampled_from([*KEYWORDS]), st.dictionaries(WORDS, VALUES, max_size=2))
def test_any_json_gets_a_verdict_and_no_exception(kind, schema):
    cause = check_schema(json.dumps({"type": kind} | schema))
    assert cause is None or cause.endswith((".", "-"))


@pytest.mark.parametrize("vocab_size", [49000, 50000])
def test_xgrammar_gets_the_model_s_tokens_and_the_frontend_s_ends(tmp_path, smollm, vocab_size):
    (tmp_path / "tokenizer.json").symlink_to(smollm / "tokenizer.json")
    for name, content in {
        "generation_config": {"eos_token_id": [5, 6, 49500]},
        "config": {"eos_token_id": 7},
        "tokenizer_config": {"eos_token": {"content": "<|im_end|>"}},
        "special_tokens_map": {"eos_token": "<|endoftext|>"},
    }.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    info, vocabulary = describe(tmp_path, vocab_size), load_vocabulary(tmp_path)
    assert info["stop_token_ids"] == sorted(vocabulary.end_ids) == [2, 5, 6, 7]
    tokens = info["encoded_vocab"]
    assert (len(tokens), tokens[1], tokens[1000]) == (vocab_size, "", vocabulary.tokenizer.id_to_token(1000))
