"""Quantize, build and serve in the stand-in image."""

import json

import pytest
from tokenizers import Tokenizer

from llm_operator.api.serving import Serving
from llm_operator.api.sources import Source
from llm_operator.api.tasks import CalibrationTask, FetchTask
from llm_operator.jobs import stage_calibration
from llm_operator.local.subprocesses import wait_for
from llm_operator.models.config import read_facts
from llm_operator.portable import store
from tests.standins.container import Container
from tests.standins.nvidia_standin.answers import answer
from tests.standins.recipes import build_spec, quantize_spec, recipe_for, server_spec
from tests.standins.test_image import ONE, SMALL_SLICE, TWO, fetch
from tests.support.models import write_sparse_model
from tests.support.replica import free_ports

pytestmark = pytest.mark.triton

BLACKWELL = ONE | {"computeCapability": 100}


class Pipeline:
    """A store with one model and the built-in text, and the containers that work on it."""

    def __init__(self, folder, cpu_runtime, smollm):
        self.folder, self.cpu_runtime, self.smollm = folder, cpu_runtime, smollm
        self.data, self.containers = folder / "data", []
        wanted = CalibrationTask(entry=str(self.data / "samples"), checkpoint_entry="unused")
        source = Source(uri="pvc://claim/model")
        stage_calibration.stage(
            FetchTask(source=source, content="a" * 64, entry="unused", engine_entry="unused"), wanted
        )

    def add_model(self, name="llama-3.1-8b", **settings):
        with store.writer_folder(self.data / "weights") as folder:
            file = write_sparse_model(folder, name, self.smollm) / "config.json"
            config = json.loads(file.read_text()) | settings
            file.write_text(json.dumps(config))
            store.commit(folder, {}, [], checksums=False)
        return read_facts(config)

    def container(self, gpus=ONE):
        folder = self.folder / f"container-{len(self.containers)}"
        self.containers.append(Container(folder, self.cpu_runtime, self.data, gpus))
        return self.containers[-1]

    def quantize(self, recipe, container=None):
        spec = quantize_spec(recipe, "/data/weights", "/data/samples", "/data/checkpoint")
        return (container or self.container()).run(spec)

    def build(self, recipe, gpus=ONE, checkpoint="/data/checkpoint"):
        return self.container(gpus).run(build_spec(recipe, "/data/weights", "/data/engine", checkpoint))

    def built(self):
        config = json.loads((store.open_entry(self.data / "engine") / "engine/config.json").read_text())
        return config["pretrained_config"]["quantization"]


@pytest.fixture
def pipeline(tmp_path, cpu_runtime, smollm):
    made = Pipeline(tmp_path, cpu_runtime, smollm)
    yield made
    for container in made.containers:
        container.kill()


@pytest.mark.parametrize(
    ("name", "fields", "gpus", "expected"),
    [
        ("mixtral-8x7b", {"format": "fp8", "kv_cache": "fp8"}, TWO, ("FP8", "FP8")),
        ("phi-3-mini", {"format": "int8_sq", "kv_cache": "int8"}, ONE, ("W8A8_SQ_PER_CHANNEL", "INT8")),
        ("qwen2.5-7b", {"format": "int4_awq", "group_size": 64}, ONE, ("W4A16_AWQ", None)),
        ("mistral-7b", {"format": "w4a8_awq"}, ONE, ("W4A8_AWQ", None)),
        ("llama-3.1-8b", {"format": "nvfp4"}, BLACKWELL, ("NVFP4", None)),
        ("gemma-2-9b", {"format": "int8_wo", "kv_cache": "int8"}, ONE, ("W8A16", "INT8")),
        ("starcoder2-3b", {"kv_cache": "fp8"}, ONE, (None, "FP8")),
    ],
)
def test_each_format_reaches_the_engine(pipeline, name, fields, gpus, expected):
    pipeline.add_model(name)
    recipe = recipe_for(name, tp=2, quantize=fields)
    assert pipeline.quantize(recipe, pipeline.container(gpus))["ok"]
    assert pipeline.build(recipe, gpus | {"count": 1})["ok"]
    assert (pipeline.built()["quant_algo"], pipeline.built()["kv_cache_quant_algo"]) == expected


def test_an_engine_with_excluded_layers_is_built_and_answers(pipeline, smollm):
    pipeline.add_model()
    fields = {"format": "fp8", "kv_cache": "fp8", "calibration": {"samples": 5}}
    patterns = ["model.layers.1", "model.layers.31.mlp.down_proj", "lm_head"]
    recipe = recipe_for(tp=2, max_batch_size=2, quantize=fields | {"exclude_layers": patterns})
    assert pipeline.quantize(recipe)["ok"]
    assert "calibrated on 3 rows of 512 tokens, 0 of them padding" in pipeline.containers[0].log
    assert pipeline.build(recipe)["ok"]
    block = ["attention.qkv", "attention.dense", "mlp.fc", "mlp.gate", "mlp.proj"]
    kept = {"lm_head", "transformer.layers.31.mlp.proj", *(f"transformer.layers.1.{part}" for part in block)}
    assert set(pipeline.built()["exclude_modules"]) == kept

    ports, server = free_ports(), pipeline.container(TWO)
    server.start(server_spec(recipe, Serving(), ports, "/data/engine"))
    wait_for(
        "Triton", lambda: server.process.poll() is not None or fetch(ports.triton_metrics, "/metrics"), 60
    )
    assert server.process.poll() is None, server.log
    reply = fetch(ports.triton_http, "/v2/models/ensemble/generate", {"text_input": "Hi", "max_tokens": 100})
    tokenizer = Tokenizer.from_file(str(smollm / "tokenizer.json"))
    assert json.loads(reply)["text_output"] == tokenizer.decode(answer(tokenizer.encode("Hi").ids))


@pytest.mark.parametrize(
    ("gpus", "fields", "reason", "words"),
    [
        (SMALL_SLICE, {}, "GpuOutOfMemory", "ran out of memory"),
        (ONE, {"exclude_layers": ["model.layers.99"]}, "UnsupportedOption", "matches no layer"),
        (ONE, {"exclude_layers": ["*.gate_proj"]}, "UnsupportedOption", "layers that the engine fuses"),
    ],
)
def test_a_failed_calibration_gives_its_reason_and_stores_nothing(pipeline, gpus, fields, reason, words):
    pipeline.add_model()
    report = pipeline.quantize(recipe_for(quantize={"format": "fp8"} | fields), pipeline.container(gpus))
    assert (report["reason"], words in report["message"]) == (reason, True)
    assert store.read_manifest(pipeline.data / "checkpoint") is None


@pytest.mark.parametrize(
    "fields", [{"kv_cache": "int8"}, {"kv_cache": "fp8"}, {"exclude_layers": ["model.layers.0"]}]
)
def test_a_model_optimizer_that_ignores_the_recipe_is_found_out(pipeline, fields):
    pipeline.add_model()
    container = pipeline.container()
    (container.root / "opt/standin/modelopt/torch/quantization.py").write_text(
        "from nvidia_standin import optimizer\n"
        "def quantize(model, recipe, **options):\n"
        "    return optimizer.quantize(model, optimizer.QUANTIZED, **options)\n"
    )
    report = pipeline.quantize(recipe_for(quantize={"format": "fp8"} | fields), container)
    assert "did not keep to spec.engine.quantization" in report.get("message", "")


@pytest.mark.parametrize(
    ("section", "algorithm"),
    [
        ({"quant_method": "awq", "zero_point": True, "version": "gemm"}, "W4A16_GPTQ"),
        ({"quant_method": "gptq", "sym": True}, "W4A16_GPTQ"),
        ({"quant_method": "fbgemm_fp8"}, "FP8_PER_CHANNEL_PER_TOKEN"),
    ],
)
def test_published_weights_keep_their_format(pipeline, section, algorithm):
    facts = pipeline.add_model(quantization_config=section)
    assert pipeline.build(recipe_for(facts=dict(facts)), checkpoint=None)["ok"]
    assert pipeline.built()["quant_algo"] == algorithm
