"""Tiny models that transformers 5 saves, in the folder that a build gets, as transformers 4.57.3 reads them."""

import json
from types import SimpleNamespace

import pytest

from llm_operator.frontend.prompting.tokenizer import load_vocabulary
from tests.models.downgrading.releases import amendments, call, fetched, save

SHAPE = {"hidden_size": 32, "num_hidden_layers": 6, "num_attention_heads": 4, "num_key_value_heads": 2}
SHAPE |= {"vocab_size": 512, "max_position_embeddings": 4096}
TRAINED = {"original_max_position_embeddings": 1024}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0} | TRAINED
YARN = {"rope_type": "yarn", "factor": 4.0} | TRAINED
LINEAR = {"rope_type": "linear", "factor": 8.0}
BY_LAYER = {
    "full_attention": LINEAR | {"rope_theta": 2e6},
    "sliding_attention": {"rope_type": "default", "rope_theta": 2e4},
}
TURNS = {"extra_special_tokens": ["<|turn|>", "<|end|>"]}
IMAGE = {"extra_special_tokens": {"image_token": "<|image|>"}}
TEMPLATES = {"chat_template": {"default": "{{ messages[0].content }}", "tool_use": "{{ tools }}"}}

# A model type, its settings, a tokenizer class and its options.
MODELS = {
    "llama": (
        "llama",
        SHAPE | {"rope_parameters": LLAMA3 | {"rope_theta": 5e5}},
        "TokenizersBackend",
        TURNS | TEMPLATES,
    ),
    "qwen": ("qwen3", SHAPE | {"rope_parameters": YARN | {"rope_theta": 1e6}}, "Qwen2Tokenizer", TURNS),
    "gemma": ("gemma3_text", SHAPE | {"rope_parameters": BY_LAYER}, "GemmaTokenizer", TURNS),
    "gemma-with-bos": ("gemma2", SHAPE, "GemmaTokenizer", {"add_bos_token": True}),
    "gemma-with-images": ("gemma3", {}, "GemmaTokenizer", IMAGE | {"add_bos_token": True}),
    "llama-2": ("llama", SHAPE, "LlamaTokenizer", {"add_bos_token": True}),
    "llama-2-without-space": ("llama", SHAPE, "LlamaTokenizer", {"add_prefix_space": False}),
    "llama-2-with-eos": ("llama", SHAPE, "LlamaTokenizer", {"add_bos_token": True, "add_eos_token": True}),
    "spaced-bytes": ("llama", SHAPE, "TokenizersBackend", {"spaced_backend": True}),
    "qwen-plain": ("qwen3", SHAPE, "Qwen2Tokenizer", {}),
    "cohere": ("cohere", SHAPE, "CohereTokenizer", {}),
    "gpt_neox": ("gpt_neox", SHAPE, "GPTNeoXTokenizer", {}),
    "gpt2": ("gpt2", {}, "GPT2Tokenizer", {}),
    "gpt2-with-bos": ("gpt2", {}, "GPT2Tokenizer", {"add_bos_token": True}),
    "bart": ("bart", {}, "RobertaTokenizer", {}),
    "t5": ("t5", {"decoder_start_token_id": 0}, "T5Tokenizer", {"extra_ids": 4}),
    "mbart": ("mbart", {}, "MBart50Tokenizer", {"src_lang": "de_DE"}),
}


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    saved = {name: root / name for name in MODELS}
    save(5, "save_config", {name: (saved[name], *model[:2]) for name, model in MODELS.items()})
    save(5, "save_tokenizer", {name: (saved[name], *model[2:]) for name, model in MODELS.items()})
    folders = {("saved", name): folder for name, folder in saved.items()}
    folders |= {("fetched", name): fetched(folder) for name, folder in saved.items()}
    tokenizers = {release: call(release, "read_tokenizer", folders) for release in (4, 5)}
    return SimpleNamespace(folders=folders, configs=call(4, "read_config", folders), tokenizers=tokenizers)


@pytest.mark.parametrize(
    ("name", "rope"),
    [
        ("llama", {"rope_theta": 5e5, "rope_scaling": LLAMA3}),
        ("qwen", {"rope_theta": 1e6, "rope_scaling": YARN}),
        ("gemma", {"rope_theta": 2e6, "rope_scaling": LINEAR, "rope_local_base_freq": 2e4}),
    ],
)
def test_transformers_4_finds_the_right_rope(seen, name, rope):
    assert {key: seen.configs["fetched", name][key] for key in rope} == rope
    assert all(seen.configs["saved", name][key] != value for key, value in rope.items())


@pytest.mark.parametrize("release", [4, 5])
@pytest.mark.parametrize("name", MODELS)
def test_the_fetched_tokenizer_gives_the_ids_of_the_saved_one(seen, name, release):
    expected = seen.tokenizers[5]["saved", name]
    assert len(expected["ids"]["the cat sat"]) >= 3
    assert seen.tokenizers[release]["fetched", name] == expected


@pytest.mark.parametrize("release", [pytest.param("vllm", marks=pytest.mark.vllm), "pytorch"])
def test_it_gives_them_in_the_other_images_too(seen, release):
    read = call(release, "read_tokenizer", {name: seen.folders["fetched", name] for name in MODELS})
    assert read == {name: seen.tokenizers[5]["saved", name] for name in MODELS}


@pytest.mark.parametrize("name", [name for name in MODELS if name != "mbart"])
def test_the_frontend_gives_those_ids_too(seen, name):
    vocabulary, expected = load_vocabulary(seen.folders["fetched", name]), seen.tokenizers[5]["saved", name]
    assert {text: vocabulary.encode(text, add_special_tokens=True) for text in expected["ids"]} == expected[
        "ids"
    ]


@pytest.mark.parametrize("name", MODELS)
def test_only_a_tokenizer_that_would_be_misread_is_amended(seen, name):
    misread = seen.tokenizers[4]["saved", name] != seen.tokenizers[5]["saved", name]
    assert ("tokenizer" in amendments(seen.folders["saved", name])) == misread
    assert not {"tokenizer", "rope"} & {*amendments(seen.folders["fetched", name])}


def test_a_tokenizer_with_only_release_5s_class_loads(seen, tmp_path):
    (folder := tmp_path / "model").mkdir()
    for name in ("config.json", "tokenizer.json"):
        (folder / name).write_bytes((seen.folders["saved", "llama"] / name).read_bytes())
    settings = {"tokenizer_class": "TokenizersBackend", "backend": "tokenizers"}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    read = call(4, "read_tokenizer", {"saved": folder, "fetched": fetched(folder)})
    assert "TokenizersBackend does not exist" in read["saved"]["error"]
    assert read["fetched"]["ids"] == seen.tokenizers[5]["saved", "llama"]["ids"]
