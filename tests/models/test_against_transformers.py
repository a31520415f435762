"""Our reading of config.json beside the model that transformers builds from it on the meta device.

With `-s`, the tests print the figures of docs/explanation/sizing.md.
"""

import pytest

from llm_operator.api.plan import Plan
from llm_operator.models import families
from llm_operator.models.config import DTYPE_BYTES, read_facts
from scripts import record_model_defaults
from tests.models.peer import ask_transformers
from tests.support import real_models
from tests.support.model_plans import plan_on

pytestmark = pytest.mark.long

KNOWN = {*families.TEXT_MODELS, *families.IMAGE_MODELS}
# transformers has no class for it.
ONLY_IN_VLLM = {"KimiK3ForConditionalGeneration"}
TOLERANCE = 0.02
# transformers cannot build these from their defaults alone.
REPAIRS = {
    "AyaVisionForConditionalGeneration": lambda config: config["vision_config"].update(
        num_attention_heads=16
    ),
    # It would have no tower.
    "Gemma4ForConditionalGeneration": lambda config: config.update(vision_config={"hidden_size": 768}),
    "NemotronHForCausalLM": lambda config: config.pop("time_step_limit"),
    "NemotronForCausalLM": lambda config: config.update(num_key_value_heads=8),
    # Its projector would not fit its decoder.
    "Qwen2VLForConditionalGeneration": lambda config: config["vision_config"].update(hidden_size=8192),
}
# What a file must state.
STATED = ("architectures", "model_type", "hidden_size", "n_embd", "d_model", "vocab_size")
# The defaults of these lists and sections are computed. The servers read some of them only from the file.
STATED += ("layer_types", "layers_block_type", "mlp_layer_types", "linear_attn_config")


@pytest.fixture(scope="module")
def shipped():
    return real_models.configs()


def errors_of(configs):
    """Of the models that both can count."""
    ours = {name: read_facts(config).parameters for name, config in configs.items()}
    theirs = dict(zip(configs, ask_transformers("count", list(configs.values())), strict=True))
    errors = {name: abs(count / theirs[name] - 1) for name, count in ours.items() if count and theirs[name]}
    worst = max(errors, key=errors.get)
    print(
        f"\nOf {len(configs)}, transformers builds {sum(map(bool, theirs.values()))} and we count "
        f"{sum(map(bool, ours.values()))}. The worst of {len(errors)} is {worst}: {errors[worst]:.3%}"
    )
    return errors


def beyond_tolerance(errors):
    return {name: error for name, error in errors.items() if error > TOLERANCE}


def test_a_real_model_is_counted_rightly_if_we_know_its_layers(shipped):
    configs = {name: config for name, (config, _) in shipped.items()}
    known = {name for name, config in configs.items() if config["architectures"][0] in KNOWN - ONLY_IN_VLLM}
    errors = errors_of(configs)
    assert set(errors) == known
    assert not beyond_tolerance(errors)


def test_no_real_quantized_model_is_planned_as_16_bit(shipped):
    quantized = {
        name: read_facts(config, None, modelopt)
        for name, (config, modelopt) in shipped.items()
        if modelopt or "quantization_config" in config | config.get("text_config", {})
    }
    assert all(facts.published_quantization for facts in quantized.values())
    plans = {name: plan_on(facts, "NVIDIA-B200", 8) for name, facts in quantized.items()}
    planned = {name: plan for name, plan in plans.items() if isinstance(plan, Plan)}
    print(f"\nOf {len(quantized)} quantized models, {len(planned)} are planned on eight B200s")
    assert planned
    for name, plan in planned.items():
        facts, ranks = quantized[name], plan.gpu.tensor_parallel * plan.gpu.pipeline_parallel
        assert plan.backend != "tensorrt", name
        assert plan.memory.weights_mib * 2**20 * ranks < 0.65 * facts.parameters * DTYPE_BYTES[facts.dtype], (
            name
        )


@pytest.fixture(scope="module")
def default_configs():
    names = sorted(KNOWN - ONLY_IN_VLLM)
    configs = dict(zip(names, ask_transformers("default_config", names), strict=True))
    for name, repair in REPAIRS.items():
        repair(configs[name])
    return configs


def test_every_known_architecture_is_counted_rightly(default_configs):
    errors = errors_of(default_configs)
    assert set(errors) == KNOWN - ONLY_IN_VLLM
    assert not beyond_tolerance(errors)


def test_a_key_that_is_left_out_has_the_default_of_transformers(default_configs):
    def bare(config):
        sections = {key: bare(config[key]) for key in ("text_config", "vision_config") if key in config}
        return {key: config[key] for key in STATED if key in config} | sections

    configs = {name: bare(config) for name, config in default_configs.items()}
    configs["NemotronForCausalLM"]["num_key_value_heads"] = 8
    configs["LlavaNextForConditionalGeneration"]["vision_config"]["num_attention_heads"] = 16
    # The servers' transformers 4 ties by the decoder's default alone, and the published model is not tied.
    configs["Mistral3ForConditionalGeneration"]["tie_word_embeddings"] = False
    errors = errors_of(configs)
    assert set(errors) == KNOWN - ONLY_IN_VLLM
    assert not beyond_tolerance(errors)


def test_the_recorded_defaults_are_current():
    assert record_model_defaults.FILE.read_text() == record_model_defaults.render()
