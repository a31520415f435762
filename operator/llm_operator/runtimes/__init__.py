"""The backends. Other packages ask what one can do, and not which one it is."""

import importlib

from llm_operator.api.facts import ModelFacts
from llm_operator.api.plan import Backend
from llm_operator.runtimes.capabilities import CAPABILITIES
from llm_operator.runtimes.protocol import Runtime, TritonRuntime

# What `backend: auto` tries, in order.
AUTOMATIC = tuple(backend for backend, capabilities in CAPABILITIES.items() if capabilities.uses_gpu)
# These keep that order, although TensorRT-LLM then serves only their text.
_TEXT_FIRST = ("Llama4ForConditionalGeneration",)


def automatic_order(facts: ModelFacts) -> list[Backend]:
    for_images = facts.takes_images and facts.architecture not in _TEXT_FIRST
    return sorted(AUTOMATIC, key=lambda backend: for_images and not CAPABILITIES[backend].supports("images"))


def runtime_for(backend: Backend) -> Runtime:
    runtime: Runtime = importlib.import_module(f"{__name__}.{backend}").RUNTIME
    return runtime


def triton_runtime_for(backend: Backend) -> TritonRuntime:
    runtime: TritonRuntime = importlib.import_module(f"{__name__}.{backend}").RUNTIME
    return runtime
