"""EAGLE 3 in the plan: what it costs, what the servers are told, and what is refused."""

import json

import pytest
from click.testing import CliRunner

from llm_operator.api.plan import Plan
from llm_operator.api.quantities import MIB
from llm_operator.api.serving import Serving
from llm_operator.cli import main
from llm_operator.planning.planner import recipe_of
from llm_operator.runtimes import kv_cache, runtime_for
from llm_operator.runtimes.protocol import Workspace
from tests.support.deployments import manifest
from tests.support.drafts import PLAIN, SPECULATORS, eagle3, head_facts, write_head
from tests.support.model_plans import plan_on
from tests.support.models import config
from tests.support.vllm_commands import H100, facts_of, flags_of

BACKENDS = ["vllm", "pytorch"]
EAGLE3 = {"engine.speculative": eagle3()}


def plan(backend, head=None, edits=None, **changes):
    facts = facts_of(draft=head or head_facts(), **changes)
    return plan_on(facts, H100, 8, {"backend": backend, **EAGLE3, **(edits or {})})


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_head_counts_in_gpu_memory_host_memory_disk_the_store_and_the_estimate(backend):
    head, drafted = head_facts(), plan(backend)
    bare = plan_on(facts_of(), H100, 8, {"backend": backend, "engine.speculative.method": "ngram"})
    size = pytest.approx(head.weight_bytes / MIB, abs=1)
    assert drafted.memory.weights_mib - bare.memory.weights_mib == size
    for name in ("server_memory_mib", "served_mib", "store_mib"):
        assert getattr(drafted.host, name) - getattr(bare.host, name) == size
    assert drafted.memory.runtime_mib > bare.memory.runtime_mib
    assert drafted.memory.kv_cache_mib < bare.memory.kv_cache_mib
    assert drafted.estimate.tpot_ms > 1.1 * bare.estimate.tpot_ms


@pytest.mark.parametrize(("heads", "layers"), [(8, [33]), (32, [32, 1])])
def test_its_layer_has_a_kv_cache(heads, layers):
    head = head_facts(num_key_value_heads=heads)
    recipe = recipe_of(facts_of(draft=head), plan("vllm", head))
    assert [each.layers for each in kv_cache.layer_caches(recipe)] == layers
    assert kv_cache.bytes_per_token(recipe) == (32 * 8 + heads) * 2 * 128 * 2


def test_vllm_is_given_the_heads_folder():
    flags = flags_of(facts_of(draft=head_facts(SPECULATORS)), EAGLE3)
    wanted = {"method": "eagle3", "num_speculative_tokens": 4, "model": "/work/draft"}
    assert flags["--speculative-config"] == wanted


@pytest.mark.parametrize(
    ("changes", "captured"),
    [
        ({}, {}),
        ({"eagle_aux_hidden_state_layer_ids": [2, 16, 29]}, {"eagle3_layers_to_capture": [1, 15, 28]}),
        ({"eagle_config": {"use_aux_hidden_state": False}}, {"eagle3_layers_to_capture": [-1]}),
    ],
)
def test_trtllm_serve_is_given_the_folder_and_the_layers_that_the_head_reads(changes, captured):
    head = head_facts(**changes)
    recipe = recipe_of(facts_of(draft=head), plan("pytorch", head))
    [text] = runtime_for("pytorch").prepare_server(recipe, Serving(), Workspace("/work")).files.values()
    wanted = {"decoding_type": "Eagle3", "speculative_model": "/work/draft", "max_draft_len": 4}
    assert json.loads(text)["speculative_config"] == wanted | {"enable_penalty": True} | captured


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("changes", "edits", "cause"),
    [
        (
            {"hidden_size": 8192},
            {},
            "model is for a model with a hidden size of 8,192, and spec.model has 4,096",
        ),
        ({"target_hidden_size": 2048}, {}, "a hidden size of 2,048"),
        ({"vocab_size": 151936}, {}, "a vocabulary of 151,936 tokens, and spec.model has 128,256"),
        ({"eagle_aux_hidden_state_layer_ids": [2, 18, 33]}, {}, "at least 33 layers, and spec.model has 32"),
        ({}, {"gpu.pipelineParallel": 2}, "pipelineParallel"),
        ({"num_attention_heads": 4}, {"gpu.tensorParallel": 8}, "the draft model's 4 attention heads"),
        ({"num_key_value_heads": 3}, {"gpu.tensorParallel": 2}, "the draft model's 3 key-value heads"),
    ],
)
def test_a_head_that_does_not_suit_the_model_or_the_split_is_refused(backend, changes, edits, cause):
    assert cause in plan(backend, head_facts(**changes), edits).message


@pytest.mark.parametrize(
    ("backend", "head", "architecture", "cause"),
    [
        ("tensorrt", PLAIN, "LlamaForCausalLM", "lacks. Remove it, or set spec.backend to pytorch or vllm"),
        ("cpu", PLAIN, "LlamaForCausalLM", "needs eagle3 decoding, which the cpu backend lacks"),
        ("pytorch", PLAIN, "MistralForCausalLM", "no eagle3 decoding for MistralForCausalLM"),
        ("vllm", PLAIN, "Gemma2ForCausalLM", "does not give its hidden states to a draft model"),
        ("vllm", PLAIN | {"model_type": "own"}, "LlamaForCausalLM", "only with Python code"),
        ("pytorch", SPECULATORS, "LlamaForCausalLM", "is in the speculators layout"),
        (
            "pytorch",
            PLAIN | {"architectures": ["Eagle3Qwen3ForCausalLM"]},
            "LlamaForCausalLM",
            "Qwen3 layers",
        ),
        ("pytorch", PLAIN | {"eagle_aux_hidden_state_layer_ids": [0, 9]}, "LlamaForCausalLM", "embeddings"),
    ],
)
def test_what_a_backend_lacks_is_refused(backend, head, architecture, cause):
    assert cause in plan(backend, head_facts(head), architecture=architecture).message


def test_auto_takes_a_backend_that_reads_the_head():
    found = plan("auto", head_facts(SPECULATORS))
    assert isinstance(found, Plan)
    assert found.backend == "vllm"


@pytest.fixture
def run_plan(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(config("llama-3.1-8b")))
    (tmp_path / "head").mkdir()
    (tmp_path / "head/config.json").write_text(json.dumps(PLAIN))

    def run(*options, speculative=None):
        given = manifest({"engine.speculative": speculative or eagle3("pvc://models/head")})
        arguments = ["plan", "-f", "-", f"--model-dir={tmp_path}", "-o", "json", *options]
        return CliRunner().invoke(main, arguments, json.dumps(given))

    return run


def test_plan_reads_the_head_from_a_folder_with_or_without_weights(run_plan, tmp_path):
    def weights():
        [verdict] = json.loads(run_plan(f"--draft-dir={tmp_path}/head").stdout)
        return verdict["plan"]["memory"]["weightsMiB"]

    assumed = weights()
    write_head(tmp_path / "head")
    assert assumed - weights() == pytest.approx(128256 * 4096 * 2 / MIB, abs=1)


def test_plan_asks_for_the_folder_of_a_head_that_it_cannot_read(run_plan):
    result = run_plan()
    assert result.exit_code == 2
    assert "--draft-dir" in result.output


def test_plan_refuses_pickled_weights(run_plan, tmp_path):
    (tmp_path / "head/pytorch_model.bin").touch()
    [verdict] = json.loads(run_plan(f"--draft-dir={tmp_path}/head").stdout)
    assert verdict["reason"] == "ModelIncomplete"
    assert verdict["message"].startswith("spec.engine.speculative.model: ")


def test_plan_says_that_another_head_makes_another_engine(run_plan, tmp_path):
    (tmp_path / "old").write_text(json.dumps(manifest(EAGLE3)))
    options = (f"--draft-dir={tmp_path}/head", f"--against={tmp_path}/old")
    heads = (eagle3(), eagle3(revision="v2"), eagle3("hf://org/other"))
    changes = [json.loads(run_plan(*options, speculative=each).stdout)[0]["change"] for each in heads]
    assert changes == ["None", "Rebuild", "Rebuild"]
