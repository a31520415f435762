"""A few calls to the local API server.

The `kubernetes` package is not used here: it is slow to import and uses the user's proxy settings.
"""

import http.client
import json
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from llm_operator.local.paths import PKI, Folder
from llm_operator.local.subprocesses import LocalError


class Api:
    def __init__(self, folder: Folder, port: int) -> None:
        pki = folder.on_host(PKI)
        self._port = port
        self._tls = ssl.create_default_context(cafile=pki / "ca.crt")
        self._tls.load_cert_chain(pki / "admin.crt", pki / "admin.key")

    def call(self, method: str, path: str, body: object = None) -> Any:
        with self._request(method, path, body, timeout=30) as response:
            is_json = response.getheader("Content-Type") == "application/json"
            return json.load(response) if is_json else response.read()

    def watch(self, path: str) -> Iterator[tuple[str, Any]]:
        """Every object that exists and then every change, until the server closes the watch."""
        # Without resourceVersion=0, a watch of a kind that rarely changes times out after three seconds.
        with self._request("GET", f"{path}?watch=true&resourceVersion=0", None, timeout=None) as response:
            for event in map(json.loads, response):
                if event["type"] != "ERROR":
                    yield event["type"], event["object"]

    @contextmanager
    def _request(
        self, method: str, path: str, body: object, timeout: float | None
    ) -> Iterator[http.client.HTTPResponse]:
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        connection = http.client.HTTPSConnection("127.0.0.1", self._port, context=self._tls, timeout=timeout)
        try:
            with closing(connection):
                content = None if body is None else json.dumps(body)
                connection.request(method, path, content, {"Content-Type": content_type})
                response = connection.getresponse()
                if response.status >= 300:
                    raise LocalError(f"{method} {path}: {response.status} {response.reason}")
                yield response
        except (OSError, http.client.HTTPException) as error:
            raise LocalError(f"the local API server does not answer: {error}") from error
