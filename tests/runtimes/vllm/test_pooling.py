"""Embeddings and reranking on vllm."""

import pytest

from llm_operator.portable.report import Failure
from tests.support.model_plans import plan_on
from tests.support.vllm_commands import H100, facts_of, flags_of, plan_of, write_embedding_decoder

EMBEDDER, RERANKER = facts_of("all-minilm-l6-v2"), facts_of("ms-marco-minilm-l6-v2")


def with_files(facts, **settings):
    return facts.replace(encoder=facts.encoder.replace(**settings))


@pytest.mark.parametrize(("mode", "name", "normalize"), [("mean", "MEAN", True), ("cls", "CLS", False)])
def test_pooling_and_normalization_follow_the_files(mode, name, normalize):
    flags = flags_of(with_files(EMBEDDER, pooling=[mode], normalize=normalize))
    assert flags["--pooler-config"] == {"seq_pooling_type": name, "use_activation": normalize}


@pytest.mark.parametrize(("activation", "used"), [("Sigmoid", True), ("Identity", False)])
def test_a_reranker_s_activation_follows_the_files(activation, used):
    assert flags_of(with_files(RERANKER, activation=activation))["--pooler-config"] == {
        "use_activation": used
    }


@pytest.mark.parametrize("facts", [EMBEDDER, RERANKER])
def test_auto_takes_vllm_and_plans_no_kv_cache(facts):
    plan = plan_on(facts, H100)
    assert (plan.backend, plan.memory.kv_cache_mib, plan.concurrency, plan.estimate) == ("vllm", 0, 32, None)
    assert plan.backend_reason.startswith("Not tensorrt: This model's task is")
    assert flags_of(facts)["--gpu-memory-utilization"] == "0.01"


def test_a_decoder_embeds_with_the_cache_of_two_passes_counted_as_runtime(tmp_path):
    facts = write_embedding_decoder(tmp_path)
    plan, flags = plan_on(facts, H100), flags_of(facts)
    assert (plan.backend, plan.engine.task, plan.memory.kv_cache_mib) == ("vllm", "Embed", 0)
    assert flags["--pooler-config"] == {"seq_pooling_type": "LAST", "use_activation": True}
    cache = int(flags["--kv-cache-memory-bytes"])
    assert cache == 2 * (8192 + 32 * 16) * 24 * 2 * 2 * 64 * 2
    bert_like = plan_of(with_files(facts, decoder=False))
    assert plan.memory.runtime_mib - bert_like.memory.runtime_mib == pytest.approx(cache / 2**20, abs=1)
    assert plan_on(facts, H100, edits={"backend": "cpu"}).message.endswith("Set spec.backend to vllm.")


def test_a_decoder_whose_attention_is_in_its_own_code_is_refused(tmp_path):
    with pytest.raises(Failure, match="defined by Python code"):
        write_embedding_decoder(tmp_path, {"auto_map": {"AutoModel": "modeling.Model"}})


@pytest.mark.parametrize(
    ("facts", "words"),
    [
        (with_files(EMBEDDER, pooling=["max"]), "pooling is max"),
        (with_files(EMBEDDER, pooling=["cls", "mean"]), "pooling is cls and mean"),
        (EMBEDDER.replace(architecture="BertForMaskedLM"), "does not run BertForMaskedLM"),
        (EMBEDDER.replace(architecture="MPNetModel"), "MPNetModel"),
    ],
)
def test_what_only_cpu_computes_points_there(facts, words):
    message = plan_of(facts).message
    assert words in message
    assert "Set spec.backend to cpu" in message


@pytest.mark.parametrize(
    "edits",
    [
        {"engine.speculative.method": "ngram"},
        {"serving.kvCacheOffload": "8Gi"},
        {"autoscaling": {"maxReplicas": 2, "metrics": [{"type": "KVCache", "target": 50}]}},
    ],
)
def test_what_needs_a_kv_cache_is_refused(edits):
    assert "only for text generation" in plan_of(EMBEDDER, edits).message
