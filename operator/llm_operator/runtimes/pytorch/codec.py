"""The tensors of TensorRT-LLM's `llmapi` model: text in, text out."""

from tritonclient.grpc import InferInput, InferResult

from llm_operator.runtimes.capabilities import CAPABILITIES
from llm_operator.runtimes.codec import Delta, Generation, Series, tensor
from llm_operator.runtimes.pytorch.server import MODEL
from llm_operator.runtimes.text_outputs import raw_outputs, text


class LlmapiCodec:
    """The model has no input for end tokens. It takes them from the tokenizer and generation_config.json."""

    capabilities = CAPABILITIES["pytorch"]
    model = MODEL
    outputs: tuple[str, ...] = ("text_output", "finish_reason")
    # The model exports no metrics of its own.
    active_gauge: Series | None = None
    iteration_gauge: Series | None = None
    kv_cache_gauge: Series | None = None

    def check_schema(self, json_schema: str) -> str | None:
        return None

    def encode(self, generation: Generation) -> list[InferInput]:
        sampling = generation.sampling
        inputs = [
            tensor("text_input", "BYTES", [generation.prompt.encode()]),
            tensor("streaming", "BOOL", [True]),
            tensor("return_finish_reason", "BOOL", [True]),
            tensor("sampling_param_exclude_input_from_output", "BOOL", [True]),
            tensor("sampling_param_max_tokens", "INT32", [generation.max_tokens]),
        ]
        if sampling.greedy:
            return [*inputs, tensor("sampling_param_top_k", "INT32", [1])]
        # Always sent: with none of them, it is greedy.
        return [
            *inputs,
            tensor("sampling_param_temperature", "FP32", [sampling.temperature]),
            tensor("sampling_param_top_k", "INT32", [sampling.top_k]),
            tensor("sampling_param_top_p", "FP32", [sampling.top_p]),
        ]

    def decode(self, result: InferResult) -> Delta:
        """Each token brings one response, with all the text so far. The last token may be an end token."""
        outputs = raw_outputs(result)
        so_far, reason = text(outputs["text_output"]), text(outputs["finish_reason"])
        if reason == "None":
            # The next token may complete the character.
            so_far = so_far.rstrip("\N{REPLACEMENT CHARACTER}")
        return Delta(text=so_far, text_tokens=int(reason != "stop"), cumulative=True)
