"""One worker: processes its parts that are not stored yet. The last to finish joins all the parts."""

import asyncio
import tempfile
from typing import IO

import msgspec
import uvloop
from aiohttp import web

from llm_operator.api.batch import PROGRESS_PATH, BatchTask, Progress, WorkerProgress
from llm_operator.jobs.batch import lines, records, sending
from llm_operator.jobs.batch.inputs import Input
from llm_operator.jobs.batch.outputs import Output, Owner
from llm_operator.jobs.batch.partition import Ids, InputScan, Part
from llm_operator.jobs.batch.same_model import SameModelCheck
from llm_operator.jobs.batch.solo_requests import SoloLock
from llm_operator.portable.report import Failure

# Results are stored in the input's order. Per concurrent request, this many may wait behind a slow one.
REORDER_BUFFER = 16


class Worker:
    def __init__(
        self,
        task: BatchTask,
        index: int,
        source: Input,
        output: Output,
        scan: InputScan,
        ids: Ids,
        owner: Owner,
    ) -> None:
        self._task, self._index, self._source, self._output = task, index, source, output
        self._scan, self._ids, self._owner = scan, ids, owner
        self._same_model = SameModelCheck(task, output, owner, scan.models)
        self._progress = Progress.none_of(scan.total)
        self._answers = asyncio.Queue[asyncio.Task[bytes]](REORDER_BUFFER * task.concurrency)
        self._slots = asyncio.Semaphore(task.concurrency)

    def run(self) -> WorkerProgress:
        stored = self._output.stored_parts(self._owner)
        # After the list, as the parts are removed after the summary is written.
        if summary := self._output.summary():
            return WorkerProgress(index=self._index, progress=summary, finished=True)
        remaining = []
        for part in self._scan.parts[self._index :: self._task.workers]:
            with self._new_file() as file:
                counts = self._fetch(part, file) if part.number in stored else None
            if counts:
                self._progress = self._progress.plus(counts)
            else:
                remaining.append(part)
        print(
            f"{self._progress.done} lines are stored; {sum(part.lines for part in remaining)} to go.",
            flush=True,
        )
        if remaining:
            self._same_model.before_sending()
        uvloop.run(self._answer_all(remaining))
        if len(self._output.stored_parts(self._owner)) < len(self._scan.parts):
            return WorkerProgress(index=self._index, progress=self._progress)
        return WorkerProgress(index=self._index, progress=self._join(), finished=True)

    def _new_file(self) -> IO[bytes]:
        return tempfile.TemporaryFile(dir=self._task.scratch)

    def _fetch(self, part: Part, file: IO[bytes]) -> Progress | None:
        """Appends a stored part to the file. None if it is damaged."""
        start = file.tell()
        self._output.copy_part(self._owner, part.number, file)
        file.seek(start)
        try:
            counts = records.count_progress(file, self._scan.total)
        except (msgspec.DecodeError, UnicodeError):
            return None
        return counts if counts.done == part.lines else None

    def _join(self) -> Progress:
        summary = Progress.none_of(self._scan.total)
        with self._new_file() as results:
            for part in self._scan.parts:
                if not (counts := self._fetch(part, results)):
                    raise Failure(
                        "OutputChanged", f"Part {part.number} is damaged, and is made again.", retry=True
                    )
                summary = summary.plus(counts)
            self._source.check()
            if self._output.owner() != self._owner:
                raise self._output.in_use("the files of another batch")
            self._same_model.before_joining()
            self._output.finish(results, summary)
        return summary

    async def _answer_all(self, parts: list[Part]) -> None:
        assert self._task.url
        async with sending.new_session() as session:
            solo_lock = SoloLock(self._output, self._owner, self._index)
            sender = sending.Sender(session, self._task.url, self._task.deployment, solo_lock)
            server = await self._serve_progress(sender)
            try:
                async with asyncio.TaskGroup() as group:
                    group.create_task(self._send_all(parts, sender, group))
                    group.create_task(self._store(parts))
            except* (Failure, OSError) as failures:
                raise failures.exceptions[0] from None
            finally:
                await server.cleanup()

    async def _serve_progress(self, sender: sending.Sender) -> web.AppRunner:
        async def report_progress(_: web.Request) -> web.Response:
            share = WorkerProgress(index=self._index, progress=self._progress, cut_off=sender.is_cut_off)
            return web.json_response(share.to_json())

        application = web.Application()
        application.router.add_get(PROGRESS_PATH, report_progress)
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
        await runner.setup()
        await web.TCPSite(runner, self._task.address, self._task.port).start()
        return runner

    async def _send_all(self, parts: list[Part], sender: sending.Sender, group: asyncio.TaskGroup) -> None:
        for part in parts:
            # A read blocks the event loop briefly, while in-flight requests continue on the server.
            for line in lines.split(self._source.blocks(part.start.offset, part.end_offset), part.start):
                await self._slots.acquire()
                await self._answers.put(group.create_task(self._answer(line, sender)))
            self._source.check()

    async def _answer(self, line: lines.Line, sender: sending.Sender) -> bytes:
        try:
            entry = self._ids.read(line, self._task.deployment)
            if isinstance(entry, lines.Refusal):
                return records.refused(line.at.number, entry)
            revision = self._task.target.revision if self._task.target else None
            return records.answered(line.at.number, entry.custom_id, await sender.send(entry), revision)
        finally:
            self._slots.release()

    async def _store(self, parts: list[Part]) -> None:
        for part in parts:
            with self._new_file() as file:
                for _ in range(part.lines):
                    file.write(await (await self._answers.get()))
                self._progress = self._progress.plus(await asyncio.to_thread(self._commit, part, file))

    def _commit(self, part: Part, file: IO[bytes]) -> Progress:
        self._source.check()
        self._same_model.before_storing()
        self._output.put_part(self._owner, part.number, file)
        file.seek(0)
        return records.count_progress(file, self._scan.total)
