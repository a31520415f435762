"""A streaming client for any OpenAI-compatible endpoint."""

import contextlib
import json
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import aiohttp
from aiohttp.http_exceptions import HttpProcessingError

from llm_operator.openai_api.responses import Usage

CHAT = "chat/completions"
COMPLETIONS = "completions"
CONNECT_SECONDS = 15
# The gateway holds a request for 300 s while a deployment scales up from zero.
READ_TIMEOUT_SECONDS = 330
MAX_BODY_BYTES = 4 << 20
MAX_ERROR_LENGTH = 400
_NOT_OPENAI = "Is this the base URL of an OpenAI API? Most end in /v1."
_ADVICE = {
    401: "Check the key in OPENAI_API_KEY.",
    404: "Check the model's name, and that the URL ends in /v1.",
}


@dataclass(frozen=True)
class Endpoint:
    url: str
    key: str | None = field(default=None, repr=False)


class RequestFailed(Exception):
    """`kind` is one of a few short phrases, by which failures can be counted."""

    def __init__(self, kind: str, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.kind, self.status = kind, status


class Chunk(NamedTuple):
    text: str = ""
    reasoning: str = ""
    finish_reason: str | None = None
    usage: Usage | None = None


class Client:
    def __init__(self, session: aiohttp.ClientSession, endpoint: Endpoint) -> None:
        self._session, self._endpoint = session, endpoint

    async def models(self) -> list[str]:
        with self._translating_errors():
            async with self._request("GET", "models") as response:
                listing = _parsed(await _body(response))
        match listing:
            case {"data": list(models)}:
                return [str(model["id"]) for model in models if isinstance(model, dict) and "id" in model]
        raise RequestFailed("not OpenAI", f"{self._endpoint.url}/models is no list of models. {_NOT_OPENAI}")

    async def stream(self, route: str, body: dict[str, Any]) -> AsyncIterator[Chunk]:
        finished = False
        with self._translating_errors():
            async with self._request("POST", route, body | {"stream": True}) as response:
                if response.content_type != "text/event-stream":
                    raise RequestFailed("not OpenAI", f"The answer is not a stream. {_NOT_OPENAI}")
                # Read past [DONE] to the body's end, or the connection could not be used again.
                async for data in _events(response.content):
                    chunk = Chunk() if data == b"[DONE]" else read_chunk(data)
                    finished = finished or data == b"[DONE]" or chunk.finish_reason is not None
                    yield chunk
        if not finished:
            raise RequestFailed("cut short", "The answer was cut short: the stream ended before it did.")

    @contextlib.asynccontextmanager
    async def _request(
        self, method: str, route: str, body: object = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        url = f"{self._endpoint.url}/{route}"
        # A redirect would take the prompt, and perhaps the key, to a host that the user did not name.
        async with self._session.request(method, url, json=body, allow_redirects=False) as response:
            if response.status != 200:
                raise _http_error(response, await _body(response))
            yield response

    @contextlib.contextmanager
    def _translating_errors(self) -> Iterator[None]:
        url, key = self._endpoint.url, self._endpoint.key
        try:
            yield
        except RequestFailed as error:
            # Some servers quote a key that they refuse, and these messages are saved and shared.
            message = str(error).replace(key, "[the key]") if key and len(key) >= 8 else str(error)
            raise RequestFailed(error.kind, message[:MAX_ERROR_LENGTH], error.status) from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise RequestFailed("no connection", f"Cannot reach {url}: {error}") from None
        except TimeoutError:
            raise RequestFailed("timeout", f"{url} sent nothing for {READ_TIMEOUT_SECONDS} s.") from None
        except (aiohttp.ClientResponseError, HttpProcessingError):
            raise RequestFailed("not OpenAI", f"{url} sent a malformed answer. {_NOT_OPENAI}") from None
        except (aiohttp.ClientError, OSError):
            raise RequestFailed(
                "cut short", f"The connection to {url} broke before the answer's end."
            ) from None


@contextlib.asynccontextmanager
async def connect(endpoint: Endpoint, headers: dict[str, str] | None = None) -> AsyncIterator[Client]:
    authorization = {"Authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}
    async with aiohttp.ClientSession(
        # aiohttp's own limit of 100 would queue a load test's requests in the client.
        connector=aiohttp.TCPConnector(limit=0),
        headers=authorization | (headers or {}),
        timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=READ_TIMEOUT_SECONDS),
        read_bufsize=MAX_BODY_BYTES,
    ) as session:
        yield Client(session, endpoint)


def read_chunk(data: bytes) -> Chunk:
    event = _parsed(data)
    if not isinstance(event, dict):
        raise RequestFailed("not OpenAI", f"An event of the stream is not a JSON object. {_NOT_OPENAI}")
    if event.get("error"):
        raise RequestFailed("failed midway", f"The answer failed: {_message(event) or 'no cause was given'}")
    usage, choice, delta = None, dict[str, Any](), dict[str, Any]()
    match event:
        case {"usage": {"prompt_tokens": int(prompt), "completion_tokens": int(completion)}}:
            usage = Usage(prompt, completion)
    match event:
        case {"choices": [dict(first), *_]}:
            choice, delta = first, first["delta"] if isinstance(first.get("delta"), dict) else {}
    return Chunk(
        _text(delta.get("content") or choice.get("text")),
        _text(delta.get("reasoning_content") or delta.get("reasoning")),
        _text(choice.get("finish_reason")) or None,
        usage,
    )


async def _events(content: aiohttp.StreamReader) -> AsyncIterator[bytes]:
    lines: list[bytes] = []
    async for line in content:
        if line.startswith(b"data:"):
            lines.append(line[5:].strip())
        elif not line.strip():
            if any(lines):
                yield b"\n".join(lines)
            lines = []
    if any(lines):
        yield b"\n".join(lines)


async def _body(response: aiohttp.ClientResponse) -> bytes:
    body = b""
    while len(body) < MAX_BODY_BYTES and (more := await response.content.readany()):
        body += more
    return body


def _http_error(response: aiohttp.ClientResponse, body: bytes) -> RequestFailed:
    status = response.status
    if 300 <= status < 400:
        cause = f"It redirects to {response.headers.get('Location')}. If you trust that, give it as the URL."
    else:
        message = _message(_parsed(body)) or response.reason or "No cause was given"
        cause = f"{message.rstrip('.')}. {_ADVICE.get(status, '')}".strip()
    return RequestFailed(f"HTTP {status}", f"The server answered {status}: {cause}", status)


def _message(body: object) -> str | None:
    match body:
        case {"error": {"message": str(text)} | str(text)} | {"message": str(text)} | {"detail": str(text)}:
            return text
    return None


def _parsed(data: bytes) -> object:
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        return None


def _text(value: object) -> str:
    return value if isinstance(value, str) else ""
