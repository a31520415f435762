"""The archive of a server's compiled kernels, and how the containers of one pod pass it on.

The sidecar alone writes the store and the archive. The server's container only reads the archive, and unpacks it anew
at each start, so nothing that a server writes after its first request is ever run by another.
"""

import contextlib
import http.client
import os
import shutil
import stat
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

# On the frontend's admin port. GET answers 503 until the server has loaded, 200 while requests are held back, and
# 410 afterwards. A POST to GATE_PATH/NODE says that this node's kernels are packed, and gets 200 only if in time.
GATE_PATH = "/kernelz"
# The longest that a server waits for its archive.
RESTORE_SECONDS = 60
MAX_MIB = 2048


@dataclass(frozen=True)
class Folders:
    # The sidecar writes here, and the server's container only reads.
    shared: str
    # The launcher's notes. They outlive its container.
    notes: str
    # Where the server's compilers keep their caches.
    caches: str

    @property
    def archive(self) -> Path:
        return Path(self.shared, "kernels.zip")

    @property
    def looked_up(self) -> Path:
        """Exists once the archive is in place, or is known not to come."""
        return Path(self.shared, "looked-up")

    @property
    def loading(self) -> Path:
        """Exists from when the archive is unpacked until the server has loaded."""
        return Path(self.notes, "loading")

    @property
    def rejected(self) -> Path:
        """Exists if the server has failed to load with the archive."""
        return Path(self.notes, "rejected")


def cached_files(folder: Path) -> dict[Path, os.stat_result]:
    """Only regular files: a link could lead to the model's weights, or out of the server's container."""
    found = {}
    for parent, _, names in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            with contextlib.suppress(FileNotFoundError):
                if stat.S_ISREG((status := path.lstat()).st_mode):
                    found[path] = status
    return found


def pack(folder: Path, files: Mapping[Path, os.stat_result], archive: Path) -> None:
    """Uncompressed, as requests wait meanwhile. Times are exact, or ninja would build FlashInfer's kernels again."""
    with zipfile.ZipFile(archive, "w") as packed:
        for path, status in files.items():
            member = zipfile.ZipInfo(str(path.relative_to(folder)))
            member.external_attr, member.comment = status.st_mode << 16, b"%d" % status.st_mtime_ns
            # A compiler's temporary file may have gone.
            with (
                contextlib.suppress(FileNotFoundError),
                path.open("rb") as source,
                packed.open(member, "w") as target,
            ):
                shutil.copyfileobj(source, target)


def unpack(archive: Path, folder: Path) -> int:
    """Returns the number of files."""
    with zipfile.ZipFile(archive) as packed:
        for member in packed.infolist():
            path, modified = Path(packed.extract(member, folder)), int(member.comment)
            path.chmod(member.external_attr >> 16 & 0o777)
            os.utime(path, ns=(modified, modified))
        return len(packed.infolist())


def node_index(env: Mapping[str, str], nodes: int) -> int:
    return int(env["LWS_WORKER_INDEX"]) if nodes > 1 else 0


def ask_frontend(env: Mapping[str, str], nodes: int, port: int, path: str, method: str = "GET") -> int | None:
    """The status of the answer, if any. In a group, only the leader has a frontend."""
    host = env["LWS_LEADER_ADDRESS"] if node_index(env, nodes) else "127.0.0.1"
    with (
        contextlib.closing(http.client.HTTPConnection(host, port, timeout=5)) as connection,
        contextlib.suppress(OSError, http.client.HTTPException),
    ):
        connection.request(method, path)
        return connection.getresponse().status
    return None
