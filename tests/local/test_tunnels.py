import asyncio
from functools import partial

import pytest

from llm_operator.local.components.images import hugging_face_env
from llm_operator.local.sandbox import tunnels


@pytest.mark.parametrize("target", ["huggingface.co:443", "cdn-lfs.hf.co:443", "cas-bridge.xethub.hf.co:443"])
def test_the_model_hub_is_allowed(target):
    assert tunnels.is_hugging_face(target)


@pytest.mark.parametrize(
    "target",
    [
        "huggingface.co:80",
        "huggingface.co:4433",
        "nothf.co:443",
        "hf.co.example.test:443",
        "127.0.0.1:443",
        "",
    ],
)
def test_nothing_else_is(target):
    assert not tunnels.is_hugging_face(target)


@pytest.mark.parametrize(
    ("allows", "expected"),
    [
        (lambda _: True, b"HTTP/1.1 200 OK\r\n\r\nPING"),
        (tunnels.is_hugging_face, b"HTTP/1.1 403 Forbidden\r\n\r\n"),
    ],
)
async def test_the_proxy_reaches_only_what_is_allowed(allows, expected):
    async def shout(reader, writer):
        writer.write((await reader.read()).upper())
        writer.close()

    async with (
        await asyncio.start_server(shout, "127.0.0.1", 0) as target,
        await asyncio.start_server(partial(tunnels.proxy, allows), "127.0.0.1", 0) as proxy,
    ):
        reader, writer = await asyncio.open_connection(*proxy.sockets[0].getsockname())
        writer.write(b"CONNECT 127.0.0.1:%d HTTP/1.1\r\n\r\nping" % target.sockets[0].getsockname()[1])
        writer.write_eof()

        assert await reader.read() == expected
        writer.close()


def test_pods_get_the_hub_settings_but_no_token_or_host_path():
    environ = {
        "HF_HUB_DISABLE_XET": "1",
        "HF_TOKEN": "t",
        "HF_HUB_TOKEN": "t",
        "HF_HUB_CACHE": "/c",
        "A": "b",
    }

    assert hugging_face_env(environ) == {"HF_HUB_DISABLE_XET": "1"}
