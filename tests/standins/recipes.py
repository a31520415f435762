"""Recipes for the test models, and the launch specs that build and serve them."""

from llm_operator.api.plan import BuildArguments, EngineOptions, Quantization
from llm_operator.models.config import read_facts
from llm_operator.portable.launch import Copy, LaunchSpec, Output, Server
from llm_operator.runtimes.protocol import Recipe, Workspace
from llm_operator.runtimes.tensorrt import RUNTIME
from tests.support.models import config

WORKSPACE = Workspace("/tmp/work")


def recipe_for(
    name="llama-3.1-8b",
    tp=1,
    pp=1,
    *,
    nodes=1,
    facts=None,
    quantize=None,
    convert=(),
    build=(),
    calibrate=(),
    **changes,
):
    """`quantize` is a format or the fields of a Quantization; `calibrate` is extraArgs.quantize."""
    quantize = {"format": quantize} if isinstance(quantize, str) else quantize
    read = read_facts(config(name)).replace(**facts or {})
    options = EngineOptions(
        dtype=RUNTIME.default_dtype(read),
        max_seq_len=min(read.max_positions, 8192),
        max_batch_size=64,
        max_beam_width=1,
        max_num_tokens=8192,
        quantization=Quantization(**quantize) if quantize else None,
        extra_args=BuildArguments(convert=list(convert), quantize=list(calibrate), build=list(build)),
    )
    return Recipe(read, options.replace(**changes), tp, pp, nodes)


def quantize_spec(recipe, weights_entry, calibration_entry, checkpoint_entry):
    script = RUNTIME.quantize(recipe, WORKSPACE)
    return LaunchSpec(
        WORKSPACE.root,
        env=script.env,
        links={WORKSPACE.model: weights_entry, WORKSPACE.calibration: calibration_entry},
        files=script.files,
        steps=script.steps,
        output=Output(checkpoint_entry, WORKSPACE.checkpoint, {}),
        signatures=RUNTIME.signatures,
    )


def build_spec(recipe, weights_entry, engine_entry, checkpoint_entry=None):
    script = RUNTIME.build(recipe, WORKSPACE)
    tokenizer = Copy(WORKSPACE.model, WORKSPACE.tokenizer, ["config.json", "token*.json"])
    return LaunchSpec(
        WORKSPACE.root,
        links={WORKSPACE.model: weights_entry}
        | ({WORKSPACE.checkpoint: checkpoint_entry} if checkpoint_entry else {}),
        files=script.files,
        steps=script.steps,
        output=Output(engine_entry, WORKSPACE.stored, {}, [tokenizer]),
        signatures=RUNTIME.signatures,
    )


def server_spec(recipe, serving, ports, engine_entry, kv_cache_tokens=None, adapter_entries=()):
    script = RUNTIME.prepare_server(recipe, serving, WORKSPACE, kv_cache_tokens, len(adapter_entries))
    adapters = {WORKSPACE.adapter(number): entry for number, entry in enumerate(adapter_entries, 1)}
    return LaunchSpec(
        WORKSPACE.root,
        env=script.env,
        links={WORKSPACE.stored: engine_entry} | adapters,
        folders=script.folders,
        files=script.files,
        steps=script.steps,
        server=Server(RUNTIME.server_command(recipe, serving, WORKSPACE, ports), ports.openai, recipe.nodes),
        signatures=RUNTIME.signatures,
    )
