"""Whatever a config of a hybrid or sparse model holds, it is read and sized, or refused with a reason."""

import re

import pytest

from llm_operator.api.facts import ModelFacts
from llm_operator.api.plan import EngineOptions
from llm_operator.models.config import read_facts
from llm_operator.planning.sizing import memory
from llm_operator.portable.report import Failure
from llm_operator.runtimes.protocol import Recipe
from tests.support import real_models

NAMES = [
    "Qwen--Qwen3.5-35B-A3B",
    "XiaomiMiMo--MiMo-V2-Flash",
    "deepseek-ai--DeepSeek-V4-Flash",
    "google--gemma-4-26B-A4B",
    "moonshotai--Kimi-K3",
    "nvidia--MiniMax-M3-NVFP4",
    "nvidia--NVIDIA-Nemotron-3-Nano-30B-A3B-BF16",
    "zai-org--GLM-5.2",
]
OF_LAYERS = re.compile(
    "linear_|mamba_|index_|sparse_|swa_|global_|compress|pattern|layer_types|layer_freq|_groups|window"
)
ODD = [None, 0, 1, 2**31 - 1, "x", [], [[]]]
OPTIONS = EngineOptions(
    dtype="bfloat16", max_seq_len=64, max_batch_size=1, max_beam_width=1, max_num_tokens=64
)


def short(name):
    """Unquantized and with eight layers, which is quick to read."""
    config = real_models.configs()[name][0]
    text = config.get("text_config", config) | {"num_hidden_layers": 8, "quantization_config": None}
    if pattern := text.get("hybrid_override_pattern"):
        text["hybrid_override_pattern"] = pattern[:8]
    return {key: config[key] for key in ("architectures", "model_type")}, text


@pytest.mark.parametrize("name", NAMES)
def test_an_odd_setting_is_sized_or_refused(name):
    outer, text = short(name)
    assert read_facts(outer | {"text_config": text}).caches
    for key in filter(OF_LAYERS.search, text):
        for value in ODD:
            try:
                facts = read_facts(outer | {"text_config": text | {key: value}})
            except Failure:
                continue
            recipe = Recipe(ModelFacts.from_json(facts.to_json()), OPTIONS)
            assert all(memory.least_kv_cache_mib(recipe, each) > 0 for each in ("vllm", "pytorch")), (
                key,
                value,
            )


def test_a_state_beyond_any_memory_is_refused():
    outer, text = short(NAMES[0])
    huge = dict.fromkeys(("linear_key_head_dim", "linear_value_head_dim"), 2**31 - 1)
    with pytest.raises(Failure, match="a layer's cache is too large"):
        read_facts(outer | {"text_config": text | huge})
