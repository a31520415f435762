"""Runs the choices of one request side by side, and turns their text into the parts of an answer."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Callable, Sequence
from dataclasses import replace

from llm_operator.frontend.admission import Admitted, Stopwatch
from llm_operator.frontend.engines.triton import Triton
from llm_operator.frontend.output.detokenizer import Transcript
from llm_operator.frontend.output.tool_calls import CallReader
from llm_operator.frontend.usage.meter import Meter
from llm_operator.openai_api.requests import ChatRequest, GenerationRequest
from llm_operator.openai_api.responses import Part, Usage
from llm_operator.runtimes.codec import Generation

Parts = AsyncGenerator[Part]


class Choices:
    """Each is a request of its own to the backend."""

    def __init__(
        self, request: GenerationRequest, generation: Generation, new_transcript: Callable[[], Transcript]
    ) -> None:
        self._request, self._generation = request, generation
        self._transcripts = [new_transcript() for _ in range(request.n or 1)]

    @property
    def usage(self) -> Usage:
        usages = [transcript.usage for transcript in self._transcripts]
        return Usage(usages[0].prompt_tokens, sum(usage.completion_tokens for usage in usages))

    def parts(self, triton: Triton, admitted: Admitted, meter: Meter) -> Parts:
        """A choice's first part comes with the backend's first response. Closing cancels them all."""
        each = [self._run(index, triton, watch, meter) for index, watch in enumerate(admitted.stopwatches)]
        return each[0] if len(each) == 1 else interleaved(each, admitted.places)

    async def _run(self, index: int, triton: Triton, stopwatch: Stopwatch, meter: Meter) -> Parts:
        transcript, reader, first = self._transcripts[index], self._reader(), True
        scored = transcript.take_tokens if self._generation.logprobs else lambda: None
        # A reader holds guided JSON back to its end, as it may be a call.
        held = bool(reader and self._generation.json_schema)
        streamed = bool(self._request.stream) and not held
        texts = triton.generate(self._seeded(index), transcript, stopwatch, meter, streamed=streamed)
        async with contextlib.aclosing(texts):
            async for new in texts:
                text, tokens = reader.add(new) if reader else new, scored()
                # Empty parts show a proxy that a long call is still being written.
                if text or tokens or first or held or (reader and reader.holding):
                    first = False
                    yield Part(index, text, tokens)
        text, calls = reader.finish() if reader else ("", [])
        reason = transcript.finish_reason
        yield Part(index, text, scored(), calls, "tool_calls" if calls and reason == "stop" else reason)

    def _seeded(self, index: int) -> Generation:
        """With the one seed, all choices would be the same."""
        sampling = self._generation.sampling
        if sampling.seed is None:
            return self._generation
        return replace(self._generation, sampling=replace(sampling, seed=sampling.seed + index))

    def _reader(self) -> CallReader | None:
        request = self._request
        if not (isinstance(request, ChatRequest) and request.offered_tools):
            return None
        names = {tool.function.name for tool in request.offered_tools}
        return CallReader(names, several=request.parallel_tool_calls is not False)


async def interleaved(sources: Sequence[Parts], at_once: int) -> Parts:
    ready, places = asyncio.Queue[Part | Exception](len(sources)), asyncio.Semaphore(at_once)

    async def pump(source: Parts) -> None:
        try:
            async with places, contextlib.aclosing(source):
                async for part in source:
                    await ready.put(part)
        except Exception as error:
            await ready.put(error)

    pumps, ended = [asyncio.create_task(pump(source)) for source in sources], 0
    try:
        while ended < len(sources):
            if isinstance(part := await ready.get(), Exception):
                raise part
            ended += part.reason is not None
            yield part
    finally:
        for task in pumps:
            task.cancel()
        await asyncio.wait(pumps)
