"""The Triton model repository, filled from the image's own templates, and the command that serves it."""

from llm_operator.api.frontend import Ports
from llm_operator.api.serving import Serving
from llm_operator.portable.launch import Step, node
from llm_operator.runtimes import triton
from llm_operator.runtimes.protocol import Recipe, Script, Workspace
from llm_operator.runtimes.tensorrt import encoder_decoder, image_scripts, lookahead, lora, offload
from llm_operator.runtimes.tensorrt.families import attention_windows
from llm_operator.runtimes.tensorrt.quantization.formats import has_fused_attention, has_paged_attention

TEMPLATES = "/app/all_models/inflight_batcher_llm"
FILL_TEMPLATE = "/app/tools/fill_template.py"
TRITONSERVER = "/opt/tritonserver/bin/tritonserver"
ENGINE_MODEL = "tensorrt_llm"

# One graph per batch size seen, of 4 to 10 MB of GPU memory each. Left unset, only one is kept.
MAX_CUDA_GRAPHS = 64

# The backend always sets up the transfer of KV cache to other servers, which none of ours uses. By default
# its two buffers take 1 GiB from each pool of the cache.
ENVIRONMENT = {"TRTLLM_KVCACHE_TRANSFER_BUFFER_SIZE": "0B"}

# The leader calls each worker itself, and the daemon stays a child of the worker's launcher.
_ACROSS_NODES = [
    "--mca",
    "plm_rsh_no_tree_spawn",
    "1",
    "--mca",
    "routed",
    "direct",
    "--leave-session-attached",
]

Settings = dict[str, str | float]


def max_prompt_tokens(recipe: Recipe, serving: Serving) -> int:
    options = recipe.options
    if recipe.facts.encoder_layers:
        return options.max_seq_len
    chunked = serving.chunked_prefill and has_paged_attention(recipe.facts, options)
    if has_fused_attention(options) and not chunked:
        return min(options.max_seq_len - 1, options.max_num_tokens)
    return options.max_seq_len - 1


def repository_script(
    recipe: Recipe,
    serving: Serving,
    workspace: Workspace,
    kv_cache_tokens: int | None = None,
    adapters: int = 0,
) -> Script:
    repository, models = _repository(workspace), _models(recipe, serving, workspace)
    models[ENGINE_MODEL] |= lora.cache_settings(recipe, workspace, adapters)
    steps, files = lora.conversions(workspace, adapters), dict[str, str]()
    if recipe.nodes > 1:
        # The converters write 8. The backend picks a rank's GPU by it, and refuses a node that has fewer.
        key, gpus = "pretrained_config.mapping.gpus_per_node", recipe.ranks // recipe.nodes
        models[ENGINE_MODEL]["engine_dir"] = amended = f"{workspace.root}/amended"
        amend, files = image_scripts.amending(workspace.engine, amended, {key: gpus}, workspace)
        steps.append(amend)
    # A grammar would see only one of a step's tokens. Without this, the engine refuses guided requests.
    if not (recipe.facts.encoder_layers or recipe.options.speculative):
        program, shipped = image_scripts.shipped("describe_tokenizer.py", workspace)
        info, size = f"{workspace.root}/xgrammar.json", str(recipe.facts.vocab_size)
        steps.append(Step("Describing the tokenizer", ["python3", program, workspace.tokenizer, size, info]))
        files |= shipped
        models[ENGINE_MODEL] |= {"guided_decoding_backend": "xgrammar", "xgrammar_tokenizer_info_path": info}
    if kv_cache_tokens is not None:
        # The backend takes the smaller of this and its fraction of the free memory.
        models[ENGINE_MODEL]["max_tokens_in_paged_kv_cache"] = kv_cache_tokens
    copy = Step(
        "Copying the templates", ["cp", "-R", *(f"{TEMPLATES}/{name}" for name in models), repository]
    )
    fills = [
        Step(
            f"Filling the template of {name}",
            ["python3", FILL_TEMPLATE, "-i", f"{repository}/{name}/config.pbtxt", _substitutions(settings)],
        )
        for name, settings in models.items()
    ]
    # Triton loads no model that lacks a version folder, even one with no files.
    folders = [f"{repository}/{name}/1" for name in models]
    return Script(steps=[*steps, copy, *fills], folders=folders, files=files, env=ENVIRONMENT)


def command(
    recipe: Recipe,
    serving: Serving,
    workspace: Workspace,
    ports: Ports,
    kv_cache_tokens: int | None = None,
    adapters: int = 0,
) -> list[str]:
    flags = triton.base_command_flags(_repository(workspace), ports, serving)
    server = [TRITONSERVER, *flags, "--disable-auto-complete-config"]
    if recipe.ranks == 1:
        return server
    server += triton.own_gpu_flags(recipe.ranks // recipe.nodes)
    # Open MPI counts cores as slots, and would pin each rank with all its threads to one.
    argv = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
    argv += _ACROSS_NODES if recipe.nodes > 1 else []
    for rank in range(recipe.ranks):
        argv += [":"] if rank else []
        # The ranks of one pipeline stage are neighbours.
        argv += ["--host", node(rank * recipe.nodes // recipe.ranks)] if recipe.nodes > 1 else []
        argv += ["-n", "1", *server, f"--backend-config=python,shm-region-prefix-name=prefix{rank}_"]
        # The other ranks never finish loading this model: they work for rank 0, and open no port.
        argv += ["--model-control-mode=explicit", f"--load-model={ENGINE_MODEL}"] if rank else []
    return argv


def _repository(workspace: Workspace) -> str:
    return f"{workspace.root}/repository"


def _models(recipe: Recipe, serving: Serving, workspace: Workspace) -> dict[str, Settings]:
    """fill_template.py refuses a key that its template lacks, so each model gets only its own."""
    batch: Settings = {"triton_max_batch_size": recipe.options.max_batch_size}
    tokenizer: Settings = {"tokenizer_dir": workspace.tokenizer}
    logits: Settings = {"logits_datatype": "TYPE_FP32"}
    engine = batch | logits | _engine_settings(recipe, serving, workspace)
    # The ensemble starts every decoder with the padding token, which is right for T5 alone.
    if recipe.facts.encoder_layers and not encoder_decoder.is_t5(recipe.facts):
        return {ENGINE_MODEL: engine}
    return {
        "preprocessing": batch | tokenizer | {"preprocessing_instance_count": 1, "add_special_tokens": True},
        ENGINE_MODEL: engine,
        "postprocessing": batch
        | tokenizer
        | {"postprocessing_instance_count": 1, "skip_special_tokens": True},
        "ensemble": batch | logits,
    }


def _engine_settings(recipe: Recipe, serving: Serving, workspace: Workspace) -> Settings:
    options, paged = recipe.options, has_paged_attention(recipe.facts, recipe.options)
    settings: Settings = {
        "triton_backend": "tensorrtllm",
        "engine_dir": workspace.engine,
        "decoupled_mode": True,
        "batching_strategy": "inflight_fused_batching",
        # max_utilization would break guided answers when it pauses them. The frontend bounds what is reserved.
        "batch_scheduler_policy": "guaranteed_no_evict",
        "exclude_input_in_output": True,
        # Normalized over the top k, every greedy token would have a logprob of 0.
        "normalize_log_probs": False,
        "max_beam_width": options.max_beam_width,
        "max_queue_delay_microseconds": 0,
        # All that the frontend admits may be queued at once, behind as many that were cancelled
        # but not yet noticed. So the bound is met only by native clients.
        "max_queue_size": 2 * (options.max_batch_size + serving.max_queue),
        "kv_cache_free_gpu_mem_fraction": serving.kv_cache_fraction,
        "enable_kv_cache_reuse": paged and serving.prefix_cache,
        "enable_chunked_context": paged and serving.chunked_prefill,
        "cuda_graph_mode": bool(serving.cuda_graphs),
        # Unused inputs, but the template does not parse without their types. The ensemble's are FP16.
        "encoder_input_features_data_type": "TYPE_FP16",
        "prompt_embedding_table_data_type": "TYPE_FP16",
    }
    if serving.kv_cache_offload:
        settings["kv_cache_host_memory_bytes"] = offload.rank_bytes(recipe, serving)
    if options.speculative:
        settings |= lookahead.engine_settings(options.speculative)
    if serving.cuda_graphs:
        settings["cuda_graph_cache_size"] = min(options.max_batch_size, MAX_CUDA_GRAPHS)
    if windows := attention_windows(recipe.facts, options.max_seq_len):
        settings["max_attention_window_size"] = ",".join(map(str, windows))
    if recipe.facts.encoder_layers:
        settings |= encoder_decoder.engine_settings(workspace)
    return settings


def _substitutions(settings: Settings) -> str:
    def text(value: str | float) -> str:
        return str(value).lower() if isinstance(value, bool) else str(value).replace(",", "\\,")

    return ",".join(f"{key}:{text(value)}" for key, value in settings.items())
