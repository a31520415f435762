import json
import subprocess
from pathlib import Path

import pytest

from llm_operator.api.serving import Serving
from llm_operator.models.config import read_facts
from llm_operator.portable.store import open_entry
from llm_operator.runtimes.cpu import RUNTIME
from llm_operator.runtimes.protocol import Recipe, Workspace
from tests.support import adapter_jobs, adapters, cpu_engines, tiny_models, tiny_translators
from tests.support.tiny_models import CONFIGS, LLAMA, write_model

pytestmark = pytest.mark.triton

OPTIONS = cpu_engines.FLOAT32.replace(max_seq_len=128)
LAST_LOGITS = """
import json, sys, ctranslate2, numpy
logits = ctranslate2.Generator(sys.argv[1], intra_threads=1).forward_batch([json.loads(sys.argv[2])])
print(numpy.array(logits)[0, -1].tolist())
"""


def recorded(file, name):
    return next(record for record in cpu_engines.records(file) if record["name"] == name)


@pytest.mark.parametrize("name", CONFIGS)
def test_a_converted_model_computes_what_transformers_does(cpu_runtime, tmp_path, name):
    model = write_model(tmp_path / "model", CONFIGS[name])
    report = cpu_engines.build(cpu_runtime, model, OPTIONS, tmp_path)
    assert report["ok"], report
    engine = open_entry(tmp_path / "entry") / "engine"
    command = [cpu_runtime / "bin/python3", "-c", LAST_LOGITS, engine, str(tiny_models.PROMPT)]
    expected = recorded("tiny-models", name)["logits"]
    assert json.loads(subprocess.check_output(command)) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("config", "tensors", "reason", "logged"),
    [
        ({"model_type": "mistral", "sliding_window": 64}, {}, "UnsupportedOption", "window of 64"),
        ({"hidden_act": "gelu"}, {}, "UnsupportedArchitecture", "gelu"),
        ({"rope_parameters": {"rope_type": "yarn"}}, {}, "UnsupportedArchitecture", "yarn"),
        ({}, {"model.layers.0.self_attn.q_norm.weight": (8,)}, "UnsupportedArchitecture", "q_norm"),
        ({}, {"model.norm.weight": (31,)}, "InvalidModel", "model.norm.weight has shape [31]"),
    ],
)
def test_what_would_convert_wrongly_fails_the_build(cpu_runtime, tmp_path, config, tensors, reason, logged):
    model = write_model(tmp_path / "model", LLAMA | config, dict(tiny_models.shapes(LLAMA)) | tensors)
    report = cpu_engines.build(cpu_runtime, model, OPTIONS, tmp_path)
    assert (report["reason"], report["retry"]) == (reason, False)
    assert logged in report["log"][-1]


def merged_logits(runtime, folder, adapter, options=OPTIONS):
    """Runs the adapter Job, then the step that a server would."""
    workspace = Workspace(str(folder))
    write_model(Path(workspace.model), LLAMA)
    stored = adapter_jobs.fetch(
        adapters.write_adapter(folder / "given", **adapter), read_facts(adapter["config"])
    )
    Path(workspace.adapter(1)).symlink_to(open_entry(folder / "store" / stored.entry))
    [step] = RUNTIME.prepare_server(
        Recipe(cpu_engines.SMOLLM, options), Serving(), workspace, adapters=1
    ).steps
    python = runtime / "bin/python3"
    subprocess.run([python, *step.command[1:]], check=True, capture_output=True)
    return json.loads(
        subprocess.check_output([python, "-c", LAST_LOGITS, folder / "merged1", str(tiny_models.PROMPT)])
    )


@pytest.mark.parametrize("name", adapters.VARIANTS)
def test_a_merged_adapter_computes_what_peft_does(cpu_runtime, tmp_path, name):
    logits = merged_logits(cpu_runtime, tmp_path, {"config": LLAMA, **adapters.VARIANTS[name]})
    assert logits == pytest.approx(recorded("tiny-adapters", name)["logits"], abs=1e-3)


def test_an_adapter_is_merged_before_the_weights_are_quantized(cpu_runtime, tmp_path):
    adapter = {"config": LLAMA, **adapters.VARIANTS["plain"]}
    int8 = OPTIONS.replace(quantization=cpu_engines.INT8.quantization)
    exact = merged_logits(cpu_runtime, tmp_path / "float32", adapter)
    rounded = merged_logits(cpu_runtime, tmp_path / "int8", adapter, int8)
    on_loading = LAST_LOGITS.replace("intra_threads=1", "intra_threads=1, compute_type='int8'")
    command = [
        cpu_runtime / "bin/python3",
        "-c",
        on_loading,
        tmp_path / "float32/merged1",
        str(tiny_models.PROMPT),
    ]
    assert rounded == pytest.approx(json.loads(subprocess.check_output(command)), abs=1e-3)
    assert rounded != pytest.approx(exact, abs=1e-3)


def test_a_merge_leaves_no_tensor_of_the_adapter_out(cpu_runtime, tmp_path):
    with pytest.raises(subprocess.CalledProcessError) as failure:
        merged_logits(cpu_runtime, tmp_path, {"config": LLAMA | {"num_hidden_layers": 3}})
    assert b"cannot convert: unsupported tensor base_model.model.model.layers.2." in failure.value.stderr


TRANSLATE = """
import json, sys, numpy
from llm_cpu.batching import Options, Request
from llm_cpu.models import Translator

folder, (prompt, start, read) = sys.argv[1], json.loads(sys.argv[2])
model, spelled = Translator(folder), list(map(str, prompt))
[forced] = model._model.translate_batch(
    [spelled], [spelled[:read]], beam_size=1, max_decoding_length=read, end_token=[], return_logits_vocab=True
)
whole, short, resumed = (Request(tokens, 12, decoder_start=start) for tokens in (prompt, [0], prompt))

def run(*batch):
    model.sample(batch, lambda index, token, _: batch[index].add(token) or batch[index].finished)

run(whole, short)
resumed.output, short.output, short.finished = whole.output[:5], [], False
run(short, resumed)
[beams] = model.search([Request(prompt, 12, Options(beam_width=4), decoder_start=start)], lambda: None)
logits = numpy.array(forced.logits[0][-1]).ravel().tolist()
print(json.dumps([logits, whole.output, resumed.output, len(short.output), beams]))
"""


@pytest.mark.parametrize("name", tiny_translators.CONFIGS)
def test_a_converted_encoder_decoder_computes_what_transformers_does(cpu_runtime, tmp_path, name):
    model = tiny_translators.write_translator(tmp_path / "model", name)
    report = cpu_engines.build(cpu_runtime, model, OPTIONS, tmp_path)
    assert report["ok"], report
    given = json.dumps([tiny_models.PROMPT, tiny_translators.DECODER_START, tiny_translators.READ_TOKENS])
    command = [cpu_runtime / "bin/python3", "-c", TRANSLATE, open_entry(tmp_path / "entry") / "engine", given]
    output = subprocess.check_output(command, env={"OMP_NUM_THREADS": "1"})
    logits, greedy, resumed, short, beams = json.loads(output)
    expected = recorded("tiny-translators", name)
    assert logits == pytest.approx(expected["logits"], abs=2e-3)
    assert greedy == resumed == expected["greedy"]
    assert (short, beams) == (12, expected["beams"])
