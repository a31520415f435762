"""What a batch's sender makes of a server that refuses it."""

import asyncio
import json
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from llm_operator.jobs.batch import sending
from llm_operator.jobs.batch.lines import Request
from llm_operator.openai_api.pooling import EmbeddingRequest, RerankRequest
from llm_operator.openai_api.requests import parse

ONLY_REQUEST = SimpleNamespace(with_others=nullcontext, alone=nullcontext)


async def send(answer, url="/v1/completions", **fields):
    """`answer` gets the sender and a request's body, and gives a status."""

    async def handle(request):
        return web.Response(status=answer(sender, await request.json()), text="10.0.0.9 is not a peer")

    app = web.Application()
    app.router.add_post(url, handle)
    body = json.dumps({"prompt": "line", **fields}).encode()
    async with TestServer(app) as server, sending.new_session() as session, asyncio.timeout(60):
        sender = sending.Sender(session, str(server.make_url("")).rstrip("/"), "chat", ONLY_REQUEST)
        return await sender.send(Request("a", url, body, "chat"))


async def test_a_worker_that_is_no_peer_reports_that_it_is_cut_off(monkeypatch, capsys):
    monkeypatch.setattr(sending, "CUT_OFF_SECONDS", 0)
    assert (await send(lambda sender, body: 200 if sender.is_cut_off else 403)).status == 200
    assert "10.0.0.9 is not a peer" in capsys.readouterr().out


async def test_a_dead_translation_engine_is_not_blamed_on_the_line():
    engine = iter([500] * 6)

    def answer(sender, body):
        return next(engine, 200) if "target_language" in body else 400

    assert (await send(answer, target_language="de")).status == 200


@pytest.mark.parametrize(
    ("url", "kind"), [("/v1/embeddings", EmbeddingRequest), ("/v1/rerank", RerankRequest)]
)
async def test_a_dead_encoder_is_probed_on_its_own_route_and_not_blamed_on_the_line(url, kind):
    engine, probes = iter([500] * 6), []

    def answer(sender, body):
        if "prompt" not in body:
            probes.append(parse(json.dumps(body).encode(), kind).model)
        return next(engine, 200)

    assert ((await send(answer, url)).status, probes) == (200, ["chat"] * 6)
