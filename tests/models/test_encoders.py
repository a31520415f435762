"""What the inspection makes of an encoder's files, and what it refuses."""

import pytest

from llm_operator.models.config import read_facts
from llm_operator.portable.report import Failure
from tests.support import models
from tests.support.tiny_encoders import BERT, ENCODERS, IDENTITY, ONE_LABEL, modules, pooled

SENTENCE, MODEL = "sentence_bert_config.json", "config_sentence_transformers.json"
CLASSIFIER = BERT | {"architectures": ["BertForSequenceClassification"]}
RERANKER = CLASSIFIER | ONE_LABEL
MASKED = BERT | {"architectures": ["BertForMaskedLM"]}


def encoder(config=BERT, files=None):
    return read_facts(config, sentence_files=files).encoder


def test_the_parameters_are_those_of_the_published_weights():
    assert read_facts(models.config("all-minilm-l6-v2")).parameters == 22_713_216


@pytest.mark.parametrize(
    ("config", "files", "task"),
    [
        (BERT, {}, "Embed"),
        (MASKED, pooled(), "Embed"),
        (RERANKER, pooled(), "Embed"),
        (RERANKER, {}, "Rerank"),
        (RERANKER, {"modules.json": modules(), MODEL: {"model_type": "CrossEncoder"}}, "Rerank"),
        (CLASSIFIER | {"num_labels": 1}, {}, "Rerank"),
        (CLASSIFIER, {}, None),
        (MASKED, {}, None),
    ],
)
def test_the_task_is_found_from_the_files(config, files, task):
    assert encoder(config, files).task == task


def test_a_decoder_is_no_encoder_whatever_files_it_has():
    assert encoder(models.config("qwen2.5-0.5b"), pooled()) is None


@pytest.mark.parametrize(
    ("name", "files", "longest"),
    [
        ("bert-cls", {}, 160),
        ("roberta", {}, 158),
        ("mpnet", {"tokenizer_config.json": {"model_max_length": 1e30}}, 158),
        ("bert-cls", {"tokenizer_config.json": {"model_max_length": 100}}, 100),
        (
            "bert-cls",
            {"tokenizer_config.json": {"model_max_length": 100}, SENTENCE: {"max_seq_length": 120}},
            120,
        ),
        ("bert-cls", {SENTENCE: {"max_seq_length": 512}}, 160),
    ],
)
def test_the_longest_input_follows_the_files_and_fits_the_positions(name, files, longest):
    assert encoder(ENCODERS[name].config, files).max_input_tokens == longest


def test_the_newest_place_decides_a_reranker_s_activation():
    old = RERANKER | {"sbert_ce_default_activation_function": IDENTITY}
    newer = old | {"sentence_transformers": {"activation_fn": "torch.nn.modules.activation.Sigmoid"}}
    found = [
        encoder(RERANKER),
        encoder(old),
        encoder(newer),
        encoder(newer, {MODEL: {"activation_fn": IDENTITY}}),
    ]
    assert [each.activation for each in found] == ["Sigmoid", "Identity", "Sigmoid", "Identity"]


def test_settings_that_change_no_output_are_accepted():
    harmless = {
        MODEL: {"prompts": {"query": "query: ", "document": ""}, "default_prompt_name": "document"},
        SENTENCE: {"do_lower_case": True, "transformer_task": "feature-extraction", "model_args": {}},
        "2_Normalize/config.json": {"module_input_name": "sentence_embedding"},
    }
    assert encoder(files=pooled("Normalize") | harmless) == encoder(files=pooled("Normalize"))


def with_module(number, **changes):
    listed = modules("Pooling")
    listed[number] |= changes
    return pooled() | {"modules.json": listed}


@pytest.mark.parametrize(
    ("config", "files", "words"),
    [
        (
            BERT,
            pooled("Dense", "Normalize"),
            "Module 2 in modules.json is sentence_transformers.models.Dense",
        ),
        (BERT, pooled("Normalize", "Normalize"), "Module 3"),
        (BERT, with_module(1, type="custom.Pooling"), "custom.Pooling"),
        (BERT, with_module(0, path="0_Transformer"), "'0_Transformer'"),
        (BERT, {"modules.json": modules()}, "no Pooling module"),
        (BERT, pooled(pooling_mode="median"), "median"),
        (BERT, pooled(pooling_mode=[]), "pooling []"),
        (BERT, pooled(pooling_mode_mean_tokens=True, pooling_mode_attention=True), "pooling_mode_attention"),
        (
            BERT,
            pooled("Normalize") | {"2_Normalize/config.json": {"module_input_name": "x"}},
            "module_input_name",
        ),
        (BERT, {MODEL: {"model_type": "SparseEncoder"}}, "SparseEncoder"),
        (
            BERT,
            {MODEL: {"prompts": {"query": "query: "}, "default_prompt_name": "query"}},
            "default_prompt_name",
        ),
        (BERT, {MODEL: {"truncate_dim": 8}}, "truncate_dim"),
        (BERT, {SENTENCE: {"query_length": 32}}, "query_length"),
        (BERT, {SENTENCE: {"transformer_task": "fill-mask"}}, "fill-mask"),
        (BERT, {"sentence_roberta_config.json": {}}, "sentence_roberta_config.json"),
        (RERANKER, {MODEL: {"activation_fn": "torch.nn.Tanh"}}, "torch.nn.Tanh"),
        (RERANKER, {MODEL: {"activation_fn": "mine.Sigmoid"}}, "mine.Sigmoid"),
        (BERT | {"position_embedding_type": "alibi"}, {}, "alibi"),
        (BERT | {"auto_map": {"AutoModel": "mine.Model"}}, {}, "Python code"),
        (BERT | {"is_decoder": True}, {}, "is_decoder"),
    ],
)
def test_what_is_not_implemented_is_refused_by_name(config, files, words):
    with pytest.raises(Failure) as failure:
        encoder(config, files)
    assert (failure.value.reason, words in str(failure.value)) == ("UnsupportedArchitecture", True), (
        failure.value
    )


@pytest.mark.parametrize(
    ("config", "files", "reason", "words"),
    [
        (BERT, {"modules.json": modules("Pooling")}, "ModelIncomplete", "no 1_Pooling/config.json"),
        (BERT, {"modules.json": {"a": 1}}, "ModelUnreadable", "modules.json must hold a list"),
        (BERT, pooled() | {"1_Pooling/config.json": []}, "ModelUnreadable", "must hold a JSON object"),
        (BERT, {SENTENCE: {"max_seq_length": "long"}}, "ModelUnreadable", f"max_seq_length in {SENTENCE}"),
        (BERT, {"tokenizer_config.json": {"model_max_length": 0}}, "ModelUnreadable", "model_max_length"),
        (BERT | {"num_attention_heads": 5}, {}, "ModelUnreadable", "num_attention_heads"),
        (ENCODERS["roberta"].config | {"pad_token_id": 200}, {}, "ModelUnreadable", "pad_token_id"),
    ],
)
def test_a_missing_or_malformed_file_is_named(config, files, reason, words):
    with pytest.raises(Failure) as failure:
        encoder(config, files)
    assert (failure.value.reason, words in str(failure.value)) == (reason, True), failure.value
