"""Workers that meet lost results, another model, or a line that kills the server."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from aiohttp import web

from llm_operator.api.batch import Target
from llm_operator.jobs.batch import sending, solo_requests, work
from tests.jobs.batch import test_worker
from tests.jobs.batch.test_worker import answers_of, expected_answers, failure_of
from tests.support.batches import read_results, request_line

echo, task = test_worker.echo, test_worker.task


def aimed(task, revision, model="one", names=("chat",), **changes):
    return task.replace(target=Target(revision=revision, model_names=[*names], model=model), **changes)


def write_lines(folder, models):
    bodies = ({"model": model, "prompt": f"Line {at}", "max_tokens": 1} for at, model in enumerate(models))
    lines = (request_line(at, url="/v1/completions", body=body) for at, body in enumerate(bodies))
    (folder / "requests.jsonl").write_bytes(b"\n".join(lines))


@pytest.mark.parametrize(("kept", "cause"), [(None, "is missing"), (0, "has 0 of its 20 lines")])
def test_a_finished_batch_needs_its_results_in_place(task, echo, tmp_path, kept, cause):
    first, path = work(task, 0), tmp_path / "answers/results.jsonl"
    results = path.read_bytes()
    path.unlink() if kept is None else path.write_bytes(results[:kept])
    for again in (task, task.replace(url=None)):
        failure = failure_of(again)
        assert (failure.startswith("ResultsMissing"), cause in failure) == (True, True)
    path.write_bytes(results)
    assert (work(task, 0), echo.count) == (first, 20)


def test_another_revision_of_the_same_model_goes_on_and_each_result_names_its_own(task, tmp_path):
    work(aimed(task, "chat-a", workers=2), 0)
    assert work(aimed(task, "chat-b"), 0).progress.revisions == ["chat-a", "chat-b"]
    assert [each["revision"] for each in read_results(tmp_path / "answers")] == ["chat-a", "chat-b"] * 10
    assert work(task.replace(url=None), 0).progress.revisions == ["chat-a", "chat-b"]


@pytest.mark.parametrize("way_on", [{"model": "one"}, {"model": "two", "on_model_change": "Continue"}])
def test_another_model_gets_no_line_unless_that_is_asked_for(task, echo, way_on):
    work(aimed(task, "chat-a", workers=2), 0)
    assert failure_of(aimed(task, "chat-b", "two")).startswith("ModelReplaced")
    assert echo.count == 10
    assert work(aimed(task, "chat-c", **way_on), 0).finished


def test_parts_that_two_models_stored_at_once_are_not_joined(task, echo):
    with ThreadPoolExecutor(1) as pool:
        late = []

        async def let_the_old_worker_finish(_):
            if not late:
                late.append(pool.submit(work, aimed(task, "chat-a", workers=2), 0))
                await asyncio.wrap_future(late[0])

        echo.before = let_the_old_worker_finish
        new = aimed(task, "chat-b", "two", workers=2, concurrency=1)
        assert failure_of(new, 1).startswith("ModelReplaced")
    assert echo.count == 20


def test_parts_from_before_revisions_were_recorded_are_resumed(task, echo, tmp_path):
    work(task.replace(workers=2), 0)
    for part in tmp_path.glob("answers/.parts/*/*"):
        record = json.loads(part.read_bytes())
        record.pop("revision", None)
        part.write_text(json.dumps(record) + "\n")
    assert work(aimed(task, "chat-b"), 0).progress.revisions == ["chat-b"]
    assert (answers_of(read_results(tmp_path / "answers")), echo.count) == (expected_answers(20), 20)


def test_a_name_that_was_served_is_waited_for_and_a_mistyped_one_is_not(task, echo, tmp_path):
    write_lines(tmp_path, ["alias", "alias", "chat", "typo"])
    echo.names.add("alias")
    work(aimed(task, "chat-a", names=["chat", "alias"], workers=2), 0)
    for choice in ("Wait", "Continue"):
        failure = failure_of(aimed(task, "chat-b", names=["chat", "renamed"], on_model_change=choice))
        assert failure.startswith("ModelNameNotFound: Lines ask for the model 'alias'")
    assert work(aimed(task, "chat-c", names=["chat", "renamed", "alias"]), 0).progress.failed == 1


def test_a_batch_of_which_no_line_names_a_served_model_waits(task, echo, tmp_path):
    write_lines(tmp_path, ["chat:legal"])
    assert (failure_of(aimed(task, "chat-a")).startswith("ModelNameNotFound"), echo.count) == (True, 0)


class Fragile:
    """A deadly request takes all open ones along, and the server then fails a few more."""

    def __init__(self, deadly, status):
        self.deadly, self.status, self.deaths, self.down_for = deadly, status, 0, 0

    async def __call__(self, request):
        body, deaths = await request.read(), self.deaths
        if self.down_for:
            self.down_for -= 1
            return web.Response(status=self.status or 503)
        if any(f"follows {number}?".encode() in body for number in self.deadly):
            self.deaths, self.down_for = deaths + 1, 3
        elif b"follows" in body:
            await asyncio.sleep(0.02)
        if self.deaths > 50:
            return web.Response(status=400, text="Nobody gives up.")
        if self.deaths == deaths:
            return None
        if not self.status:
            request.transport.abort()
        return web.Response(status=self.status or 503)


@pytest.mark.parametrize(
    ("status", "workers", "code"),
    [
        (None, 1, "server_crashed"),
        (503, 1, "server_crashed"),
        (500, 1, "request_failed"),
        (503, 3, "server_crashed"),
    ],
)
def test_a_line_that_keeps_killing_its_server_is_given_up_and_no_other(
    task, echo, tmp_path, monkeypatch, status, workers, code
):
    monkeypatch.setattr(sending, "MAX_BACKOFF_SECONDS", 0.01)
    monkeypatch.setattr(solo_requests, "RETRY_SECONDS", 0.02)
    echo.before = server = Fragile({7}, status)
    with ThreadPoolExecutor(workers) as pool:
        assert [*pool.map(lambda index: work(task.replace(workers=workers), index), range(workers))]
    results = read_results(tmp_path / "answers")
    assert {each["custom_id"]: each["error"]["code"] for each in results if each["error"]} == {"q7": code}
    assert server.deaths == 5


def test_no_line_is_given_up_while_the_server_fails_everything(task, echo, monkeypatch):
    monkeypatch.setattr(sending, "MAX_BACKOFF_SECONDS", 0.01)

    async def fail(_):
        return web.Response(status=500) if echo.count < 300 else None

    echo.before = fail
    assert work(task, 0).progress.failed == 0
