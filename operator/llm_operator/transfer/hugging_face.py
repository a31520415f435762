"""Reads a model from Hugging Face. The library reads HF_TOKEN, HF_ENDPOINT and the proxy variables.

The Hub rate-limits requests to a file's /resolve/ URL, but not to the CDN that it redirects to. So a small
file is read whole and cached, and a large one is resolved once and then read by ranges.

The library lists and locates files. Its downloader writes whole files to a local disk, so it can neither stream
into a bucket nor read only a safetensors header.
"""

import contextlib
import functools
import os
import re
import ssl
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import urlsplit

import huggingface_hub as hub
from huggingface_hub import errors
from huggingface_hub.utils import build_hf_headers, get_token, hf_raise_for_status

from llm_operator.portable.report import Failure
from llm_operator.transfer import blobs
from llm_operator.transfer.blobs import Blob, Chunks
from llm_operator.transfer.ca_bundle import chart_ca_bundle
from llm_operator.transfer.rate_limits import RATE_LIMITED, RateLimit

if TYPE_CHECKING:
    from httpx2 import Response

T = TypeVar("T")
TIMEOUT_SECONDS = 60
BACKOFF_SECONDS = (0, 1, 4)
# Gemma 3's tokenizer.json has 32 MiB.
MAX_CACHED_BYTES = 48 * blobs.MIB
# The ETag of a large file is its SHA-256.
_SHA256 = re.compile(r"[0-9a-f]{64}")
# By default the library asks for Xet's file info, which lacks the CDN URL.
_ASK_FOR_REDIRECT = {"Accept": "*/*"}


class HubRepository:
    def __init__(self, repository: str, revision: str, field: str, token: str | None = None) -> None:
        self._token = token
        self._repository, self._revision, self._field = repository, revision, field
        if authorities := chart_ca_bundle():
            _trust(authorities)
        advice = _rate_limit_advice(field, token)
        self._hub_limit, self._cdn_limit = (RateLimit(f"hf://{repository}", advice) for _ in range(2))
        with self._translate_errors():
            info = self._hub_limit.call(
                lambda: hub.model_info(repository, revision=revision, timeout=TIMEOUT_SECONDS, token=token)
            )
        self.content = str(info.sha)
        self.names = frozenset(file.rfilename for file in info.siblings or [])
        self._cache: dict[str, Blob | None] = {}
        self._located: dict[str, hub.HfFileMetadata] = {}
        self._locks = {name: threading.Lock() for name in self.names}
        self._honours_ranges = True

    def size(self, name: str) -> int:
        return (self._small(name) or self._large(name)).size

    def read(self, name: str, start: int, length: int) -> bytes:
        return (self._small(name) or self._large(name)).read(start, length)

    def blob(self, name: str) -> Blob:
        if small := self._small(name):
            return small
        if self.size(name) > blobs.RANGE_BYTES:
            self.read(name, 0, 1)  # shows whether ranges are honoured
        return self._large(name)

    def _url(self, name: str) -> str:
        return hub.hf_hub_url(self._repository, name, revision=self.content)

    def _is_on_hub(self, url: str) -> bool:
        return urlsplit(url)[:2] == urlsplit(self._url("_"))[:2]

    def _small(self, name: str) -> Blob | None:
        if name.endswith(".safetensors"):
            return None
        with self._locks[name]:
            if name not in self._cache:
                self._cache[name] = _retried(lambda: self._read_whole(name))
            return self._cache[name]

    def _read_whole(self, name: str) -> Blob | None:
        data = bytearray()
        with self._opened(self._url(name), {}) as response:
            for chunk in response.iter_bytes(blobs.CHUNK_BYTES):
                data += chunk
                if len(data) > MAX_CACHED_BYTES:
                    return None
        blob = Blob.of_bytes(bytes(data))
        # Only the Hub's ETag is a SHA-256: the CDN's is a Xet hash, of the same length.
        answers = [each.headers for each in (*response.history, response) if self._is_on_hub(str(each.url))]
        linked = (headers["X-Linked-ETag"] for headers in answers if "X-Linked-ETag" in headers)
        if _sha256(next(linked, answers[-1].get("ETag"))) not in (None, blob.sha256):
            raise blobs.Corrupted(name)
        return blob

    def _large(self, name: str) -> Blob:
        found, stream = self._locate(name), functools.partial(self._stream, name)
        return Blob(found.size or 0, stream, _sha256(found.etag), ranged=self._honours_ranges)

    def _locate(self, name: str, refused: hub.HfFileMetadata | None = None) -> hub.HfFileMetadata:
        """Of all the threads that were `refused` at one URL, only the first resolves a new one."""
        with self._locks[name], self._translate_errors():
            if self._located.get(name) is refused:
                self._located[name] = self._hub_limit.call(
                    lambda: hub.get_hf_file_metadata(
                        self._url(name), token=self._token, timeout=TIMEOUT_SECONDS, headers=_ASK_FOR_REDIRECT
                    )
                )
            return self._located[name]

    def _stream(self, name: str, start: int, length: int) -> Chunks:
        end, refused = start + length, None
        for pause in (*BACKOFF_SECONDS, None):
            found = None
            try:
                found = self._locate(name, refused)
                for chunk in self._range(found.location, start, end - start):
                    start += len(chunk)
                    yield chunk
                return
            except Failure as failure:
                if pause is None or failure.report.reason == RATE_LIMITED:
                    raise
                # The URL is signed and may have expired. A broken connection does not suggest that.
                if found and isinstance(failure.__cause__, errors.HfHubHTTPError):
                    refused = found
                time.sleep(pause)

    def _range(self, url: str, start: int, length: int) -> Chunks:
        with self._opened(url, {"Range": f"bytes={start}-{start + length - 1}"}) as response:
            # A mirror may ignore the range and send the whole file.
            partial = response.status_code == HTTPStatus.PARTIAL_CONTENT
            self._honours_ranges = partial
            position, end = start if partial else 0, start + length
            for chunk in response.iter_bytes(blobs.CHUNK_BYTES):
                yield memoryview(chunk)[max(start - position, 0) : end - position]
                position += len(chunk)
                if position >= end and not partial:
                    return

    @contextlib.contextmanager
    def _opened(self, url: str, headers: dict[str, str]) -> Iterator["Response"]:
        on_hub = self._is_on_hub(url)
        # Send the token only to the Hub, not to the servers that it redirects to.
        headers = (
            build_hf_headers(token=self._token if on_hub else False)
            | headers
            | {"Accept-Encoding": "identity"}
        )
        with self._translate_errors(), contextlib.ExitStack() as stack:

            def get() -> "Response":
                with contextlib.ExitStack() as attempt:
                    request = hub.get_session().stream("GET", url, headers=headers, timeout=TIMEOUT_SECONDS)
                    response = attempt.enter_context(request)
                    hf_raise_for_status(response)
                    stack.push(attempt.pop_all())
                    return response

            yield (self._hub_limit if on_hub else self._cdn_limit).call(get)

    @contextlib.contextmanager
    def _translate_errors(self) -> Iterator[None]:
        model, field = f"hf://{self._repository}", self._field
        token_advice = f"set {field}.secretName to a Secret whose key HF_TOKEN holds a token with access"
        try:
            yield
        except errors.GatedRepoError as error:
            message = f"{model} is gated. Accept its terms on Hugging Face, and {token_advice}."
            raise Failure("ModelGated", message) from error
        except errors.RevisionNotFoundError as error:
            message = f"{model} has no revision {self._revision}. Fix {field}.revision."
            raise Failure("ModelNotFound", message) from error
        except errors.HfHubHTTPError as error:
            status = error.response.status_code
            if status not in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
                raise Failure(
                    "HubUnreachable", f"Hugging Face answered {status} for {model}.", retry=True
                ) from error
            # Hugging Face does not distinguish a missing model from a private one.
            cause = f"Hugging Face answered {status} for {model} at revision {self._revision}."
            advice = f"Check {field}.uri and {field}.revision; for a private model, {token_advice}."
            raise Failure("ModelNotFound", f"{cause} {advice}") from error
        except errors.HFValidationError as error:
            raise Failure("ModelNotFound", f"{field}.uri: {error}") from error
        except (errors.HTTPError, errors.LocalEntryNotFoundError) as error:
            advice = "Behind a proxy or mirror, set HTTPS_PROXY or HF_ENDPOINT in spec.build.env."
            raise Failure(
                "HubUnreachable", f"Hugging Face cannot be reached: {error}. {advice}", retry=True
            ) from error


def _sha256(etag: str | None) -> str | None:
    bare = (etag or "").removeprefix("W/").strip('"')
    return bare if _SHA256.fullmatch(bare) else None


def _retried(read: Callable[[], T]) -> T:
    for pause in BACKOFF_SECONDS:
        try:
            return read()
        except Failure as failure:
            if not failure.report.retry or failure.report.reason == RATE_LIMITED:
                raise
            time.sleep(pause)
    return read()


def _rate_limit_advice(field: str, token: str | None) -> str:
    if token or get_token():
        return "All users of this token share its rate limit: give this deployment its own token, or use a mirror."
    return (
        "Without a token, all clients at your IP address share one rate limit:"
        f" set {field}.secretName to a Secret whose key HF_TOKEN holds a token."
    )


@functools.cache
def _trust(authorities: str) -> None:
    """The library's client reads SSL_CERT_FILE, which replaces the public roots, so they are copied in."""
    public = ssl.get_default_verify_paths().cafile
    with tempfile.NamedTemporaryFile("wb", suffix=".pem", delete=False) as bundle:
        bundle.write((Path(public).read_bytes() if public else b"") + b"\n" + authorities.encode())
    os.environ["SSL_CERT_FILE"] = bundle.name
    hub.close_session()
