"""Reading an EAGLE 3 head's config.json and headers."""

import math

import pytest

from llm_operator.api.facts import LayerCache
from llm_operator.models.drafts import read_draft
from llm_operator.portable.report import Failure
from tests.support.drafts import LAYER, PLAIN, SPECULATORS, head_facts, head_shapes
from tests.support.models import config, tensors

HEADERS = tensors({name: ("F16", shape) for name, shape in head_shapes().items()})
EMBEDDING = 128256 * 4096


def test_both_layouts_describe_the_same_head():
    plain, nested = head_facts(), head_facts(SPECULATORS)
    assert (plain.speculators, nested.speculators) == (False, True)
    assert nested.replace(speculators=False) == plain
    assert (plain.family, plain.target_hidden_size, plain.vocab_size) == ("Llama", 4096, 128256)
    assert plain.cache == LayerCache(layers=1, heads=8, values=256)


@pytest.mark.parametrize("architecture", ["LlamaForCausalLMEagle3", "Eagle3LlamaForCausalLM"])
def test_a_marked_architecture_needs_no_vocabulary_of_its_own(architecture):
    assert head_facts(LAYER, architectures=[architecture]).family == "Llama"


def test_config_json_alone_gives_the_headers_size_and_assumes_an_embedding():
    exact = read_draft("d" * 40, PLAIN, HEADERS)
    assert exact.parameters == sum(map(math.prod, head_shapes().values())) == exact.weight_bytes / 2
    assert exact.replicated_parameters == 3 * 4096 * 4096
    assert head_facts().parameters - EMBEDDING == pytest.approx(exact.parameters, rel=1e-4)


def test_the_layers_that_it_reads_are_numbered_alike_wherever_they_are_named():
    on_top = head_facts(eagle_aux_hidden_state_layer_ids=[2, 16, 29])
    inside = head_facts(eagle_config={"eagle_aux_hidden_state_layer_ids": [1, 15, 28]})
    assert on_top.target_layers == inside.target_layers == [2, 16, 29]
    assert head_facts(eagle_config={"use_aux_hidden_state": False}).reads_final_state
    assert not head_facts().reads_final_state


def test_latent_attention_has_one_cache_for_all_heads():
    latent = {"model_type": "deepseek_v3", "kv_lora_rank": 512, "qk_rope_head_dim": 64}
    facts = head_facts(architectures=["Eagle3DeepseekV2ForCausalLM"], **latent)
    assert facts.cache == LayerCache(layers=1, heads=1, values=576)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (config("llama-3.1-8b"), "not an EAGLE 3 head: config.json describes LlamaForCausalLM"),
        (SPECULATORS | {"speculators_model_type": "dflash"}, "its speculators_model_type is dflash"),
        (SPECULATORS | {"transformer_layer_config": LAYER | {"model_type": "own"}}, "only with Python code"),
        (PLAIN | {"architectures": ["OwnEagle3"], "auto_map": {"AutoModel": "a.B"}}, "only with Python code"),
        (PLAIN | {"architectures": ["DFlashDraftModel"]}, "a kind that no server has"),
        (SPECULATORS | {"speculators_config": None}, "speculators_config in config.json must be"),
        (PLAIN | {"hidden_size": "wide"}, "hidden_size in config.json must be"),
        (PLAIN | {"model_type": None}, "model_type in config.json must be"),
        (PLAIN | {"eagle_aux_hidden_state_layer_ids": ["a"]}, "must be a list of layer numbers"),
        (PLAIN | {"eagle_aux_hidden_state_layer_ids": [1] * 17}, "impossible"),
    ],
)
def test_what_is_no_usable_head_is_refused(settings, cause):
    with pytest.raises(Failure, match=cause):
        head_facts(settings)


def test_an_earlier_eagle_is_told_by_its_weights():
    older = {name: tensor for name, tensor in HEADERS.items() if "hidden_norm" not in name}
    with pytest.raises(Failure, match="not an EAGLE 3 head: its weights have no hidden_norm"):
        read_draft("d" * 40, PLAIN, older)
