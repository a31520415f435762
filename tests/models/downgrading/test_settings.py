"""Settings that were edited by hand, or are malformed."""

import json
from pathlib import Path

import pytest

from llm_operator.api.facts import Amendments
from llm_operator.jobs.fetch import fetch
from llm_operator.jobs.inspect_model import inspect_what_is_there
from llm_operator.planning.store_keys import weights_key
from llm_operator.portable import store
from llm_operator.portable.report import Failure
from tests.models.downgrading.releases import amendments, fetch_task, fetched, write_weights
from tests.support.models import config

YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32768}
LONGROPE = {"rope_type": "longrope", "short_factor": [1.0], "long_factor": [2.0]}
RELEASE_5 = {"transformers_version": "5.27.1"}


def folder_with(tmp_path, **files):
    (folder := tmp_path / "model").mkdir()
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def stored_config(folder):
    return json.loads((fetched(folder) / "config.json").read_text())


def saved_again(name, rope, **more):
    kept = {key: value for key, value in config(name).items() if not key.startswith("rope_")}
    return kept | RELEASE_5 | {"rope_parameters": rope} | more


def test_llama_3_1_keeps_its_theta_and_scaling(tmp_path):
    scaling = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
    scaling |= {"original_max_position_embeddings": 8192}
    folder = folder_with(tmp_path, config=saved_again("llama-3.1-8b", scaling | {"rope_theta": 500000.0}))
    assert inspect_what_is_there(folder).facts.amendments.rope
    stored = stored_config(folder)
    assert (stored["rope_theta"], stored["rope_scaling"]) == (500000.0, scaling)


def test_qwen3_keeps_its_theta_in_the_key_that_vllm_prefers(tmp_path):
    settings = {"model_type": "qwen3", "rope_parameters": {"rope_type": "default", "rope_theta": 1000000}}
    expected = {"model_type": "qwen3", "rope_theta": 1000000, "rope_scaling": None}
    assert stored_config(folder_with(tmp_path, config=settings)) == expected


def test_yarn_that_was_added_after_saving_keeps_the_saved_theta(tmp_path):
    settings = saved_again("qwen2.5-7b", {"rope_type": "default", "rope_theta": 1e6}, rope_scaling=YARN)
    stored = stored_config(folder_with(tmp_path, config=settings))
    assert (stored["rope_theta"], stored["rope_scaling"]) == (1e6, YARN)


@pytest.mark.parametrize(
    "settings",
    [
        saved_again("llama-3.1-8b", {"rope_type": "default", "rope_theta": 10000.0}),
        saved_again("qwen2.5-7b", YARN | {"rope_theta": 1e6}, rope_theta=1e6, rope_scaling=YARN),
        {"model_type": "of_a_later_release", "rope_parameters": {"rope_type": "new"}},
    ],
    ids=["the default", "mended by hand", "unknown"],
)
def test_a_config_with_nothing_to_mend_is_stored_as_it_is(tmp_path, settings):
    folder = folder_with(tmp_path, config=settings)
    assert amendments(folder) == {}
    assert (fetched(folder) / "config.json").read_text() == json.dumps(settings, indent=2)


def test_a_plan_with_an_earlier_releases_rope_layout_is_fetched_under_its_key(tmp_path):
    nested = {"full_attention": {"rope_theta": 1e6}, "sliding_attention": {"rope_theta": 1e4}}
    config = {"model_type": "gemma3_text", "rope_parameters": nested}
    folder = folder_with(tmp_path, config=config, tokenizer={})
    write_weights(folder)
    assert amendments(folder) == {}
    fetch(task := fetch_task(folder).replace(amendments=Amendments(rope_layout="12")))
    assert json.loads((store.open_entry(Path(task.entry)) / "config.json").read_text()) == config
    assert weights_key(task.source, task.content, task.amendments) != weights_key(task.source, task.content)


def test_a_t5_without_an_output_layer_stays_tied(tmp_path):
    settings = RELEASE_5 | {"model_type": "t5", "scale_decoder_outputs": False, "tie_word_embeddings": True}
    write_weights(folder := folder_with(tmp_path, config=settings), "shared.weight")
    assert stored_config(folder) == settings


def test_experts_that_were_saved_transposed_are_refused(tmp_path):
    settings = RELEASE_5 | {"model_type": "qwen3_vl_moe", "text_config": {"hidden_size": 32}}
    fused = "model.language_model.layers.0.mlp.experts.gate_up_proj"
    index = {"model.safetensors.index": {"weight_map": {fused: "model.safetensors"}}}
    write_weights(folder := folder_with(tmp_path, config=settings, **index), fused, (4, 32, 48))
    assert amendments(folder) == {}
    write_weights(folder, fused, (4, 48, 32))
    with pytest.raises(Failure, match=r"gate_up_proj has the shape \[4, 48, 32\].*Swap the last two"):
        amendments(folder)


def test_a_rewritten_file_names_no_code(tmp_path):
    code = {"auto_map": {"AutoModel": "modeling.Model"}}
    settings = saved_again("llama-3.1-8b", {"rope_theta": 5e5}, **code)
    folder = folder_with(tmp_path, config=settings, tokenizer_config=code | {"extra_special_tokens": []})
    assert [*amendments(folder)] == ["rope", "tokenizer"]
    assert not any(b"auto_map" in path.read_bytes() for path in fetched(folder).iterdir())


@pytest.mark.parametrize(
    ("model_type", "rope", "words"),
    [
        ("llama", [1], "rope_parameters must be an object"),
        ("llama", {"rope_theta": "1e6"}, "rope_parameters.rope_theta must be a positive number"),
        ("llama", {"rope_theta": float("nan")}, "rope_parameters.rope_theta must be a positive number"),
        ("llama", {"partial_rotary_factor": 2}, "partial_rotary_factor must be at most 1"),
        ("llama", {"rope_type": "llama3", "factor": 8}, "rope_parameters.low_freq_factor must be"),
        ("llama", {"rope_type": "proportional"}, "no type 'proportional', only default, linear"),
        (
            "llama",
            {"full_attention": {}, "sliding_attention": YARN},
            "rope_parameters.sliding_attention cannot",
        ),
        ("gemma3_text", {"sliding_attention": YARN}, "rope_parameters.sliding_attention cannot"),
        ("gemma3_text", {"full_attention": 1}, "rope_parameters.full_attention must be an object"),
        ("olmo3", {"sliding_attention": {"rope_theta": 5}}, "rope_parameters.sliding_attention cannot"),
        ("phi3", LONGROPE | {"long_factor": None}, "rope_parameters.long_factor must be a list"),
        ("phi3", LONGROPE | {"factor": 3}, "rope_parameters.factor cannot"),
        ("phi3", LONGROPE | {"attention_factor": 1.5}, "rope_parameters.attention_factor cannot"),
    ],
)
def test_a_rope_that_cannot_be_rewritten_is_refused_by_its_key(tmp_path, model_type, rope, words):
    text = {"model_type": model_type, "rope_parameters": rope, "max_position_embeddings": 4096}
    with pytest.raises(Failure, match=r"^config\.json: text_config\.rope_parameters") as refusal:
        amendments(folder_with(tmp_path, config={"text_config": text}))
    assert words in str(refusal.value)


@pytest.mark.parametrize(
    ("settings", "tokenizer", "words"),
    [
        ({"tokenizer_class": 5}, {}, "tokenizer_config.json: tokenizer_class must be a name"),
        ({"extra_special_tokens": [1]}, {}, "tokenizer_config.json: extra_special_tokens must be a list"),
        ({"additional_special_tokens": "<a>"}, {}, "tokenizer_config.json: additional_special_tokens must"),
        ({"backend": "tokenizers"}, 5, "tokenizer.json is no JSON object"),
        (
            {"backend": "tokenizers", "tokenizer_class": "GemmaTokenizer"},
            {"post_processor": {"type": "TemplateProcessing"}},
            "tokenizer.json: post_processor is malformed",
        ),
    ],
)
def test_the_inspection_refuses_malformed_tokenizer_settings(tmp_path, settings, tokenizer, words):
    files = {"config": config("llama-3.1-8b"), "tokenizer_config": settings, "tokenizer": tokenizer}
    with pytest.raises(Failure, match="Save the tokenizer again") as refusal:
        inspect_what_is_there(folder_with(tmp_path, **files))
    assert words in str(refusal.value)
