"""The tensors of Triton's vLLM backend: text and images in, text out."""

import base64
import json
from typing import Any

from tritonclient.grpc import InferInput, InferResult

from llm_operator.runtimes import guided_schemas
from llm_operator.runtimes.capabilities import CAPABILITIES
from llm_operator.runtimes.codec import Delta, Generation, Score, Series, tensor
from llm_operator.runtimes.text_outputs import number, raw_outputs, text
from llm_operator.runtimes.vllm.server import MODEL

_SWITCHES = (
    "stream",
    "exclude_input_in_output",
    "return_finish_reason",
    "return_num_input_tokens",
    "return_num_output_tokens",
)


class VllmCodec:
    capabilities = CAPABILITIES["vllm"]
    model = MODEL
    outputs: tuple[str, ...] = (
        "text_output",
        "finish_reason",
        "num_input_tokens",
        "num_output_tokens",
        "logprobs",
    )
    # The backend passes on only vLLM's counters and histograms.
    active_gauge: Series | None = None
    iteration_gauge: Series | None = Series("vllm:generation_tokens_total", {"model": MODEL})
    kv_cache_gauge: Series | None = None

    def check_schema(self, json_schema: str) -> str | None:
        return guided_schemas.check_schema(json_schema)

    def encode(self, generation: Generation) -> list[InferInput]:
        inputs = [
            tensor("text_input", "BYTES", [generation.prompt.encode()]),
            tensor("sampling_parameters", "BYTES", [json.dumps(_parameters(generation)).encode()]),
            *(tensor(name, "BOOL", [True]) for name in _SWITCHES),
        ]
        if generation.logprobs:
            inputs.append(tensor("return_logprobs", "BOOL", [True]))
        if generation.images:
            inputs.append(tensor("image", "BYTES", [base64.b64encode(image) for image in generation.images]))
        return inputs

    def decode(self, result: InferResult) -> Delta:
        """A response holds what is new. Its count includes an end token, and its text does not."""
        outputs = raw_outputs(result)
        ended = text(outputs["finish_reason"]) == "stop"
        return Delta(
            text=text(outputs["text_output"]),
            text_tokens=number(outputs["num_output_tokens"]) - ended,
            prompt_tokens=number(outputs["num_input_tokens"]),
            scores=[*map(_score, json.loads(text(outputs["logprobs"])))] if "logprobs" in outputs else (),
        )


def _score(candidates: dict[str, Any]) -> Score:
    """The chosen token comes first, whether or not it is among the likeliest."""
    scores = [Score(int(token), each["logprob"]) for token, each in candidates.items()]
    return scores[0]._replace(top=sorted(scores, key=lambda score: -score.logprob))


def _parameters(generation: Generation) -> dict[str, Any]:
    sampling = generation.sampling
    parameters: dict[str, Any] = {
        "max_tokens": generation.max_tokens,
        "stop_token_ids": list(generation.end_ids),
        "presence_penalty": sampling.presence_penalty,
        "frequency_penalty": sampling.frequency_penalty,
        "temperature": 0.0,
    }
    if not sampling.greedy:
        parameters |= {"temperature": sampling.temperature, "top_p": sampling.top_p, "top_k": sampling.top_k}
    if sampling.seed is not None:
        # To vLLM, -1 is no seed.
        parameters["seed"] = sampling.seed % 2**63
    if generation.adapter:
        parameters["lora_name"] = str(generation.adapter)
    if generation.json_schema:
        # The backend parses this value a second time.
        parameters["structured_outputs"] = json.dumps({"json": generation.json_schema})
    if generation.logprobs:
        parameters["logprobs"] = generation.top_logprobs
    return parameters
