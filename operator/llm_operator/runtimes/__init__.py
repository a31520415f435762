"""The backends. Other packages ask what one can do, and not which one it is."""

import importlib

from llm_operator.api.plan import Backend
from llm_operator.runtimes.capabilities import CAPABILITIES
from llm_operator.runtimes.protocol import Runtime, TritonRuntime

# What `backend: auto` chooses from. planning.backend_order has the order.
AUTOMATIC = tuple(backend for backend, capabilities in CAPABILITIES.items() if capabilities.uses_gpu)


def runtime_for(backend: Backend) -> Runtime:
    runtime: Runtime = importlib.import_module(f"{__name__}.{backend}").RUNTIME
    return runtime


def triton_runtime_for(backend: Backend) -> TritonRuntime:
    runtime: TritonRuntime = importlib.import_module(f"{__name__}.{backend}").RUNTIME
    return runtime
