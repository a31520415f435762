"""The client for Redis or Valkey. The gateway keeps serving while it is down."""

import asyncio
import contextlib
import logging
from pathlib import Path
from typing import Any

from redis.asyncio import BlockingConnectionPool, Redis
from redis.credentials import CredentialProvider
from redis.exceptions import NoScriptError, ReadOnlyError, RedisError, ResponseError

from llm_operator.gateway.redis.pipelining import Command, Pipelining
from llm_operator.gateway.settings import Misconfigured

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 2
RETRY_SECONDS = 1
CONNECTIONS = 64


class RedisClient:
    """After a failure no request waits for it, until a write in the background succeeds."""

    def __init__(self, url: str | None, password_file: Path | None = None) -> None:
        self._redis = Redis.from_pool(_pool(url, password_file)) if url else None
        if self._redis:
            self._redis.response_callbacks.clear()  # they would turn SET's old value into a flag
        self._scripts = Pipelining(self._redis, TIMEOUT_SECONDS) if self._redis else None
        self._failed = False
        self._last_refusal = ""

    @property
    def is_configured(self) -> bool:
        return self._redis is not None

    @property
    def is_up(self) -> bool:
        return self._redis is not None and not self._failed

    async def call(self, *command: str | bytes | int) -> Any:
        """None if Redis is down or refuses the command."""
        return await self._try(self._redis, command)

    async def _try(self, sender: Redis | Pipelining | None, command: Command) -> Any:
        if not (sender and self.is_up):
            return None
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                return await sender.execute_command(*command)
        except NoScriptError:
            raise
        except ReadOnlyError:
            self._fail("it is a read-only replica")
        except ResponseError as error:
            # Such as a full server's. Its text may quote the command's arguments, so only its kind is logged.
            if (refusal := f"{command[0]!r} with {type(error).__name__}") != self._last_refusal:
                self._last_refusal = refusal
                log.warning("Redis refuses %s", refusal)
        except (RedisError, OSError) as error:
            self._fail(repr(error))
        return None

    def _fail(self, cause: str) -> None:
        if self.is_up:
            log.warning("Redis is down, so the cache is off and each replica limits alone: %s", cause)
        self._failed = True

    async def run_script(self, script: str, sha1: str, key: str, *arguments: str | int) -> Any:
        """Only scripts share round trips: behind a cached answer they could wait for megabytes."""
        try:
            return await self._try(self._scripts, ("EVALSHA", sha1, 1, key, *arguments))
        except NoScriptError:
            return await self._try(self._scripts, ("EVAL", script, 1, key, *arguments))

    async def monitor(self) -> None:
        while self._redis:
            try:
                async with asyncio.timeout(TIMEOUT_SECONDS):
                    await self._redis.delete("llm:probe")  # a write that a full server takes too
            except (RedisError, OSError) as error:
                self._fail(repr(error))
                # After a failover, only new connections reach the new primary.
                with contextlib.suppress(RedisError, OSError):
                    await self._redis.connection_pool.disconnect(inuse_connections=False)
            else:
                if not self.is_up:
                    log.info("Redis is back")
                self._failed = False
            await asyncio.sleep(RETRY_SECONDS)

    async def close(self) -> None:
        if self._redis:
            await self._redis.aclose()


class _PasswordFile(CredentialProvider):
    """Read for each connection, as the kubelet replaces the file when its Secret changes."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def get_credentials(self) -> tuple[str]:
        return (self._path.read_text().rstrip("\n"),)

    async def get_credentials_async(self) -> tuple[str]:
        return self.get_credentials()


def _pool(url: str, password_file: Path | None) -> BlockingConnectionPool:
    provider = _PasswordFile(password_file) if password_file else None
    try:
        return BlockingConnectionPool.from_url(
            url.strip(),
            max_connections=CONNECTIONS,
            timeout=None,
            socket_timeout=None,
            protocol=2,
            credential_provider=provider,
        )
    except ValueError:
        # The library's message may quote the password.
        raise Misconfigured(
            "The Redis URL must be like redis://:PASSWORD@HOST:6379/0, or rediss://."
        ) from None
