"""The cluster's process on the host's network: port forwards, the proxy to Hugging Face, volumes.

Each process ends when the pipe from its parent closes, so even a killed parent leaves nothing behind:

    caller -> host process -> inner process -> PID 1 of the namespaces, whose exit kills all the others

The cluster outlives a caller only if that first writes to its pipe.
"""

import asyncio
import os
import signal
import sys
import threading
from contextlib import closing
from functools import partial
from pathlib import Path

from llm_operator.local.api_client import Api
from llm_operator.local.components import storage_class
from llm_operator.local.paths import API_PORT, Folder
from llm_operator.local.sandbox import tunnels


class Forwards:
    """One loopback port for each address in the cluster that was asked for."""

    def __init__(self) -> None:
        self._servers: dict[str, asyncio.Server] = {}
        self._lock = asyncio.Lock()

    async def port(self, target: str) -> int:
        async with self._lock:
            if target not in self._servers:
                relay = partial(tunnels.relay, tunnels.INWARD, target)
                self._servers[target] = await asyncio.start_server(relay, "127.0.0.1", 0, backlog=1024)
        return int(self._servers[target].sockets[0].getsockname()[1])

    async def answer(self, reader: tunnels.Reader, writer: tunnels.Writer) -> None:
        with closing(writer):
            target = (await reader.readline()).decode().strip()
            writer.write(b"%d\n" % await self.port(target))


async def supervise(folder: Folder, lock: int) -> None:
    loop = asyncio.get_running_loop()
    inner = await asyncio.create_subprocess_exec(
        *("unshare", "--mount", sys.executable, "-m", "llm_operator.local.sandbox.inner_process"),
        stdin=asyncio.subprocess.PIPE,
        pass_fds=[lock],
    )
    assert inner.stdin
    end_cluster = inner.stdin.close

    def on_caller_input() -> None:
        loop.remove_reader(sys.stdin)
        if not os.read(sys.stdin.fileno(), 1):
            end_cluster()

    loop.add_reader(sys.stdin, on_caller_input)
    loop.add_signal_handler(signal.SIGTERM, end_cluster)

    forwards = Forwards()
    api = Api(folder, await forwards.port(f"127.0.0.1:{API_PORT}"))
    threading.Thread(target=storage_class.provision_forever, args=(folder, api), daemon=True).start()
    await asyncio.start_unix_server(partial(tunnels.proxy, tunnels.is_hugging_face), tunnels.OUTWARD)
    await asyncio.start_unix_server(forwards.answer, tunnels.FORWARDS)
    await inner.wait()
    os._exit(0)  # open connections and name look-ups are not worth waiting for


if __name__ == "__main__":
    asyncio.run(supervise(Folder(Path.cwd()), lock=int(sys.argv[1])))
