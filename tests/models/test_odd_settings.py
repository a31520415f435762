"""Settings in a form that their usual writers do not use."""

import pytest

from llm_operator.models.config import read_facts
from llm_operator.models.downgrading.config import downgraded
from tests.support.models import config


def test_modelopts_file_without_its_section_is_read():
    facts = read_facts(config("llama-3.1-8b"), None, {"quant_algo": "FP8"})
    assert (facts.published_quantization, facts.published_format) == ("modelopt", "fp8")


def test_a_quantization_as_mlx_writes_it_is_not_taken_for_16_bits():
    facts = read_facts(config("llama-3.1-8b") | {"quantization": {"bits": 4, "group_size": 64}})
    assert (facts.published_quantization, facts.weight_bytes) == ("unknown", 0)


@pytest.mark.parametrize("model_type", ["ministral", None])
def test_rope_is_rewritten_by_the_architecture_if_the_model_type_is_not_listed(model_type):
    saved = {"architectures": ["MistralForCausalLM"], "model_type": model_type}
    saved["rope_parameters"] = {"rope_type": "default", "rope_theta": 500_000}
    assert downgraded(saved, lambda: True)["rope_theta"] == 500_000
