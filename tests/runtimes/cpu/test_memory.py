"""The cpu server stays within its plan. Attention scores grow with the prompt alone, so tiny models show it."""

import contextlib
import queue
import re
from pathlib import Path

import pytest
from tritonclient.grpc import InferenceServerClient

from llm_operator.models.config import read_facts
from llm_operator.planning.sizing.memory import cpu_memory
from llm_operator.runtimes.codec import Generation, Sampling
from llm_operator.runtimes.cpu import RUNTIME
from llm_operator.runtimes.protocol import Recipe
from tests.support import cpu_engines, tiny_models, tiny_translators
from tests.support.replica import children, free_ports, get, stopped_afterwards, wait_until
from tests.support.tokenizer_files import write_tokenizer

pytestmark = pytest.mark.triton


class Server:
    def __init__(self, ports, pid, planned_mib):
        self.ports, self.pid, self.planned_mib = ports, pid, planned_mib

    def generate(self, prompts, max_tokens, **fields):
        """All at once."""
        codec, responses, answers = RUNTIME.codec(), queue.Queue(), [[] for _ in prompts]
        with InferenceServerClient(f"127.0.0.1:{self.ports.triton_grpc}") as client:
            client.start_stream(lambda result, error: responses.put(error or result))
            for number, ids in enumerate(prompts):
                generation = Generation(ids, max_tokens, (), Sampling(temperature=0), **fields)
                client.async_stream_infer(codec.model, codec.encode(generation), request_id=str(number))
        for result in responses.queue:
            assert not isinstance(result, Exception), result
            answers[int(result.get_response().id)] += codec.decode(result).token_ids
        return answers


def peak_mib(pid):
    own = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024
    return own + sum(map(peak_mib, children(pid)))


def prompt(length):
    return (tiny_models.PROMPT * length)[:length]


@contextlib.contextmanager
def serving(runtime, folder, config, max_seq_len):
    facts, ports = read_facts(config), free_ports()
    options = cpu_engines.FLOAT32.replace(max_seq_len=max_seq_len, max_batch_size=8)
    report = cpu_engines.build(runtime, write_tokenizer(folder / "model"), options, folder, facts)
    assert report["ok"], report
    with stopped_afterwards(cpu_engines.start_server(runtime, options, folder, ports, facts)) as (launcher,):
        wait_until(lambda: get(ports.triton_http, "/v2/health/ready")[0] == 200, launcher)
        yield Server(ports, launcher.pid, cpu_memory(Recipe(facts, options))[1].server_memory_mib)


def test_the_longest_prompt_and_a_full_batch_fit_the_plan(cpu_runtime, tmp_path):
    config = tiny_models.CONFIGS["llama3-rope"]
    tiny_models.write_model(tmp_path / "model", config)
    with serving(cpu_runtime, tmp_path, config, 8192) as server:
        answers = server.generate([prompt(8191), *[prompt(3000)] * 8], 1)
        assert [*map(len, answers)] == [1] * 9
        assert peak_mib(server.pid) <= server.planned_mib


def test_an_encoder_s_full_batch_of_longest_prompts_fits_the_plan(cpu_runtime, tmp_path):
    tiny_translators.write_translator(tmp_path / "model", "t5")
    with serving(cpu_runtime, tmp_path, tiny_translators.T5, 3072) as server:
        assert [*map(len, server.generate([prompt(3072)] * 8, 1, decoder_ids=[0]))] == [1] * 8
        assert peak_mib(server.pid) <= server.planned_mib


@pytest.mark.parametrize("name", ["llama3-rope", "llama-biases"])
def test_two_passes_and_a_batch_that_outgrows_the_cache_change_no_answer(cpu_runtime, tmp_path, name):
    tiny_models.write_model(tmp_path / "model", tiny_models.CONFIGS[name])
    with serving(cpu_runtime, tmp_path, tiny_models.CONFIGS[name], 4096) as server:
        # Two passes begin at 2,532 tokens.
        [answer] = server.generate([prompt(2525)], 20)
        assert server.generate([prompt(2525) + answer[:10]], 10) == [answer[10:]]
        # Eight start together, and have filled the cache of 6,144 tokens after 168 more each.
        assert server.generate([prompt(600)] * 8, 200) == server.generate([prompt(600)], 200) * 8
