"""The gateway's proof to pods."""

import asyncio

from aiohttp import web

from llm_operator.api import proofs
from llm_operator.api.callers import PROOF_HEADER
from llm_operator.api.proofs import SigningKey
from llm_operator.gateway import request_signing
from llm_operator.kube.kinds import Reference


async def test_the_last_key_stays_while_the_secret_or_the_api_server_is_away(monkeypatch):
    monkeypatch.setattr(request_signing, "POLL_SECONDS", 0)
    first, second, signer, trusted = SigningKey(), SigningKey(), request_signing.Signer(), []
    answers = [None, {"data": first.to_data()}, OSError("away"), None, {"data": second.to_data()}]

    class Api:
        async def get(self, reference):
            proof = signer.headers("uid").get(PROOF_HEADER, "")
            trusted.append([key for key in (first, second) if proofs.is_valid(proof, "uid", key.public)])
            if not answers:
                raise asyncio.CancelledError
            if isinstance(answer := answers.pop(0), OSError):
                raise answer
            return answer

    await asyncio.wait([asyncio.create_task(signer.follow(Api(), Reference("Secret"), asyncio.Event()))])
    assert trusted == [[], [], [first], [first], [first], [second]]


async def test_a_pod_that_refuses_the_proof_is_passed_over_and_the_client_is_not_blamed(scene):
    async def refuse(request, body):
        return web.json_response({"error": {"message": "no peer", "code": "not_a_peer"}}, status=403)

    gateway, token, pod = await scene.serving()
    pod.handler = refuse
    assert (await gateway.ask(token)).status == 503
    await scene.pod()
    assert (await gateway.ask(token)).status == 200
