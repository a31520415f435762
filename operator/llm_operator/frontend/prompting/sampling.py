"""The sampling parameters, from a request and the deployment's defaults."""

from dataclasses import replace
from typing import TypeVar

from llm_operator.api.frontend import FrontendConfig
from llm_operator.frontend.conversation import Conversation
from llm_operator.openai_api.errors import invalid, unsupported
from llm_operator.runtimes.capabilities import GREEDY_SPECULATION
from llm_operator.runtimes.codec import Sampling

Value = TypeVar("Value")
NEUTRAL = Sampling()


def choose_sampling(request: Conversation, config: FrontendConfig, *, prefers_greedy: bool) -> Sampling:
    sampling = _with_defaults(request, config, prefers_greedy=prefers_greedy)
    if config.speculative not in GREEDY_SPECULATION or sampling.greedy:
        return sampling
    if _asks_to_sample(request):
        field = "temperature" if request.temperature else "top_k" if request.top_k else "top_p"
        cause = f"this model uses {config.speculative} decoding, which does not sample"
        raise unsupported(field, f"{cause}. Set temperature to 0, or remove spec.engine.speculative.")
    return replace(sampling, temperature=0.0)


def _with_defaults(request: Conversation, config: FrontendConfig, *, prefers_greedy: bool) -> Sampling:
    defaults = config.defaults
    narrowed = any((request.top_p, request.top_k, defaults.top_p, defaults.top_k))
    temperature = 0.0 if prefers_greedy and not narrowed else NEUTRAL.temperature
    return Sampling(
        temperature=_first(request.temperature, defaults.temperature, temperature),
        top_p=_first(request.top_p, defaults.top_p, NEUTRAL.top_p),
        top_k=_first(request.top_k, defaults.top_k, NEUTRAL.top_k),
        seed=request.seed,
        presence_penalty=request.presence_penalty or 0.0,
        frequency_penalty=request.frequency_penalty or 0.0,
        beam_width=_beam_width(request, config),
    )


def _beam_width(request: Conversation, config: FrontendConfig) -> int:
    samples = _asks_to_sample(request)
    if request.beam_width is None:
        return 1 if samples else config.defaults.beam_width or 1
    if request.beam_width > config.max_beam_width:
        cause = f"{request.beam_width} is over this model's limit of {config.max_beam_width}"
        raise invalid("beam_width", f"{cause}. Ask for less, or raise spec.engine.maxBeamWidth.")
    if request.beam_width > 1 and samples:
        raise invalid("beam_width", "a beam search does not sample. Leave out temperature, top_p and top_k.")
    return request.beam_width


def _asks_to_sample(request: Conversation) -> bool:
    given = Sampling(
        _first(request.temperature, NEUTRAL.temperature),
        _first(request.top_p, NEUTRAL.top_p),
        _first(request.top_k, NEUTRAL.top_k),
    )
    return not given.greedy and (request.temperature is not None or given != NEUTRAL)


def _first(*values: Value | None) -> Value:
    return next(value for value in values if value is not None)
