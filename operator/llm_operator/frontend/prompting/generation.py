"""Turns a request into a generation, or refuses it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from llm_operator.api.frontend import FrontendConfig
from llm_operator.frontend.prompting.chat_template import ChatTemplate
from llm_operator.frontend.prompting.guided_decoding import guide_for, guided_field
from llm_operator.frontend.prompting.sampling import PLAIN, choose_sampling
from llm_operator.frontend.prompting.token_injection import Alphabet, Mask
from llm_operator.frontend.prompting.tokenizer import Vocabulary
from llm_operator.frontend.prompting.translation.languages import (
    DEFAULT_FIELDS,
    SOURCE,
    TARGET,
    Direction,
    find_language,
)
from llm_operator.frontend.prompting.translation.seq2seq import Frame
from llm_operator.openai_api.errors import ApiError, invalid, unsupported
from llm_operator.openai_api.images import decode_images
from llm_operator.openai_api.requests import ChatRequest, CompletionRequest, GenerationRequest
from llm_operator.portable.report import Failure
from llm_operator.runtimes.codec import Generation

TOO_LONG = "context_length_exceeded"
_LACKS = dict.fromkeys(
    ("presence_penalty", "frequency_penalty"),
    "cannot apply it to the generated tokens alone, as OpenAI does."
    " Leave it out or send 0, or set spec.backend to vllm.",
)


class Prompt(NamedTuple):
    text: str
    ids: list[int]
    images: Sequence[bytes] = ()


class Prompts:
    def __init__(self, config: FrontendConfig, vocabulary: Vocabulary, lacking: tuple[str, ...]) -> None:
        self._config = config
        self._vocabulary = vocabulary
        self._markers = vocabulary.markers
        self._alphabet = Alphabet(vocabulary.markers)
        self._seq2seq = vocabulary.seq2seq
        self._lacking = lacking
        self._limit = min(config.max_prompt_tokens, config.max_seq_len - (0 if self._seq2seq else 1))
        self.takes_images = config.takes_images and "images" not in lacking
        adapters = {"": 0} | {f":{name}": number for number, name in enumerate(config.adapters, 1)}
        # Every name that a request may give, with the number of its adapter.
        self.models = {name + end: number for end, number in adapters.items() for name in config.model_names}
        self._default_direction = self._check_defaults()

    def chat(self, request: ChatRequest, param: str = "messages") -> Generation:
        images, template = self._images(request), self._template(request)
        guide = guide_for(request, template.arguments_key if template else None)
        if self._seq2seq:
            prompt = self._framed(request.last_user_text(), self._direction(request), param, raw=False)
        elif template:
            tools = [tool.for_template() for tool in request.offered_tools]
            messages = request.for_template(all_in_parts=template.needs_parts)
            try:
                prompt = self._rendered(template, messages, tools, param)._replace(images=images)
            except RecursionError:
                raise invalid(param, "a tool's schema or a call is nested too deep. Flatten it.") from None
        else:
            raise invalid(param, "this model has no chat template. Send a prompt to /v1/completions.")
        generation = self._generation(
            request, prompt, param, request.max_completion_tokens or request.max_tokens
        )
        if guide is None:
            return generation
        self._check_feature(generation, "json_schema", guided_field(request), "guided decoding")
        return replace(generation, json_schema=guide)

    def completion(self, request: CompletionRequest, param: str = "prompt") -> Generation:
        """Only in the field `prompt` does a spelled marker become that token."""
        given, raw = request.single_prompt(), param == "prompt"
        if not isinstance(given, str):
            prompt = self._from_ids(request, given, param)
        elif self._seq2seq:
            prompt = self._framed(given, self._direction(request), param, raw=raw)
        else:
            prompt = Prompt(given, self._encode(given, param, add_special_tokens=True, raw=raw))
        return self._generation(request, prompt, param, request.max_tokens)

    def _check_defaults(self) -> Direction:
        """Defaults that would fail every request stop the replica, so the revision before it stays."""
        defaults, widest = self._config.defaults, self._config.max_beam_width
        if (defaults.beam_width or 1) > widest:
            message = f"spec.serving.defaults.beamWidth is over spec.engine.maxBeamWidth, which is {widest}."
            raise Failure("InvalidDefaults", f"{message} Make them agree.")
        try:
            direction = self._find(defaults.source_language, defaults.target_language)
            if self._seq2seq and all(direction):
                self._seq2seq.frame(direction)
        except ApiError as error:
            param = error.param or TARGET
            message = f"spec.serving.defaults.{DEFAULT_FIELDS[param]}{str(error).removeprefix(param)}"
            raise Failure("InvalidDefaults", message) from None
        return direction

    def _direction(self, request: GenerationRequest) -> Direction:
        asked, default = self._find(request.source_language, request.target_language), self._default_direction
        return Direction(asked.source or default.source, asked.target or default.target)

    def _find(self, source: str | None, target: str | None) -> Direction:
        sources, targets = (self._seq2seq.sources, self._seq2seq.targets) if self._seq2seq else ((), ())
        return Direction(
            None if source is None else find_language(source, sources, SOURCE),
            None if target is None else find_language(target, targets, TARGET),
        )

    def _template(self, request: ChatRequest) -> ChatTemplate | None:
        vocabulary = self._vocabulary
        if not (param := request.first_use_of_tools()):
            return vocabulary.template
        if not vocabulary.tool_template:
            cause = "this model's chat template has no tool calls in the Llama 3 or Hermes format"
            raise unsupported(param, f"{cause}. Leave tools out, or use another model.")
        return vocabulary.tool_template

    def _images(self, request: ChatRequest) -> list[bytes]:
        if not (urls := request.image_urls()):
            return []
        template = self._vocabulary.template
        if not self._config.takes_images:
            cause = "this model takes no images"
        elif not self.takes_images:
            cause = f"the {self._config.backend} backend takes no images"
        elif not (template and template.shows_images):
            cause = "this model's chat template has no place for images"
        else:
            return decode_images(urls)
        raise unsupported(next(iter(urls)), f"{cause}. Send only text.")

    def _from_ids(self, request: GenerationRequest, ids: list[int], param: str) -> Prompt:
        if not all(0 <= token < self._vocabulary.size for token in ids):
            raise invalid(param, f"token ids must be from 0 to {self._vocabulary.size - 1}.")
        for name in self._seq2seq.written_into_prompt() if self._seq2seq else ():
            if getattr(request, name) is not None:
                raise invalid(name, "token ids reach the model as they are. Leave it out, or send text.")
        return Prompt(self._vocabulary.tokenizer.decode(ids[: self._limit], skip_special_tokens=False), ids)

    def _rendered(
        self, template: ChatTemplate, messages: list[dict[str, Any]], tools: list[dict[str, Any]], param: str
    ) -> Prompt:
        """With the ids that `transformers` gives, unless they hold a marker that the client spelled."""
        text = template.render(messages, tools)
        # The template has written any beginning-of-text token itself.
        ids = self._encode(text, param, add_special_tokens=False, raw=True)
        self._check_length(len(ids), param)
        mask = Mask(self._alphabet, text)
        hidden = [*map(mask.message, messages)], [*map(mask.tool, tools)]
        masked = template.render(*hidden) if mask.hides_anything else text
        own = self._markers.find(masked)
        if not self._markers.are_only(own, ids):
            ids = self._markers.encode(mask.lifted(self._markers.keep(masked, own)))
        return Prompt(text, ids)

    def _framed(self, text: str, direction: Direction, param: str, *, raw: bool) -> Prompt:
        if not text.strip():
            raise invalid(param, "the prompt is empty.")
        prefix, around = self._seq2seq.frame(direction) if self._seq2seq else Frame()
        ids = self._encode(prefix + text, param, add_special_tokens=around is None, raw=raw)
        return Prompt(prefix + text, [*around[0], *ids, *around[1]] if around else ids)

    def _encode(self, text: str, param: str, *, add_special_tokens: bool, raw: bool) -> list[int]:
        if self._vocabulary.is_far_longer(text, self._limit):
            raise invalid(
                param, f"the prompt is over the limit of {self._limit} tokens. Shorten it.", TOO_LONG
            )
        encode = self._vocabulary.encode if raw else self._markers.encode
        return encode(text, add_special_tokens=add_special_tokens)

    def _check_length(self, length: int, param: str) -> None:
        if not length:
            raise invalid(param, "the prompt is empty.")
        if length > self._limit:
            message = f"the prompt has {length} tokens, over the limit of {self._limit} tokens. Shorten it."
            raise invalid(param, message, TOO_LONG)

    def _generation(
        self, request: GenerationRequest, prompt: Prompt, param: str, asked: int | None
    ) -> Generation:
        direction, length = self._direction(request), len(prompt.ids)
        decoder_ids = self._seq2seq.decoder_ids(direction) if self._seq2seq else ()
        self._check_length(length, param)
        generation = Generation(
            # A backend that takes text tokenizes it again.
            prompt.text.removeprefix(self._vocabulary.added_bos),
            prompt.ids,
            self._max_tokens(asked, len(decoder_ids or prompt.ids)),
            self._vocabulary.end_ids,
            choose_sampling(request, self._config, prefers_greedy=bool(self._seq2seq)),
            decoder_ids,
            self.models.get(request.model, 0),
            prompt.images,
            logprobs=request.alternatives is not None,
            top_logprobs=request.alternatives or 0,
        )
        self._check_backend(generation)
        if generation.logprobs:
            self._check_feature(generation, "logprobs", "logprobs", "logprobs")
        if generation.top_logprobs:
            field = "top_logprobs" if isinstance(request, ChatRequest) else "logprobs"
            self._check_feature(generation, "top_logprobs", field, "logprobs of tokens that were not chosen")
        return generation

    def _check_feature(self, generation: Generation, feature: str, param: str, words: str) -> None:
        if feature in self._lacking:
            raise unsupported(param, f"the {self._config.backend} backend has no {words}. Leave it out.")
        if generation.decoder_ids:
            raise unsupported(param, f"an encoder-decoder model has no {words}. Leave it out.")
        if generation.sampling.beam_width > 1:
            raise unsupported(param, f"a beam search has no {words}. Leave it out, or set beam_width to 1.")

    def _max_tokens(self, asked: int | None, taken: int) -> int:
        context = self._config.max_seq_len
        room = context - taken
        if asked and asked > room:
            start = f"the decoder's {taken} first" if self._seq2seq else f"the prompt's {taken}"
            cause = f"{asked} and {start} tokens exceed the context of {context} tokens"
            raise invalid("max_tokens", f"{cause}. Ask for at most {room}.", TOO_LONG)
        return asked or min(self._config.defaults.max_tokens or room, room)

    def _check_backend(self, generation: Generation) -> None:
        backend = f"the {self._config.backend} backend"
        if generation.adapter and "adapter" in self._lacking:
            raise unsupported("model", f"{backend} takes no adapters. Ask for the base model.")
        if generation.decoder_ids and "decoder_ids" in self._lacking:
            raise unsupported("model", f"{backend} runs no encoder-decoder model. Change spec.backend.")
        for name in self._lacking:
            if getattr(generation.sampling, name, None) != getattr(PLAIN, name, None):
                raise unsupported(name, f"{backend} {_LACKS.get(name, 'does not support it. Leave it out.')}")
