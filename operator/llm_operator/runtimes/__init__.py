"""The backends. Nothing outside this package asks which one it has."""

import importlib
from typing import NamedTuple

from llm_operator.api.facts import ModelFacts
from llm_operator.api.plan import Backend, Dtype
from llm_operator.runtimes.protocol import Runtime


class Traits(NamedTuple):
    """What is known of a GPU backend without the time that loading it takes."""

    least_compute_capability: int
    passes_images: bool = False
    # serving.kvCacheFraction is a share of the whole GPU, and not of what the weights leave.
    budgets_whole_gpu: bool = False
    reports_kv_cache: bool = False
    # Its KV cache keeps to a cap even if the layers' windows differ.
    caps_any_cache: bool = False
    # What `dtype: auto` means with adapters, if they take only one type.
    adapter_dtype: Dtype | None = None
    # Otherwise every adapter has a place on the GPU.
    pages_adapters: bool = False
    # It uses an FP8 KV cache unasked if the model is published with scales for one.
    takes_published_kv_cache: bool = False
    # It fails on RoPE settings that are nested by layer type.
    needs_flat_rope: bool = False


TRAITS: dict[Backend, Traits] = {
    "tensorrt": Traits(80, reports_kv_cache=True, adapter_dtype="float16", pages_adapters=True),
    "pytorch": Traits(80, takes_published_kv_cache=True),
    "vllm": Traits(75, passes_images=True, budgets_whole_gpu=True, caps_any_cache=True, needs_flat_rope=True),
}
# What `backend: auto` tries, in order.
AUTOMATIC = tuple(TRAITS)
# These keep that order, although TensorRT-LLM then serves only their text.
_TEXT_FIRST = ("Llama4ForConditionalGeneration",)


def automatic_order(facts: ModelFacts) -> list[Backend]:
    for_images = facts.takes_images and facts.architecture not in _TEXT_FIRST
    return sorted(AUTOMATIC, key=lambda backend: for_images and not TRAITS[backend].passes_images)


def runtime_for(backend: Backend) -> Runtime:
    runtime: Runtime = importlib.import_module(f"{__name__}.{backend}").RUNTIME
    return runtime
