"""The Triton model `encoder`, from a model's files to its output, against sentence-transformers."""

import contextlib
import json
import queue
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer
from tritonclient.grpc import InferenceServerClient
from tritonclient.utils import InferenceServerException

from llm_operator.api import LLMDeployment
from llm_operator.api.settings import Platform
from llm_operator.jobs.inspect_model import inspect_what_is_there
from llm_operator.planning.planner import make_plan
from llm_operator.planning.request import Request
from llm_operator.runtimes.codec import tensor
from tests.runtimes.cpu.test_memory import peak_mib
from tests.support import cpu_engines, tiny_encoders
from tests.support.deployments import manifest
from tests.support.replica import free_ports, get, metric, stopped_afterwards, wait_until
from tests.support.tiny_encoders import BERT, ENCODERS, Encoder, write_encoder

pytestmark = pytest.mark.triton

TINY, REAL = (
    {each["name"]: each for each in cpu_engines.records(file)} for file in ("tiny-encoders", "encoders")
)
MINILM, MULTILINGUAL, RERANKER = REAL
INT8 = {"engine.quantization.format": "int8_wo"}


class Server:
    def __init__(self, model, plan, ports, pid):
        self.plan, self.ports, self.pid = plan, ports, pid
        self.tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
        self.tokenizer.no_truncation()
        self.tokenizer.no_padding()

    def infer(self, *requests):
        """All at once. Each is its tensors by name, and gets its output or its error."""
        results = [queue.Queue() for _ in requests]
        with InferenceServerClient(f"127.0.0.1:{self.ports.triton_grpc}") as client:
            for arrays, found in zip(requests, results, strict=True):
                inputs = [tensor(name, "INT32", values) for name, values in arrays.items()]
                client.async_infer("encoder", inputs, lambda result, error, to=found: to.put(error or result))
            answers = [found.get(timeout=120) for found in results]
        return [each if isinstance(each, Exception) else each.as_numpy("pooled")[0] for each in answers]

    def outputs(self, texts, query=None):
        encodings = self.tokenizer.encode_batch([(query, text) if query else text for text in texts])
        return np.array(
            self.infer(*({"input_ids": [e.ids], "token_type_ids": [e.type_ids]} for e in encodings))
        )


def planned(model, edits=None):
    facts = inspect_what_is_there(model).facts
    spec = manifest({"backend": "cpu", "task": facts.encoder.task or "Embed"} | (edits or {}))
    return facts, make_plan(Request(LLMDeployment.from_json(spec).spec, facts, [], Platform()))


@contextlib.contextmanager
def serving(runtime, model, folder, edits=None):
    (facts, plan), ports = planned(model, edits), free_ports()
    report = cpu_engines.build(runtime, model, plan.engine, folder, facts)
    assert report["ok"], report
    with stopped_afterwards(cpu_engines.start_server(runtime, plan.engine, folder, ports, facts)) as (
        launcher,
    ):
        wait_until(lambda: get(ports.triton_http, "/v2/health/ready")[0] == 200, launcher)
        yield Server(model, plan, ports, launcher.pid)
    for weights in folder.glob("entry/*/engine/model.bin"):
        weights.unlink()


def downloaded(name):
    further = (
        [] if name == RERANKER else ["modules.json", "1_Pooling/config.json", "sentence_bert_config.json"]
    )
    names = [*further, "model.safetensors", "tokenizer.json", "tokenizer_config.json", "config.json"]
    return Path([hf_hub_download(name, file) for file in names][-1]).parent


def cosines(found, expected):
    return (found * expected).sum(axis=1) / np.linalg.norm(found, axis=1) / np.linalg.norm(expected, axis=1)


@pytest.mark.parametrize("name", ENCODERS)
def test_each_family_pooling_and_activation_computes_what_the_library_does(cpu_runtime, tmp_path, name):
    with serving(cpu_runtime, write_encoder(tmp_path / "model", ENCODERS[name]), tmp_path) as server:
        found = server.outputs(tiny_encoders.TEXTS, ENCODERS[name].reranks and tiny_encoders.QUERY)
    assert found == pytest.approx(np.array(TINY[name]["outputs"]), abs=1e-4)


@pytest.mark.parametrize("name", [MINILM, MULTILINGUAL])
def test_embeddings_equal_the_library_s_within_the_planned_memory(cpu_runtime, tmp_path, name):
    record = REAL[name]
    with serving(cpu_runtime, downloaded(name), tmp_path) as server:
        found = server.outputs(record["texts"])
        assert server.plan.engine.max_seq_len == record["longest"]
        full = server.infer(
            *[{"input_ids": [[2000] * record["longest"]]}] * server.plan.engine.max_batch_size
        )
        assert np.shape(full) == (32, 384)
        assert peak_mib(server.pid) <= server.plan.host.server_memory_mib
    assert cosines(found, np.array(record["outputs"])).min() >= 0.999
    # Only the first is normalized.
    assert found == pytest.approx(np.array(record["outputs"]), abs=1e-4)


def test_int8_weights_change_embeddings_little(cpu_runtime, tmp_path):
    with serving(cpu_runtime, downloaded(MINILM), tmp_path, INT8) as server:
        found = server.outputs(REAL[MINILM]["texts"])
    by_text = dict(zip(REAL[MINILM]["texts"], cosines(found, np.array(REAL[MINILM]["outputs"])), strict=True))
    assert by_text.pop("") > 0.96
    assert 0.99 < min(by_text.values()) < 0.9999


def test_a_reranker_gives_the_library_s_scores_and_order(cpu_runtime, tmp_path):
    record = REAL[RERANKER]
    with serving(cpu_runtime, downloaded(RERANKER), tmp_path) as server:
        found, expected = server.outputs(record["texts"], record["query"]), np.array(record["outputs"])
        assert server.plan.engine.max_seq_len == record["longest"]
    assert found.argsort(axis=0).tolist() == expected.argsort(axis=0).tolist()
    assert found == pytest.approx(expected, abs=1e-3)


def test_inputs_of_any_lengths_are_batched_within_the_planned_memory(cpu_runtime, tmp_path):
    """Attention scores grow with the input alone, so a tiny model shows them."""
    model = write_encoder(tmp_path / "model", Encoder(BERT | {"max_position_embeddings": 4096}, {}))
    requests = [{"input_ids": [[5 + number] * (4096 - 130 * number)]} for number in range(32)]
    with serving(cpu_runtime, model, tmp_path) as server:
        together = server.infer(*requests)
        assert metric(server.ports.triton_metrics, "nv_inference_exec_count") < 8
        assert peak_mib(server.pid) <= server.plan.host.server_memory_mib
        alone = [server.infer(request)[0] for request in requests[-4:]]
    assert np.array(together[-4:]) == pytest.approx(np.array(alone), abs=1e-4)


def test_a_bad_request_fails_alone(cpu_runtime, tmp_path):
    bad = {
        "input_ids has 161 tokens; the limit is 160": {"input_ids": [[5] * 161]},
        "each from 0 to 63": {"input_ids": [[64]]},
        "at least one token": {"input_ids": [[]]},
        "one input": {"input_ids": [[5], [6]]},
        "token_type_ids needs a value from 0 to 1": {"input_ids": [[5]], "token_type_ids": [[2]]},
        "for each token": {"input_ids": [[5, 6]], "token_type_ids": [[0]]},
    }
    with serving(cpu_runtime, write_encoder(tmp_path / "model", ENCODERS["bert-cls"]), tmp_path) as server:
        *errors, good = server.infer(*bad.values(), {"input_ids": [[5] * 160]})
    assert np.linalg.norm(good) == pytest.approx(1)
    for words, error in zip(bad, errors, strict=True):
        assert isinstance(error, InferenceServerException)
        assert (error.status(), words in error.message()) == ("StatusCode.INVALID_ARGUMENT", True), error


@pytest.mark.parametrize(
    ("config", "shapes", "reason", "logged"),
    [
        ({"hidden_act": "mish"}, {}, "UnsupportedArchitecture", "mish"),
        ({}, {"bert.encoder.layer.0.gate.weight": (8,)}, "UnsupportedArchitecture", "gate.weight"),
        ({}, {"bert.encoder.layer.1.output.dense.bias": None}, "InvalidModel", "dense.bias is missing"),
        ({}, {"classifier.weight": (2, 32)}, "InvalidModel", "classifier.weight has shape [2, 32]"),
    ],
)
def test_what_would_convert_wrongly_fails_the_build(cpu_runtime, tmp_path, config, shapes, reason, logged):
    model = write_encoder(
        tmp_path / "model", Encoder(ENCODERS["bert-reranker"].config | config, {}), **shapes
    )
    facts, plan = planned(model)
    report = cpu_engines.build(cpu_runtime, model, plan.engine, tmp_path, facts)
    assert (report["reason"], logged in report["log"][-1]) == (reason, True), json.dumps(report)
