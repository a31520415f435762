"""Pods whose answers and faults a test scripts. The cluster tests use the real frontend."""

import asyncio
import json
import uuid

from aiohttp import web

PROMPT_TOKENS = 10


def sse(data):
    return b"data: " + json.dumps(data, separators=(",", ":")).encode() + b"\n\n"


class Pod:
    """Repeats the last message, a token for every 3 characters."""

    def __init__(self, name, address):
        self.name, self.address = name, address
        self.requests, self.headers = [], []
        self.handler, self.healthy = self.echo, True
        self.running = 0
        # Answers the question what a request cost. An older frontend has no such route.
        self.counter = None
        # Cleared, it holds each answer back.
        self.going = asyncio.Event()
        self.going.set()

    async def start(self, ports):
        app = web.Application(client_max_size=64 << 20)
        app.router.add_post("/v1/{route:.+}", self._handle)
        app.router.add_get("/readyz", self._ready)
        app.router.add_get("/usage/{request}", self._usage)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.01)
        await self._runner.setup()
        for port in (ports.openai, ports.admin):
            await web.TCPSite(self._runner, self.address, port).start()

    async def stop(self):
        await self._runner.cleanup()

    async def _ready(self, request):
        return web.Response(status=200 if self.healthy else 503)

    async def _usage(self, request):
        return await self.counter(request) if self.counter else web.Response(status=404)

    async def _handle(self, request):
        body = await request.json()
        self.requests.append(body)
        self.headers.append(request.headers)
        self.running += 1
        try:
            await self.going.wait()
            return await self.handler(request, body)
        finally:
            self.running -= 1

    def say(self, text):
        async def handler(request, body):
            return await self.echo(request, body, text)

        self.handler = handler

    def stream(self, events):
        async def handler(request, body):
            response = web.StreamResponse()
            await response.prepare(request)
            for event in events:
                await response.write(event)
            usage = {"prompt_tokens": PROMPT_TOKENS, "completion_tokens": len(events)}
            await response.write_eof(sse({"choices": [], "usage": usage}) + b"data: [DONE]\n\n")
            return response

        self.handler = handler

    def fail(self, status, body=None, **headers):
        async def handler(request, _):
            error = {"error": {"message": "it broke", "param": None, "code": "broken"}}
            return web.Response(status=status, body=body or json.dumps(error).encode(), headers=headers)

        self.handler = handler

    async def echo(self, request, body, text=None):
        text = text or body["messages"][-1]["content"]
        pieces = [text[start : start + 3] for start in range(0, len(text), 3)][: body.get("max_tokens")]
        head = {"id": f"chatcmpl-{uuid.uuid4().hex[:24]}", "created": 1, "model": body["model"]}
        usage = {"prompt_tokens": PROMPT_TOKENS, "completion_tokens": len(pieces)}
        usage["total_tokens"] = sum(usage.values())
        if not body.get("stream"):
            message = {"role": "assistant", "content": "".join(pieces)}
            choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
            whole = head | {"object": "chat.completion", "choices": choices, "usage": usage}
            return web.Response(body=sse(whole)[6:-2])
        response = web.StreamResponse()
        await response.prepare(request)
        for piece in pieces:
            await response.write(chunk({"content": piece}, head=head))
            await asyncio.sleep(0)
        await response.write(chunk({}, "stop", head))
        totals = head | {"object": "chat.completion.chunk", "choices": [], "usage": usage}
        await response.write_eof(sse(totals) + b"data: [DONE]\n\n")
        return response


def chunk(delta, reason=None, head=None, index=0, **more):
    head = head or {"id": "chatcmpl-1", "created": 1, "model": "chat"}
    choice = {"index": index, "delta": delta, "finish_reason": reason} | more
    return sse(head | {"object": "chat.completion.chunk", "choices": [choice]})
