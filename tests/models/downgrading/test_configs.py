"""Each family is published with transformers 4, saved again with 5, fetched, and read by both."""

from types import SimpleNamespace

import pytest

from llm_operator.runtimes.tensorrt.families import CONVERTERS
from tests.models.downgrading.releases import amendments, call, fetched, save

TRAINED = "original_max_position_embeddings"
YARN = {"rope_type": "yarn", "factor": 4.0, TRAINED: 1024}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, TRAINED: 512}
LONGROPE = {"type": "longrope", "short_factor": [1.0] * 4, "long_factor": [2.0] * 4}
LONG = {"num_attention_heads": 8, "max_position_embeddings": 4096, TRAINED: 1024}
MROPE = {"rope_type": "default", "mrope_section": [16, 24, 24]}
THETA = {"rope_theta": 123_456.0}

ROTARY = """
    apertus arcee cohere cohere2 deepseek_v2 deepseek_v3 exaone4 gemma gemma2 gemma3_text glm glm4 glm4_moe gpt_oss
    granite granitemoe llama llama4_text mistral mixtral nemotron olmo olmo2 olmoe phi phi3 phimoe qwen2 qwen2_moe
    qwen3 qwen3_moe seed_oss stablelm starcoder2
""".split()  # noqa: SIM905
WITH_IMAGES = """
    aya_vision gemma3 idefics3 llama4 llava_next llava_onevision mistral3 qwen2_5_vl qwen2_vl qwen3_vl qwen3_vl_moe
    smolvlm
""".split()  # noqa: SIM905
OTHERS = ["bart", "bloom", "gpt2", "gpt_bigcode", "gpt_neox", "gptj", "mbart", "mt5", "olmo3", "opt", "t5"]
# Release 5 cannot load these without changing them: it gives the sliding layers a theta of 500,000.
OLMO3 = {"rope_theta": 500_000.0}

CASES = {
    **{name: (name, OLMO3 if name == "olmo3" else {}) for name in ROTARY + WITH_IMAGES + OTHERS},
    **{f"{name}-theta": (name, THETA) for name in ROTARY},
    **{f"{name}-theta": (name, {"text_config": THETA}) for name in WITH_IMAGES},
    **{f"{name}-partial": (name, {"partial_rotary_factor": 0.75}) for name in ("glm4", "nemotron", "phi")},
    **{
        f"{name}-yarn": (name, {"rope_scaling": YARN})
        for name in ("deepseek_v3", "gpt_oss", "mistral", "qwen3")
    },
    "llama-llama3": ("llama", {"rope_scaling": LLAMA3}),
    "llama-dynamic": ("llama", {"rope_scaling": {"type": "dynamic", "factor": 2.0}}),
    "olmo3-yarn": ("olmo3", OLMO3 | {"rope_scaling": YARN}),
    "gemma3_text-local": ("gemma3_text", {"rope_local_base_freq": 777.0}),
    "gemma3-linear": ("gemma3", {"text_config": {"rope_scaling": {"rope_type": "linear", "factor": 8.0}}}),
    "gpt_neox-own-names": ("gpt_neox", {"rotary_emb_base": 500, "rotary_pct": 0.5}),
    "phi3-longrope": (
        "phi3",
        LONG | {"hidden_size": 128, "partial_rotary_factor": 0.5, "rope_scaling": LONGROPE},
    ),
    "phimoe-longrope": (
        "phimoe",
        LONG
        | {
            "hidden_size": 64,
            "rope_scaling": LONGROPE | {"short_mscale": 1.2, "long_mscale": 1.2, TRAINED: 1024},
        },
    ),
    "qwen2_5_vl-mrope": ("qwen2_5_vl", {"text_config": {"rope_scaling": MROPE | {"type": "mrope"}}}),
    "qwen3_vl-mrope": ("qwen3_vl", {"text_config": {"rope_scaling": MROPE | {"mrope_interleaved": True}}}),
    "mistral3-tower": ("mistral3", {"vision_config": THETA}),
    "llama4-tower": ("llama4", {"vision_config": THETA}),
    "qwen2-window": ("qwen2", {"use_sliding_window": True, "sliding_window": 64, "max_window_layers": 2}),
    "gemma3_text-pattern": ("gemma3_text", {"sliding_window_pattern": 3}),
    "qwen3_moe-pruned": ("qwen3_moe", {"num_experts": 96}),
    "qwen3_vl_moe-experts": ("qwen3_vl_moe", {"text_config": {"num_experts": 128}}),
    "qwen2_5_vl-tied": ("qwen2_5_vl", {"text_config": {"tie_word_embeddings": True}}),
    "t5-flan": ("t5", {"tie_word_embeddings": False, "feed_forward_proj": "gated-gelu"}),
}
# They change no number that a model computes. The outer tie is of no effect in release 4: see `text_is_tied`.
IDLE = ("_name_or_path", "transformers_version", "_token_id", "tie_word_embeddings", "model_type")


def flat(settings, prefix=""):
    found = {}
    for key, value in settings.items():
        if isinstance(value, dict):
            found |= flat(value, f"{prefix}{key}.")
        elif value is not None and not key.endswith(IDLE) and key != "type":
            found[prefix + key] = value
    return found


def differences(expected, read):
    """Release 5 writes further keys, which mean nothing to release 4 unless they are of the scaling."""
    expected, read = flat(expected), flat(read)
    keys = [*expected, *(key for key in read if "rope_scaling" in key or key == "error")]
    return {key: (expected.get(key), read.get(key)) for key in keys if expected.get(key) != read.get(key)}


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    root = tmp_path_factory.mktemp("configs")
    published, saved = ({name: root / f"{name}.{step}" for name in CASES} for step in ("published", "saved"))
    save(4, "save_config", {name: (published[name], *case) for name, case in CASES.items()})
    save(5, "save_config_again", {name: (published[name], saved[name]) for name in CASES})
    steps = {
        "published": published,
        "saved": saved,
        "fetched": {name: fetched(saved[name]) for name in CASES},
    }
    folders = {(step, name): folder for step, each in steps.items() for name, folder in each.items()}
    return SimpleNamespace(folders=folders, by={n: call(n, "read_config", folders) for n in (4, 5)})


@pytest.mark.parametrize("name", CASES)
def test_transformers_4_reads_the_fetched_config_as_the_published_one(seen, name):
    assert differences(seen.by[4]["published", name], seen.by[4]["fetched", name]) == {}


@pytest.mark.parametrize("name", CASES)
def test_transformers_5_reads_it_as_before(seen, name):
    before, after = (flat(seen.by[5][step, name] | {"text_is_tied": None}) for step in ("saved", "fetched"))
    assert "error" not in before
    # A factor of 1 is the whole head, as is none.
    assert {key: after.get(key, 1 if "partial_rotary" in key else None) for key in before} == before


@pytest.mark.parametrize(
    ("release", "function"),
    [
        pytest.param("vllm", "read_config_as_vllm", marks=pytest.mark.vllm),
        ("pytorch", "read_config_in_effect"),
    ],
)
def test_the_other_images_read_it_as_before(seen, release, function):
    """Their older release 5 misreads some saved settings. It must then read the published ones."""
    read = call(release, function, seen.folders)
    for name in CASES:
        published, saved, stored = (flat(read[step, name]) for step in ("published", "saved", "fetched"))
        assert "error" not in stored, name
        # A factor of 1 is the whole head, as is none.
        stored = {key: stored.get(key, 1 if "partial_rotary" in key else None) for key in saved}
        assert {
            key: value for key, value in stored.items() if value not in (saved[key], published.get(key))
        } == {}, name


@pytest.mark.parametrize("name", CASES)
def test_only_a_config_that_would_be_misread_is_amended(seen, name):
    misread = differences(seen.by[4]["published", name], seen.by[4]["saved", name])
    assert [*amendments(seen.folders["saved", name])] == (["rope"] if misread else []), misread
    assert amendments(seen.folders["published", name]) == {}


def test_the_cases_cover_every_architecture_of_tensorrt():
    """The other images have release 5."""
    endings = ("ForCausalLM", "ForConditionalGeneration", "LMHeadModel")
    families = {name.removesuffix(end) for name in CONVERTERS for end in endings if name.endswith(end)}
    assert {name.lower().replace("_", "") for name in families} <= {name.replace("_", "") for name in CASES}
