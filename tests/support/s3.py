"""A real S3 server: SeaweedFS from conda-forge. A test module imports the fixtures `s3` and `bucket`."""

import contextlib
import json
import socket
import subprocess
import time
import uuid
from dataclasses import dataclass
from pathlib import Path

import obstore
import pytest
from obstore.exceptions import BaseError
from obstore.store import S3Store

from llm_operator.api import tasks
from llm_operator.local.downloads import conda
from llm_operator.local.downloads.cache import cached

KEY_ID, SECRET_KEY = "test-key-id", "test-secret-key"
IDENTITIES = {
    "identities": [
        {
            "name": "team",
            "credentials": [{"accessKey": KEY_ID, "secretKey": SECRET_KEY}],
            "actions": ["Admin", "Read", "Write", "List"],
        }
    ]
}
# SeaweedFS makes a bucket when an administrator first writes to it, and gives each bucket volumes of its own.
BUCKET = "team"
PORT_FLAGS = [f"{part}.port{grpc}" for part in ("master", "volume", "filer", "s3") for grpc in ("", ".grpc")]


def program(package, version, name):
    spec = f"{package} {version}"
    return cached(package, spec, lambda prefix: conda.install([spec], prefix)) / "bin" / name


def weed():
    return program("seaweedfs", "4.18.*", "weed")


def server_arguments(folder, identities):
    return [
        "server",
        f"-dir={folder}",
        "-ip=127.0.0.1",
        "-master.telemetry=false",
        "-master.peers=none",
        "-volume.max=100",
        "-volume.minFreeSpace=0",
        "-s3",
        f"-s3.config={identities}",
        "-s3.port.iceberg=0",
    ]


def credentials(endpoint):
    return {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET_KEY, "AWS_ENDPOINT_URL": endpoint}


def client(endpoint, prefix=None):
    return S3Store(
        BUCKET,
        prefix=prefix,
        endpoint=endpoint,
        access_key_id=KEY_ID,
        secret_access_key=SECRET_KEY,
        client_options={"allow_http": True, "timeout": "5m"},
        retry_config={"max_retries": 0},
    )


def wait_until_writable(endpoint, timeout=120):
    deadline = time.monotonic() + timeout
    while True:
        try:
            return obstore.put(client(endpoint), "ready", bytes(1 << 16))
        except (BaseError, FileNotFoundError):
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


def free_ports(count):
    with contextlib.ExitStack() as held:
        return [
            held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


@contextlib.contextmanager
def seaweedfs(folder):
    """Gives its endpoint, on loopback."""
    (folder / "s3.json").write_text(json.dumps(IDENTITIES))
    command = [weed(), *server_arguments(folder, folder / "s3.json")]
    ports = dict(zip(PORT_FLAGS, free_ports(len(PORT_FLAGS)), strict=True))
    command += [f"-{flag}={port}" for flag, port in ports.items()]
    command += ["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, env={"HOME": str(folder)}, stdout=log, stderr=log) as server,
    ):
        try:
            endpoint = f"http://127.0.0.1:{ports['s3.port']}"
            wait_until_writable(endpoint)
            yield endpoint
        finally:
            server.kill()


@dataclass
class Bucket:
    """A prefix of one test's own. `secret` names a mounted Secret that opens it."""

    uri: str
    endpoint: str
    store: S3Store
    secrets: Path
    secret: str = "s3"

    def mount(self, name, keys):
        (self.secrets / name).mkdir(parents=True, exist_ok=True)
        for key, value in keys.items():
            (self.secrets / name / key).write_bytes(value if isinstance(value, bytes) else value.encode())
        return name

    def put(self, folder, files):
        for name, data in files.items():
            obstore.put(self.store, f"{folder}/{name}", data)

    def get(self, name):
        return bytes(obstore.get(self.store, name).bytes())

    def names(self, under=None):
        return {meta["path"] for meta in obstore.list(self.store, under).collect()}


_started = {}


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """The endpoint. Each module that imports this has a fixture of its own, and they share one server."""
    if _started:
        yield _started["endpoint"]
        return
    with seaweedfs(tmp_path_factory.mktemp("s3")) as _started["endpoint"]:
        yield _started["endpoint"]


@pytest.fixture
def bucket(s3, tmp_path, monkeypatch):
    prefix = uuid.uuid4().hex[:8]
    made = Bucket(f"s3://{BUCKET}/{prefix}", s3, client(s3, prefix), tmp_path / "secrets")
    made.mount(made.secret, credentials(s3))
    monkeypatch.setattr(tasks, "SECRETS_FOLDER", str(made.secrets))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    return made
