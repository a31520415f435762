import asyncio
import contextlib
import shutil
from types import SimpleNamespace

import aiohttp
import openai
import pytest

from llm_operator.frontend.engines.token_engine import TokenEngineFactory
from llm_operator.frontend.server import Frontend
from tests.frontend.harness import TextCodec, running_triton, until
from tests.support import replica
from tests.support.tokenizer_files import PLAIN_TEMPLATE, write_entry


@pytest.fixture(scope="module")
def triton_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("triton")


@pytest.fixture(scope="module")
def shared_triton():
    with contextlib.ExitStack() as stack:
        yield SimpleNamespace(stack=stack, ports=None)


@pytest.fixture
def triton(cpu_runtime, triton_folder, shared_triton):
    """The module's tests share one. If it breaks, the next test gets a new one."""
    shared = shared_triton
    if not (shared.ports and replica.get(shared.ports.triton_http, "/v2/health/ready")[0] == 200):
        shared.stack.close()
        shutil.rmtree(triton_folder / "work", ignore_errors=True)
        shared.ports = replica.free_ports()
        shared.stack.enter_context(running_triton(cpu_runtime, triton_folder, shared.ports))
    return shared.ports


@pytest.fixture
async def start(triton, tmp_path):
    """Starts a frontend in this event loop."""
    async with contextlib.AsyncExitStack() as stack:

        async def start(ports=None, template=PLAIN_TEMPLATE, codec=TextCodec, files=None, **settings):
            ports, stopping = ports or replica.beside(triton), asyncio.Event()
            entry = write_entry(tmp_path / str(ports.openai), template, **files or {})
            config = replica.frontend_config(entry, ports, **settings)
            task = asyncio.create_task(
                Frontend(config, TokenEngineFactory(config, codec())).run_primary(stopping)
            )
            stack.push_async_callback(asyncio.wait, [task])
            stack.callback(task.cancel)
            await until(lambda: task.done() or replica.get(ports.openai, "/v1/models")[0])
            url = f"http://127.0.0.1:{ports.openai}"
            client = openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0)
            return SimpleNamespace(
                ports=ports,
                stopping=stopping,
                task=task,
                client=await stack.enter_async_context(client),
                http=await stack.enter_async_context(aiohttp.ClientSession(url)),
            )

        yield start


@pytest.fixture
async def frontend(start):
    return await start()
