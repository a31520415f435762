"""The token codec, with what only TensorRT-LLM has or needs."""

from tritonclient.grpc import InferInput

from llm_operator.runtimes import guided_schemas
from llm_operator.runtimes.capabilities import CAPABILITIES
from llm_operator.runtimes.codec import Generation, tensor
from llm_operator.runtimes.token_codec import TokenCodec


class TensorRTCodec(TokenCodec):
    capabilities = CAPABILITIES["tensorrt"]

    def check_schema(self, json_schema: str) -> str | None:
        return guided_schemas.check_schema(json_schema)

    def encode(self, generation: Generation) -> list[InferInput]:
        inputs = super().encode(generation)
        if generation.json_schema:
            inputs.append(tensor("guided_decoding_guide_type", "BYTES", [[b"json_schema"]]))
            inputs.append(tensor("guided_decoding_guide", "BYTES", [[generation.json_schema.encode()]]))
        if generation.sampling.beam_width > 1:
            # Ranks beams by their mean logprob, as transformers does. By the sum, the default, short ones win.
            inputs.append(tensor("len_penalty", "FP32", [[1.0]]))
        return inputs

    def encode_stop(self) -> list[InferInput]:
        unused = ("input_ids", "input_lengths", "request_output_len")
        return [tensor("stop", "BOOL", [[True]]), *(tensor(name, "INT32", [[0]]) for name in unused)]
