import subprocess
import sys

import pytest

from llm_operator.api.plan import BuildArguments, Quantization
from llm_operator.api.serving import Serving
from llm_operator.runtimes.cpu import RUNTIME
from llm_operator.runtimes.cpu.image.batching import Options, Request, has_outgrown, next_batch
from llm_operator.runtimes.cpu.image.limits import Limits
from llm_operator.runtimes.protocol import Recipe
from tests.support.cpu_engines import FLOAT32, INT8, SMOLLM


def test_the_backend_loads_without_numpy_or_tritonclient():
    code = "import sys, llm_operator.runtimes.cpu; print({'numpy', 'tritonclient'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize("options", [FLOAT32, INT8])
def test_a_llama_is_accepted(options):
    assert RUNTIME.check_model(SMOLLM.replace(rope_scaling="llama3"), options, Serving()) is None


@pytest.mark.parametrize(
    ("facts", "options", "reason", "words"),
    [
        ({"architecture": "Gemma2ForCausalLM"}, {}, "UnsupportedArchitecture", "Gemma2ForCausalLM"),
        ({"rope_scaling": "yarn"}, {}, "UnsupportedArchitecture", "yarn"),
        ({"published_quantization": "awq"}, {}, "UnsupportedArchitecture", "awq"),
        (
            {"architecture": "MistralForCausalLM", "sliding_window": 64},
            {},
            "UnsupportedOption",
            "window of 64",
        ),
        ({}, {"dtype": "bfloat16"}, "UnsupportedOption", "spec.engine.dtype"),
        ({}, {"quantization": Quantization(format="int4_wo")}, "UnsupportedOption", "Use int8_wo"),
        ({}, {"extra_args": BuildArguments(build=["--fast_build"])}, "UnsupportedOption", "extraArgs"),
    ],
)
def test_what_the_backend_cannot_run_is_refused(facts, options, reason, words):
    objection = RUNTIME.check_model(SMOLLM.replace(**facts), FLOAT32.replace(**options), Serving())
    assert objection.reason == reason
    assert words in objection.message


def test_a_server_flag_that_moves_a_port_is_refused():
    objection = RUNTIME.check_model(SMOLLM, FLOAT32, Serving(extra_args=["--http-port=1"]))
    assert "spec.serving.extraArgs" in objection.message


def test_a_model_cannot_be_split():
    assert RUNTIME.check_split(Recipe(SMOLLM, FLOAT32)) is None
    assert RUNTIME.check_split(Recipe(SMOLLM, FLOAT32, tensor_parallel=3)).reason == "UnsupportedOption"


LIMITS = Limits(8192, 8)


def request(length=10, **options):
    return Request([1] * length, 99, Options(**options))


def test_a_batch_is_the_oldest_request_and_those_like_it():
    waiting = [request(), request(top_k=5), request(500), request(40), request(), request()]
    assert next_batch(waiting, Limits(8192, 3)) == [waiting[0], waiting[3], waiting[4]]


def test_a_prompt_of_one_token_runs_only_with_its_like():
    waiting = [Request([1] * length, 9) for length in (1, 2, 1, 40)]
    assert next_batch(waiting, LIMITS) == [waiting[0], waiting[2]]
    assert next_batch(waiting[1:], LIMITS) == [waiting[1], waiting[3]]


def test_a_batch_has_one_adapter():
    waiting = [Request([1], 9, adapter=number) for number in (1, 0, 2, 1)]
    assert next_batch(waiting, LIMITS) == [waiting[0], waiting[3]]


def test_beam_searches_run_together_only_if_they_end_alike():
    waiting = [
        Request([1] * length, limit, Options(beam_width=2), end_id, decoder_start=[0])
        for length, limit, end_id in [(5, 9, 1), (5, 8, 1), (5, 9, 2), (7, 9, 1)]
    ]
    assert next_batch(waiting, LIMITS) == [waiting[0], waiting[3]]


def test_a_seeded_request_runs_alone_and_to_its_end():
    waiting = [request(top_k=0, seed=1), request(top_k=0, seed=1)]
    assert next_batch(waiting, LIMITS) == waiting[:1]
    assert not waiting[0].has_had_its_turn(1000)


def test_longer_texts_get_longer_turns():
    assert request(10).has_had_its_turn(32)
    assert not request(1000).has_had_its_turn(32)


@pytest.mark.parametrize(("length", "size"), [(700, 8), (2000, 3), (3000, 2), (4000, 1), (8191, 1)])
def test_long_prompts_run_in_smaller_batches(length, size):
    assert len(next_batch([request(length) for _ in range(8)], LIMITS)) == size


def test_an_encoder_s_batch_is_bounded_by_its_prompts():
    waiting = [Request([1] * 1024, 9, decoder_start=[0]) for _ in range(8)]
    assert len(next_batch(waiting, Limits(1024, 8, encoder_decoder=True))) == 4


def test_beam_searches_get_room_for_their_whole_answers():
    waiting = [Request([1] * 10, 4000, Options(beam_width=4)) for _ in range(8)]
    assert len(next_batch(waiting, Limits(8192, 8, max_beam_width=4))) == 2


def test_no_pass_over_any_prompt_scores_more_pairs_than_were_planned():
    for length in range(1, 8192):
        ahead = LIMITS.first_pass(length)
        assert max(ahead**2, (length - ahead) * length) <= LIMITS.pairs < 0.39 * 8192**2


def test_a_batch_ends_when_its_answers_have_filled_the_cache():
    assert not has_outgrown([request(1023)] * 8, LIMITS)
    assert has_outgrown([request(1024)] * 8, LIMITS)
    assert not has_outgrown([request(8192)], LIMITS)
