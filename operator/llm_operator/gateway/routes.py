"""The OpenAI port."""

import logging
import time
import traceback
from datetime import datetime

from aiohttp import web
from msgspec.json import encode

from llm_operator.gateway.accounting import Accounting, Record
from llm_operator.gateway.balancing.pool import unavailable
from llm_operator.gateway.content_filter.deny_patterns import unfiltered
from llm_operator.gateway.dialects.requests import CHAT, COMPLETION, count_values, read_call
from llm_operator.gateway.discovery.api_keys import Key
from llm_operator.gateway.discovery.deployments import Deployment
from llm_operator.gateway.discovery.directory import Directory
from llm_operator.gateway.memory_budget import Budget, Share
from llm_operator.gateway.pipeline import Exchange, Parts
from llm_operator.gateway.request_body import Uploads
from llm_operator.gateway.settings import Settings
from llm_operator.openai_api.errors import ApiError
from llm_operator.openai_api.responses import model_card

log = logging.getLogger(__name__)

MODELS = "/v1/models"
METHODS = {CHAT: "POST", COMPLETION: "POST", MODELS: "GET"}
# What a request is charged for each parsed value.
VALUE_BYTES = 128


class Routes:
    def __init__(
        self, settings: Settings, directory: Directory, parts: Parts, accounting: Accounting
    ) -> None:
        self._directory, self._parts, self._accounting = directory, parts, accounting
        self._budget = Budget(settings.buffer_mib << 20)
        self._uploads = Uploads(settings, self._budget, parts.limiter)
        self.draining = False

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        record = Record(request.remote)
        headers = {"x-request-id": record.id} | ({"Connection": "close"} if self.draining else {})
        try:
            response = await self._answer(request, headers, record)
        except ApiError as error:
            response = _refusal(error, headers, record)
        except ConnectionError:
            response = web.Response()  # nobody reads it
        except Exception as error:
            # Without its message, which may quote a prompt.
            places = "".join(traceback.format_tb(error.__traceback__))
            log.error("Request %s failed with %s:\n%s", record.id, type(error).__name__, places)
            if request.writer.output_size and request.transport:
                request.transport.abort()
            response = _refusal(ApiError(500, "The gateway failed; its log has the cause."), headers, record)
        finally:
            self._accounting.close(record)
        if self.draining:
            response.force_close()
        return response

    async def _answer(
        self, request: web.BaseRequest, headers: dict[str, str], record: Record
    ) -> web.StreamResponse:
        route = MODELS if request.path.startswith(f"{MODELS}/") else request.path
        record.route = route if route in METHODS else ""
        key = self._directory.keys.authenticate(request.headers.get("Authorization", ""), time.time())
        record.namespace, record.key = key.namespace, key.name
        if route not in METHODS:
            raise ApiError(404, f"No such route. There are {', '.join(METHODS)}.", code="unknown_url")
        if request.method != METHODS[route]:
            headers["Allow"] = METHODS[route]
            raise ApiError(405, f"This route takes {METHODS[route]}, not {request.method}.")
        if route == MODELS:
            body, record.status = self._models(key, request.path[len(MODELS) + 1 :]), 200
            return web.Response(body=body, headers=headers, content_type="application/json")
        await self._uploads.check_limits(request, key, headers)
        with Share(self._budget, key.namespace, key.name) as memory:
            data = await self._uploads.read(request, memory)
            memory.take(count_values(data) * VALUE_BYTES)
            call, memory.admitted = read_call(route, data), True
            pool = self._directory.find(key, call.model)
            record.model, record.deployment, record.stream = call.model, pool.name, call.stream
            _check_open(pool.deployment)
            return await Exchange(self._parts, request, headers, record, memory, key, call, pool).answer()

    def _models(self, key: Key, name: str) -> bytes:
        def card(model: str) -> object:
            deployment = self._directory.find(key, model).deployment
            assert deployment
            return model_card(model, int(datetime.fromisoformat(deployment.created).timestamp()))

        if name:
            return encode(card(name))
        return encode({"object": "list", "data": [*map(card, sorted(self._directory.visible_to(key)))]})


def _check_open(deployment: Deployment | None) -> None:
    """A suspended deployment's patterns are never compiled, so its cached answers are not served either."""
    if deployment and deployment.suspended and (deployment.options.filter or deployment.options.blocked):
        raise unavailable("The model is suspended.")
    if deployment and deployment.options.blocked:
        raise unfiltered()


def _refusal(error: ApiError, headers: dict[str, str], record: Record) -> web.Response:
    record.status = error.status
    record.note_error(error)
    if error.status in (429, 503):
        headers.setdefault("Retry-After", "1")
    if error.status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    return web.Response(
        body=error.body(), status=error.status, headers=headers, content_type="application/json"
    )
