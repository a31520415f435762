"""Plans for the 89 configs in aiconfigurator-core. `-s` prints how many there are."""

import pytest

from scripts import model_table
from tests.support import real_models
from tests.support.model_plans import plan_on

H100 = "NVIDIA-H100-80GB-HBM3"
CAUSES = {
    "MiniMaxAI--MiniMax-M3": "does not load MiniMaxM3ForCausalLM. If an image newer than",
    "XiaomiMiMo--MiMo-7B-Base": "model_type mimo, which vLLM reads only with Python code",
    "nvidia--Llama-3_3-Nemotron-Super-49B-v1": "model_type nemotron-nas, which vLLM reads only with Python code",
    "nvidia--NVIDIA-Nemotron-3.5-Lightning-30B-A3B-NVFP4": "MIXED_PRECISION with quantization_config=missing",
    "sgl-project--DeepSeek-V4-Flash-FP8": "model_type deepseek_ref, which vLLM reads only with Python code",
    "sgl-project--DeepSeek-V4-Pro-FP8": "model_type deepseek_ref, which vLLM reads only with Python code",
    "stepfun-ai--Step-3.7-Flash": "does not load Step3p7FlashForCausalLM. If an image newer than",
    "stepfun-ai--Step-3.7-Flash-FP8": "does not load Step3p7FlashForCausalLM. If an image newer than",
}


def test_all_that_an_engine_loads_get_a_plan_on_four_nodes_of_b200s():
    planned = {name for name, _, _ in real_models.plans()}
    print(f"\n{len(planned)} of {len(real_models.configs())} have a plan")
    assert planned == real_models.configs().keys() - CAUSES.keys()


@pytest.mark.parametrize(("name", "cause"), CAUSES.items())
def test_a_refusal_names_its_cause(name, cause):
    assert cause in real_models.outcomes()[name].message


def test_deepseek_r1_spans_two_nodes_of_h100s():
    gpu = plan_on(real_models.facts("deepseek-ai--DeepSeek-R1"), H100, 8, nodes=4).gpu
    assert (gpu.nodes, gpu.tensor_parallel * gpu.pipeline_parallel) == (2, 16)


def test_gpt_oss_120b_fits_one_h100():
    plan = plan_on(real_models.facts("openai--gpt-oss-120b"), H100)
    # vLLM logs 64.4 GiB for the published 60.8, as its kernels pad the experts.
    assert 64.4 <= plan.memory.weights_mib / 1024 <= 64.4 * 1.03


@pytest.mark.parametrize(
    ("name", "size"),
    [
        # As vLLM logs it.
        ("deepseek-ai--DeepSeek-V4-Flash", 148.66 * 2**30),
        # As reported in github.com/lyogavin/airllm, pull requests 308 and 316. Kimi K2.7 has K2.5's shape.
        ("zai-org--GLM-5.2-FP8", 703.72 * 2**30),
        ("moonshotai--Kimi-K2.5", 554.27 * 2**30),
        ("moonshotai--Kimi-K3", 1.56e12),
    ],
)
def test_a_quantized_model_has_the_size_of_its_published_files(name, size):
    assert real_models.facts(name).weight_bytes == pytest.approx(size, rel=0.006)


def test_mixed_precision_sizes_each_module_by_its_own_format():
    facts = real_models.facts("nvidia--Qwen3.6-27B-NVFP4")
    nvfp4 = 64 * 3 * 5120 * 17_408 + 248_320 * 5120
    fp8 = 48 * 5120 * (10_240 + 2 * 6144) + 16 * 5120 * (3 * 6144 + 2 * 1024)
    expected = nvfp4 * 4.5 / 8 + fp8 + 2 * (facts.parameters - nvfp4 - fp8)
    assert facts.weight_bytes - facts.unloaded_bytes == expected


@pytest.mark.parametrize(
    ("name", "expert_bits"),
    [
        ("deepseek-ai--DeepSeek-V4-Flash", 4.25),
        ("nvidia--DeepSeek-V4-Flash-NVFP4", 4.5),
        ("sgl-project--DeepSeek-V4-Flash-FP8", 8),
    ],
)
def test_deepseek_v4s_experts_have_a_format_of_their_own(name, expert_bits):
    facts, experts = real_models.facts(name), 43 * 256 * 3 * 4096 * 2048
    rest = facts.weight_bytes - facts.unloaded_bytes - experts * expert_bits / 8
    assert 1 < rest / (facts.parameters - experts) < 1.25


def test_the_facts_behind_the_manuals_table_are_current():
    assert model_table.FACTS.read_text() == model_table.recorded_facts()
