"""TensorRT-LLM without an engine: the `llmapi` model of NVIDIA's unchanged Triton image."""

from typing import TYPE_CHECKING

from llm_operator.api.plan import Backend
from llm_operator.runtimes.capabilities import CAPABILITIES
from llm_operator.runtimes.engineless import Engineless
from llm_operator.runtimes.protocol import Runtime
from llm_operator.runtimes.pytorch import checks, failures, families, server

if TYPE_CHECKING:
    from llm_operator.runtimes.codec import Codec


class PyTorch(Engineless):
    name: Backend = "pytorch"
    capabilities = CAPABILITIES[name]
    signatures = failures.SIGNATURES

    default_dtype = staticmethod(families.default_dtype)
    check_model = staticmethod(checks.check_model)
    check_split = staticmethod(checks.check_split)
    check_gpu = staticmethod(checks.check_gpu)
    prepare_server = staticmethod(server.repository_script)
    server_command = staticmethod(server.command)
    max_prompt_tokens = staticmethod(server.max_prompt_tokens)

    def codec(self) -> "Codec":
        from llm_operator.runtimes.pytorch.codec import LlmapiCodec

        return LlmapiCodec()


RUNTIME: Runtime = PyTorch()
