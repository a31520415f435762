"""Tokens that tokenizer.json lacks and the settings list, in the frontend and in transformers."""

import pytest

from llm_operator.frontend.prompting.tokenizer import load_vocabulary
from llm_operator.runtimes.tensorrt.image.describe_tokenizer import describe
from tests.models.downgrading.releases import call
from tests.support.tokenizer_files import write_tokenizer

# The first id that tokenizer.json leaves free.
FREE = 267
TEXT = "<|turn|>the cat<|end|> sat<|image|>"
BASE = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "<s>", "eos_token": "</s>"}
BY_ID = {
    FREE + 1: {"content": "<|image|>", "special": True, "normalized": False},
    FREE: {"content": "cat", "special": False, "normalized": False, "lstrip": True},
}
CASES = {
    "by id": {"tokenizer_config": BASE | {"added_tokens_decoder": BY_ID}},
    "named": {"tokenizer_config": BASE | {"eos_token": "<|image|>", "pad_token": "sat"}},
    "additional": {"tokenizer_config": BASE | {"additional_special_tokens": ["<|image|>", "<|end|>"]}},
    "extra": {"tokenizer_config": BASE | {"extra_special_tokens": {"image_token": "<|image|>"}}},
    "in the map": {"tokenizer_config": BASE, "special_tokens_map": {"pad_token": "<|image|>"}},
    "in added_tokens.json": {"tokenizer_config": BASE, "added_tokens": {"sat": FREE + 1, "the": FREE}},
}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {
        name: write_tokenizer(tmp_path_factory.mktemp("tokens"), **files) for name, files in CASES.items()
    }


@pytest.mark.parametrize("release", [4, 5])
def test_the_frontend_encodes_them_as_transformers_does(folders, release):
    for name, expected in call(release, "read_tokenizer", folders).items():
        vocabulary = load_vocabulary(folders[name])
        ids = {text: vocabulary.encode(text, add_special_tokens=True) for text in expected["ids"]}
        assert ids == expected["ids"], name
        assert max(ids[TEXT]) >= FREE


def test_the_frontend_shows_and_hides_them_as_transformers_5_does(folders):
    """Release 4's older `tokenizers` loses the space before a normalized token."""
    for name, expected in call(5, "read_tokenizer", folders).items():
        vocabulary = load_vocabulary(folders[name])
        shown = [
            [id_ for id_ in ids if id_ not in vocabulary.special_ids] for ids in expected["ids"].values()
        ]
        assert vocabulary.tokenizer.decode_batch(shown, skip_special_tokens=False) == expected["decoded"], (
            name
        )


@pytest.mark.parametrize("name", CASES)
def test_xgrammar_gets_the_frontends_tokens_and_ends(folders, name):
    vocabulary = load_vocabulary(folders[name])
    described = describe(folders[name], vocabulary.size)
    assert described["stop_token_ids"] == sorted(vocabulary.end_ids)
    assert described["encoded_vocab"] == [
        "" if id_ in vocabulary.special_ids else vocabulary.tokenizer.id_to_token(id_)
        for id_ in range(vocabulary.size)
    ]


def test_a_token_without_an_embedding_stays_plain_text(tmp_path):
    vocabulary = load_vocabulary(write_tokenizer(tmp_path, config={"vocab_size": FREE + 1}, **CASES["by id"]))
    assert max(vocabulary.encode(TEXT, add_special_tokens=True)) == FREE
