"""Pipelining: commands that arrive during a round trip to Redis are sent together in the next one."""

import asyncio
from typing import Any

from redis.asyncio import Redis
from redis.exceptions import RedisError

Command = tuple[str | bytes | int, ...]


class Pipelining:
    def __init__(self, redis: Redis, timeout_seconds: float) -> None:
        self._redis, self._timeout_seconds = redis, timeout_seconds
        self._waiting: list[tuple[Command, asyncio.Future[Any]]] = []
        self._sender: asyncio.Task[None] | None = None

    async def execute_command(self, *command: str | bytes | int) -> Any:
        answer = asyncio.get_running_loop().create_future()
        self._waiting.append((command, answer))
        if not self._sender or self._sender.done():
            self._sender = asyncio.create_task(self._send_all())
        if isinstance(result := await answer, Exception):
            raise result
        return result

    async def _send_all(self) -> None:
        while batch := [(command, answer) for command, answer in self._waiting if not answer.cancelled()]:
            self._waiting = []
            results = await self._send([command for command, _ in batch])
            for (_, answer), result in zip(batch, results, strict=True):
                if not answer.cancelled():
                    answer.set_result(result)

    async def _send(self, commands: list[Command]) -> list[Any]:
        pipeline = self._redis.pipeline(transaction=False)
        for command in commands:
            pipeline.execute_command(*command)
        try:
            async with asyncio.timeout(self._timeout_seconds):
                return await pipeline.execute(raise_on_error=False)
        except (RedisError, OSError) as error:
            return [error] * len(commands)
