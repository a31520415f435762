"""Passes one answer on to its client, all but its last bytes."""

import contextlib
import time

from aiohttp import web

from llm_operator.gateway.accounting import Record
from llm_operator.gateway.balancing.upstream import BROKEN, Answer
from llm_operator.gateway.content_filter.matching import Filter
from llm_operator.gateway.content_filter.responses import Denied, Screen, screen_whole
from llm_operator.gateway.dialects.requests import Call
from llm_operator.gateway.dialects.responses import Events, bad_answer, refusal_in, usage_in
from llm_operator.gateway.memory_budget import Share
from llm_operator.gateway.response_cache import MAX_ENTRY_BYTES
from llm_operator.openai_api.errors import ApiError
from llm_operator.openai_api.responses import DONE, event

STREAM_HEADERS = {"Content-Type": "text/event-stream", "Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
_ERROR_EVENT = b'data: {"error"'


class Relay:
    """The last bytes wait for the books to close, so that a client's next request finds them right."""

    def __init__(
        self,
        request: web.BaseRequest,
        headers: dict[str, str],
        call: Call,
        record: Record,
        memory: Share,
        content_filter: Filter | None,
    ) -> None:
        self._request, self._headers, self._call, self._record = request, headers, call, record
        self._memory, self._filter = memory, content_filter
        self._events = Events()
        self._copy: bytearray | None = None
        self._rest_paid = 0
        self._stream: web.StreamResponse | None = None
        self._status, self._ending = 200, b""
        self._denier: Screen | None = None

    @property
    def events(self) -> int:
        return self._events.count

    async def pass_on(self, answer: Answer, *, keep_copy: bool = False) -> bytes | None:
        """Returns the copy, if the answer was whole and was let through."""
        if not self._call.stream:
            return await self._whole(answer.first)
        self._copy = bytearray() if keep_copy else None
        screen = Screen(self._filter, self._memory) if self._filter else None
        try:
            await self._pump(answer, screen)
        except Denied:
            self._record.filtered, self._copy, self._denier = "answer", None, screen
        except ApiError as error:
            if self._stream is None:
                raise
            self._status, self._ending, self._copy = error.status, event(error.body()), None
            self._record.note_error(error)
        return bytes(self._copy) if self._copy else None

    async def finish(self) -> web.StreamResponse:
        if self._denier:
            self._ending = self._denier.cut_off(self._call, self._record.usage) + DONE
        if self._call.stream:
            response = self._stream or await self._open_stream()
            await response.write_eof(self._ending)
        else:
            response = web.Response(body=self._ending, headers=self._headers, content_type="application/json")
            await response.prepare(self._request)
            await response.write_eof()
        self._record.status = self._status
        return response

    def _note_usage(self, data: bytes) -> None:
        self._record.usage, self._record.estimated = usage_in(data), False

    async def _whole(self, body: bytes) -> bytes | None:
        self._note_usage(body)
        instead = self._filter and await screen_whole(
            self._filter, self._call.path, body, self._record.usage, self._memory
        )
        if instead:
            self._record.filtered = "answer"
        self._ending = instead or body
        return None if instead else body

    async def _open_stream(self) -> web.StreamResponse:
        self._stream = web.StreamResponse(headers=self._headers | STREAM_HEADERS)
        self._record.first_byte_seconds = time.monotonic() - self._record.started
        await self._stream.prepare(self._request)
        return self._stream

    async def _pump(self, answer: Answer, screen: Screen | None) -> None:
        events, data, whole = self._events, answer.first, b""
        while data:
            whole = events.take(data)
            if events.rest or self._copy is not None:
                self._keep(data)
            if events.usage_event:
                self._note_usage(events.usage_event)
            if passed := await screen.let_through(whole) if screen else whole:
                await (self._stream or await self._open_stream()).write(passed)
            if events.usage_event:
                await self._end(answer, screen, events.usage_event)
                return
            try:
                data = await answer.rest.readany()
            except BROKEN:
                break
        if screen or _ERROR_EVENT not in whole:
            raise bad_answer("broke off its answer")
        self._status, self._copy = 502, None
        with contextlib.suppress(ApiError):
            self._record.note_error(refusal_in(500, whole[whole.index(_ERROR_EVENT) :]))

    async def _end(self, answer: Answer, screen: Screen | None, usage_event: bytes) -> None:
        held = await screen.finish() if screen else b""
        self._ending = held + (usage_event if self._call.wants_usage else b"") + DONE
        if not answer.rest.is_eof():
            # Only a connection that was read to its end is used again.
            with contextlib.suppress(*BROKEN):
                await answer.rest.readany()

    def _keep(self, data: bytes) -> None:
        unpaid = max(0, len(self._events.rest) - self._rest_paid)
        self._rest_paid += unpaid
        if self._copy is not None:
            if self._events.size <= MAX_ENTRY_BYTES:
                with contextlib.suppress(ApiError):  # the stream matters more than its copy
                    self._memory.take(unpaid + len(data))
                    self._copy += data
                    return
            self._memory.give_back(len(self._copy))
            self._copy = None
        if unpaid:
            self._memory.take(unpaid)
