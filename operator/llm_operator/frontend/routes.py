"""The OpenAI port."""

import asyncio
import contextlib
import logging
import time
import traceback
import weakref
from functools import partial

from aiohttp import web
from aiohttp.typedefs import Handler
from msgspec.json import encode
from msgspec.structs import asdict

from llm_operator.api.frontend import PRIORITY_HEADER, REQUEST_ID_HEADER, FrontendConfig
from llm_operator.frontend.admission import Admitted, Traffic
from llm_operator.frontend.engines.triton import Triton
from llm_operator.frontend.error_log import id_of, log_refusal
from llm_operator.frontend.output.choices import Choices, Parts
from llm_operator.frontend.output.detokenizer import Transcript
from llm_operator.frontend.prompting.generation import Prompts
from llm_operator.frontend.prompting.tokenizer import Vocabulary
from llm_operator.frontend.shared_counters import Phase
from llm_operator.frontend.usage.meter import Meter
from llm_operator.openai_api.errors import ApiError, invalid
from llm_operator.openai_api.images import MAX_ENCODED_BYTES, MAX_IMAGE_MIB
from llm_operator.openai_api.requests import ChatRequest, CompletionRequest, Message, PredictRequest, parse
from llm_operator.openai_api.responses import (
    ChatReply,
    CompletionReply,
    Part,
    Reply,
    event,
    joined,
    model_card,
)

log = logging.getLogger(__name__)

SMALLEST_BODY_LIMIT = 4 << 20
BODY_BYTES_PER_TOKEN = 32
CLIENT_LEFT = 499  # nginx's code; it appears only in the metrics
# kube-proxy balances connections, so a client that keeps one would never reach a new replica.
CONNECTION_SECONDS = 10.0
# How a stream ended that had begun with a 200.
OUTCOME = web.RequestKey("outcome", int)
METER = web.RequestKey("meter", Meter)
STREAM_HEADERS = {"Content-Type": "text/event-stream", "Cache-Control": "no-cache", "X-Accel-Buffering": "no"}


class Routes:
    def __init__(
        self,
        config: FrontendConfig,
        vocabulary: Vocabulary,
        prompts: Prompts,
        triton: Triton,
        traffic: Traffic,
    ) -> None:
        self._names = prompts.models
        self._max_seq_len = config.max_seq_len
        self._body_limit = max(SMALLEST_BODY_LIMIT, BODY_BYTES_PER_TOKEN * config.max_seq_len)
        if prompts.takes_images:
            self._body_limit += MAX_ENCODED_BYTES
        self._vocabulary = vocabulary
        self._prompts = prompts
        self._triton = triton
        self._traffic = traffic
        self._started = int(time.time())
        # aiohttp has one task for each connection.
        self._first_used = weakref.WeakKeyDictionary[asyncio.Task[None], float]()

    def application(self) -> web.Application:
        app = web.Application(middlewares=[self._account], client_max_size=self._body_limit)
        app.on_response_prepare.extend([self._close_when_due, _name_the_request])
        app.router.add_post("/v1/chat/completions", self._chat)
        app.router.add_post("/v1/completions", self._completion)
        app.router.add_post("/predict", self._predict)
        app.router.add_get("/v1/models", self._models)
        app.router.add_get("/v1/models/{name:.+}", self._model)
        return app

    @web.middleware
    async def _account(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        self._first_used.setdefault(request.task, time.monotonic())
        status = CLIENT_LEFT
        try:
            with self._traffic.exchange(is_work=request.method == "POST"):
                with self._traffic.metering(id_of(request)) as request[METER]:
                    response = await self._answer_or_refuse(request, handler)
                # aiohttp would send it later, when a drain no longer waits for it.
                with contextlib.suppress(ConnectionError):
                    await response.prepare(request)
                    await response.write_eof()
            status = request.get(OUTCOME, response.status)
            return response
        finally:
            if not _is_batch(request):
                self._traffic.tallies.own.codes[status] += 1

    async def _answer_or_refuse(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            return await handler(request)
        except ApiError as error:
            return _refusal(request, error)
        except web.HTTPRequestEntityTooLarge:
            images = f" Images may have {MAX_IMAGE_MIB} MiB in all." if self._prompts.takes_images else ""
            return _refusal(
                request, ApiError(413, f"The body is over the limit of {self._body_limit} bytes.{images}")
            )
        except web.HTTPMethodNotAllowed as error:
            allowed = ", ".join(sorted(error.allowed_methods))
            response = _refusal(request, ApiError(405, f"This route takes {allowed}, not {error.method}."))
            response.headers["Allow"] = allowed
            return response
        except web.HTTPNotFound:
            routes = "/v1/chat/completions, /v1/completions, /v1/models and /predict"
            return _refusal(request, ApiError(404, f"No such route. There are {routes}.", code="unknown_url"))
        except web.RequestPayloadError:
            return _refusal(
                request, ApiError(400, "The body does not match its Content-Encoding or its length.")
            )
        except Exception as error:
            # Without its message, which may quote a prompt.
            places = "".join(traceback.format_tb(error.__traceback__))
            log.error("Request %s failed with %s:\n%s", id_of(request), type(error).__name__, places)
            return _refusal(request, ApiError(500, "The frontend failed; its log has the cause."))

    async def _close_when_due(self, request: web.Request, response: web.StreamResponse) -> None:
        now, draining = time.monotonic(), self._traffic.tallies.orders.phase != Phase.SERVING
        if draining or now - self._first_used.get(request.task, now) > CONNECTION_SECONDS:
            response.force_close()
            response.headers["Connection"] = "close"

    async def _models(self, request: web.Request) -> web.Response:
        cards = [model_card(name, self._started) for name in self._names]
        return _json(encode({"object": "list", "data": cards}))

    async def _model(self, request: web.Request) -> web.Response:
        self._check_name(request.match_info["name"])
        return _json(encode(model_card(request.match_info["name"], self._started)))

    async def _chat(self, request: web.Request) -> web.StreamResponse:
        data = await request.read()
        body = parse(data, ChatRequest)
        with self._traffic.holding_images(len(data) if body.image_urls() else 0, batch=_is_batch(request)):
            return await self._reply(request, body, ChatReply)

    async def _completion(self, request: web.Request) -> web.StreamResponse:
        body = parse(await request.read(), CompletionRequest)
        return await self._reply(request, body, CompletionReply)

    async def _predict(self, request: web.Request) -> web.Response:
        options = asdict(parse(await request.read(), PredictRequest))
        text = options.pop("input_text")
        body: ChatRequest | CompletionRequest
        if self._vocabulary.template:
            body = ChatRequest(model="", messages=[Message("user", text)], **options)
        else:
            body = CompletionRequest(model="", prompt=text, **options)
        with self._admission(request, 1) as admitted:
            choices = await self._choices(body, "input_text")
            [answer] = await _whole(choices.parts(self._triton, admitted, request[METER]))
            return _json(encode({"result": answer.text}))

    async def _reply(
        self, request: web.Request, body: ChatRequest | CompletionRequest, kind: type[Reply]
    ) -> web.StreamResponse:
        self._check_name(body.model)
        reply = kind(body.model, choices=body.n or 1, include_usage=body.include_usage)
        with self._admission(request, body.n or 1) as admitted:
            choices = await self._choices(body)
            parts = choices.parts(self._triton, admitted, request[METER])
            if body.stream:
                return await _stream(request, reply, choices, parts)
            return _json(reply.whole(await _whole(parts), choices.usage))

    def _admission(self, request: web.Request, choices: int) -> contextlib.AbstractContextManager[Admitted]:
        if _is_batch(request):
            return self._traffic.batch_admission(choices)
        if PRIORITY_HEADER in request.headers:
            raise invalid(PRIORITY_HEADER, "the only value is `batch`. Leave it out for a live request.")
        return self._traffic.admission(choices)

    async def _choices(self, body: ChatRequest | CompletionRequest, param: str | None = None) -> Choices:
        # In a thread, because a long prompt would hold up every stream.
        if isinstance(body, ChatRequest):
            generation = await asyncio.to_thread(self._prompts.chat, body, param or "messages")
        else:
            generation = await asyncio.to_thread(self._prompts.completion, body, param or "prompt")
        continues = isinstance(body, CompletionRequest) and not generation.decoder_ids
        new_transcript = partial(
            Transcript,
            self._vocabulary,
            generation,
            body.stop_strings,
            continues_prompt=continues,
            max_seq_len=self._max_seq_len,
        )
        return Choices(body, generation, new_transcript)

    def _check_name(self, name: str) -> None:
        if name not in self._names:
            message = f"The model {name[:128]!r} does not exist here. Use one of: {', '.join(self._names)}."
            raise ApiError(404, message, param="model", code="model_not_found")


def _is_batch(request: web.Request) -> bool:
    return request.headers.get(PRIORITY_HEADER, "").lower() == "batch"


async def _whole(parts: Parts) -> list[Part]:
    return joined([part async for part in parts])


async def _stream(request: web.Request, reply: Reply, choices: Choices, parts: Parts) -> web.StreamResponse:
    async with contextlib.aclosing(parts):
        # Until the model has responded, a failure can still have its own status.
        first = await anext(parts)
        response = web.StreamResponse(headers=STREAM_HEADERS)
        try:
            await response.prepare(request)
            await response.write(
                reply.opening() + (reply.piece(first) if first.text or first.tokens else b"")
            )
            try:
                async for part in parts:
                    await response.write(reply.piece(part))
                await response.write_eof(reply.closing(choices.usage))
            except ApiError as error:
                request[OUTCOME] = error.status
                log_refusal(request, error)
                await response.write_eof(event(error.body()))
        except ConnectionError:
            request[OUTCOME] = CLIENT_LEFT
        return response


def _json(body: bytes, status: int = 200) -> web.Response:
    return web.Response(body=body, status=status, content_type="application/json")


async def _name_the_request(request: web.Request, response: web.StreamResponse) -> None:
    response.headers[REQUEST_ID_HEADER] = id_of(request)


def _refusal(request: web.Request, error: ApiError) -> web.Response:
    log_refusal(request, error)
    response = _json(error.body(), error.status)
    if error.status in (429, 503):
        response.headers["Retry-After"] = "1"
    return response
