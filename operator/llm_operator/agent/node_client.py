"""The agent's two API calls. Importing the Kubernetes client for them would more than double its memory."""

import http.client
import json
import os
import ssl
from contextlib import closing
from pathlib import Path
from typing import Any

MANAGER = "llm-operator-agent"
ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
TIMEOUT_SECONDS = 30
METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"


class NotInPod(Exception):
    pass


class ApiError(Exception):
    pass


class Node:
    def __init__(self, name: str) -> None:
        self._path = f"/api/v1/nodes/{name}"
        try:
            self._host = os.environ["KUBERNETES_SERVICE_HOST"]
            self._port = int(os.environ["KUBERNETES_SERVICE_PORT"])
            self._tls = ssl.create_default_context(cafile=ACCOUNT / "ca.crt")
        except (KeyError, OSError) as error:
            raise NotInPod(
                "The agent runs in a pod with a service account. Elsewhere, use `llm-operator topology`."
            ) from error

    def metadata(self) -> dict[str, Any]:
        # Version 0 is served from the API server's cache, which spares etcd in a large fleet.
        metadata: dict[str, Any] = json.loads(self._request("GET", "resourceVersion=0"))["metadata"]
        return metadata

    def patch(self, changes: dict[str, Any]) -> None:
        self._request("PATCH", f"fieldManager={MANAGER}", json.dumps(changes))

    def _request(self, method: str, query: str, body: str | None = None) -> str:
        connection = http.client.HTTPSConnection(
            self._host, self._port, timeout=TIMEOUT_SECONDS, context=self._tls
        )
        try:
            headers = {
                # Read each time, because the kubelet rotates it.
                "Authorization": f"Bearer {(ACCOUNT / 'token').read_text().strip()}",
                "Accept": METADATA_ONLY,
                "Content-Type": "application/merge-patch+json",
            }
            with closing(connection):
                connection.request(method, f"{self._path}?{query}", body, headers)
                response = connection.getresponse()
                answer = response.read().decode(errors="replace")
        except (OSError, http.client.HTTPException) as error:
            raise ApiError(f"{method} {self._path}: {error}") from error
        if response.status != http.HTTPStatus.OK:
            raise ApiError(f"{method} {self._path}: {response.status} {answer.strip()}")
        return answer
