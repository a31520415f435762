"""Runs the `n` choices of one request on Triton concurrently, and turns their text into events."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace

from llm_operator.frontend.admission import Admitted, LatencyTimer
from llm_operator.frontend.conversation import Chat, Conversation
from llm_operator.frontend.engines.triton import TritonClient
from llm_operator.frontend.events import Arguments, End, Event, Events, Text, ToolCall, Usage
from llm_operator.frontend.output.detokenizer import OutputDecoder
from llm_operator.frontend.output.tool_calls import ToolCallParser
from llm_operator.frontend.usage.meter import UsageMeter
from llm_operator.runtimes.codec import Generation


class Choices:
    """Each choice is a request of its own to the backend."""

    def __init__(
        self,
        triton: TritonClient,
        conversation: Conversation,
        generation: Generation,
        new_decoder: Callable[[], OutputDecoder],
    ) -> None:
        self._triton, self._conversation, self._generation = triton, conversation, generation
        self._new_decoder = new_decoder
        self._decoders: list[OutputDecoder] = []
        self._ended = 0

    def events(self, admitted: Admitted, meter: UsageMeter) -> Events:
        self._decoders = [self._new_decoder() for _ in admitted.timers]
        each = [self._run(index, timer, meter) for index, timer in enumerate(admitted.timers)]
        return each[0] if len(each) == 1 else interleaved(each, admitted.slots)

    async def _run(self, index: int, timer: LatencyTimer, meter: UsageMeter) -> Events:
        decoder, parser, first = self._decoders[index], self._tool_parser(), True
        take_logprobs = decoder.take_logprobs if self._generation.logprobs else lambda: ()
        # The parser buffers guided JSON to its end, as it may be a call.
        buffered = bool(parser and self._generation.json_schema)
        streamed = self._conversation.stream and not buffered
        texts = self._triton.generate(self._seeded(index), decoder, timer, meter, streamed=streamed)
        async with contextlib.aclosing(texts):
            async for new in texts:
                text, logprobs = parser.add(new) if parser else new, take_logprobs()
                # Empty events keep a proxy from timing out while a long call is being written.
                if text or logprobs or first or buffered or (parser and parser.buffering):
                    first = False
                    yield Text(index, text, logprobs)
        text, calls = parser.finish() if parser else ("", [])
        for call in calls:
            yield ToolCall(index, call.name)
            yield Arguments(index, call.arguments)
        if (logprobs := take_logprobs()) or text:
            yield Text(index, text, logprobs)
        reason = decoder.finish_reason
        yield End(index, "tool_calls" if calls and reason == "stop" else reason)
        # The last choice to end reports the usage, which spares every token a pass through one more generator.
        self._ended += 1
        if self._ended == len(self._decoders):
            usages = [each.usage for each in self._decoders]
            yield Usage(usages[0].prompt_tokens, sum(usage.completion_tokens for usage in usages))

    def _seeded(self, index: int) -> Generation:
        """With one seed, all choices would be the same."""
        sampling = self._generation.sampling
        if sampling.seed is None:
            return self._generation
        return replace(self._generation, sampling=replace(sampling, seed=sampling.seed + index))

    def _tool_parser(self) -> ToolCallParser | None:
        chat = self._conversation.input
        if not (isinstance(chat, Chat) and chat.tools):
            return None
        return ToolCallParser({tool.name for tool in chat.tools}, parallel=chat.parallel_calls)


async def interleaved(sources: Sequence[Events], concurrency: int) -> Events:
    ready, slots = asyncio.Queue[Event | Exception](len(sources)), asyncio.Semaphore(concurrency)

    async def pump(source: Events) -> None:
        try:
            async with slots, contextlib.aclosing(source):
                async for event in source:
                    await ready.put(event)
        except Exception as error:
            await ready.put(error)

    pumps = [asyncio.create_task(pump(source)) for source in sources]
    try:
        while True:
            if isinstance(event := await ready.get(), Exception):
                raise event
            yield event
            if isinstance(event, Usage):
                return
    finally:
        for task in pumps:
            task.cancel()
        await asyncio.wait(pumps)
