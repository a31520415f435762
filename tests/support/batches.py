"""Batch files, a fast stand-in for a deployment, and real worker processes."""

import asyncio
import collections
import contextlib
import json
import os
import socket
import subprocess
import sys
import threading

import uvloop
from aiohttp import web

from llm_operator.api import tasks
from llm_operator.api.batch import BatchTask, FileLocation
from llm_operator.api.frontend import PRIORITY_HEADER
from llm_operator.jobs.batch import INDEX_VARIABLE
from llm_operator.openai_api.errors import ApiError
from llm_operator.openai_api.requests import ChatRequest, CompletionRequest, parse
from llm_operator.portable import report

ROUTES = {"/v1/chat/completions": ChatRequest, "/v1/completions": CompletionRequest}


def request_line(number, **changes):
    body = {
        "messages": [{"role": "user", "content": f"What follows {number}?"}],
        "max_tokens": 1 + number % 7,
    }
    line = {"custom_id": f"q{number}", "method": "POST", "url": "/v1/chat/completions", "body": body}
    return json.dumps(line | changes, ensure_ascii=False).encode()


def write_requests(path, count):
    with path.open("wb") as file:
        file.writelines(request_line(number) + b"\n" for number in range(count))


def read_results(folder):
    return [json.loads(line) for line in (folder / "results.jsonl").read_bytes().splitlines()]


class Echo:
    """Checks a request with the frontend's own parser, and answers with its last message."""

    def __init__(self):
        self.asked, self.count, self.open, self.most_open = collections.Counter(), 0, 0, 0
        # An async function of the request, which may give another response.
        self.before = None
        self.names = {"chat"}

    async def answer(self, request):
        self.count, self.open = self.count + 1, self.open + 1
        self.most_open = max(self.most_open, self.open)
        try:
            data = await request.read()
            if self.before and (response := await self.before(request)) is not None:
                return response
            return self._echo(request, data)
        except ApiError as error:
            return web.Response(status=error.status, body=error.body())
        finally:
            self.open -= 1

    def _echo(self, request, data):
        parse(data, ROUTES[request.path])
        body = json.loads(data)
        if request.headers.get(PRIORITY_HEADER) != "batch":
            raise ApiError(400, "This is not marked as a batch's request.")
        if body["model"] not in self.names:
            raise ApiError(404, "There is no such model.", code="model_not_found")
        text = body.get("prompt") or body["messages"][-1]["content"]
        self.asked[text] += 1
        usage = {"prompt_tokens": 10, "completion_tokens": body["max_tokens"]}
        return web.json_response({"choices": [{"message": {"content": text}}], "usage": usage})


@contextlib.contextmanager
def serving_echo():
    echo, loop, application = Echo(), uvloop.new_event_loop(), web.Application()
    application.add_routes(web.post(route, echo.answer) for route in ROUTES)
    runner = web.AppRunner(application, access_log=None, handler_cancellation=True)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0).start())
    echo.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield echo
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as holder:
        return holder.getsockname()[1]


def task_in(folder, url, **changes):
    """Of `folder`/requests.jsonl, into `folder`/answers."""
    source, output = (
        FileLocation(uri=f"pvc://data/{name}", opened=str(folder / name))
        for name in ("requests.jsonl", "answers")
    )
    return BatchTask(
        batch="team/questions",
        deployment="chat",
        url=url,
        input=source,
        output=output,
        workers=1,
        concurrency=16,
        scratch=str(folder),
        address="127.0.0.1",
        port=0,
    ).replace(**changes)


def start_worker(task, index, **variables):
    """Its report goes to report-INDEX in the task's scratch folder."""
    own = {
        tasks.VARIABLE: task.model_dump_json(),
        INDEX_VARIABLE: str(index),
        report.PATH_VARIABLE: f"{task.scratch}/report-{index}",
    }
    return subprocess.Popen(
        [sys.executable, "-m", "llm_operator", "job", "batch"], env=os.environ | own | variables
    )
