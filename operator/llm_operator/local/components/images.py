"""Thin container images: one small layer each, on top of folders mounted from the host."""

import hashlib
import io
import json
import os
import platform
import ssl
import tarfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from llm_operator.local.paths import API_SERVICE, BRIDGE_ADDRESS, POD_USER, PROXY_PORT

# Every container sees these folders of the host, in place of its image's. /usr/local stays its own.
BASE_SYSTEM = (
    *(Path("/usr", name) for name in ("bin", "sbin", "lib", "lib64", "libexec", "share")),
    Path("/etc/alternatives"),
)
BASE_PATH = "/usr/local/bin:/usr/sbin:/usr/bin"
CA_BUNDLE = "/etc/ssl/certs/ca-certificates.crt"


@dataclass(frozen=True)
class Link:
    target: str


@dataclass(frozen=True)
class Program:
    content: bytes


Entry = bytes | Link | Program


@dataclass(frozen=True)
class Image:
    name: str
    files: Mapping[str, Entry] = field(default_factory=dict)
    folder: Path | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    entrypoint: Sequence[str] = ()
    user: str = ""


def hugging_face_env(environ: Mapping[str, str]) -> dict[str, str]:
    """The user's HF_HUB_* variables, without tokens and host paths."""
    return {
        name: value
        for name, value in environ.items()
        if name.startswith("HF_HUB_") and "TOKEN" not in name and "CACHE" not in name
    }


def on_base_system(image: Image) -> Image:
    """Adds the files that the host's /usr needs, and the proxy to Hugging Face."""
    bundle = Path(os.environ.get("REQUESTS_CA_BUNDLE") or ssl.get_default_verify_paths().cafile or CA_BUNDLE)
    files: dict[str, Entry] = {
        **{name: Link(f"usr/{name}") for name in ("bin", "sbin", "lib", "lib64")},
        "etc/passwd": f"root:x:0:0::/root:/bin/sh\napp:x:{POD_USER}:{POD_USER}::/tmp:/bin/sh\n".encode(),
        "etc/group": f"root:x:0:\napp:x:{POD_USER}:\n".encode(),
        CA_BUNDLE.lstrip("/"): bundle.read_bytes(),
    }
    env = {
        "PATH": BASE_PATH,
        "LANG": "C.UTF-8",
        "HTTPS_PROXY": f"http://{BRIDGE_ADDRESS}:{PROXY_PORT}",
        "NO_PROXY": f"localhost,127.0.0.1,{API_SERVICE},.svc,.cluster.local",
        "SSL_CERT_FILE": CA_BUNDLE,
        "REQUESTS_CA_BUNDLE": CA_BUNDLE,
        **hugging_face_env(os.environ),
    }
    return Image(
        image.name, {**files, **image.files}, image.folder, {**env, **image.env}, image.entrypoint, image.user
    )


def archive(image: Image) -> bytes:
    """The image as `docker save` would write it."""
    layer = _tar(image.files, image.folder, with_tmp=True)
    config = {
        "os": "linux",
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "config": {
            "Env": [f"{name}={value}" for name, value in image.env.items()],
            "Entrypoint": list(image.entrypoint),
            "User": image.user,
        },
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [image.name], "Layers": ["layer.tar"]}]
    documents = {"manifest.json": json.dumps(manifest).encode(), "config.json": json.dumps(config).encode()}
    return _tar({**documents, "layer.tar": layer})


def _tar(files: Mapping[str, Entry], folder: Path | None = None, *, with_tmp: bool = False) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        folders = {str(parent): 0o755 for name in files for parent in Path(name).parents[:-1]}
        for name, mode in sorted((folders | ({"tmp": 0o1777} if with_tmp else {})).items()):
            member = tarfile.TarInfo(name)
            member.type, member.mode = tarfile.DIRTYPE, mode
            tar.addfile(member)
        for name, entry in files.items():
            _add(tar, name, entry)
        for child in sorted(folder.iterdir()) if folder else ():
            tar.add(child, child.name, filter=_readable_by_all)
    return packed.getvalue()


def _add(tar: tarfile.TarFile, name: str, entry: Entry) -> None:
    member = tarfile.TarInfo(name)
    if isinstance(entry, Link):
        member.type, member.linkname = tarfile.SYMTYPE, entry.target
        tar.addfile(member)
    else:
        content, member.mode = (entry.content, 0o755) if isinstance(entry, Program) else (entry, 0o644)
        member.size = len(content)
        tar.addfile(member, io.BytesIO(content))


def _readable_by_all(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    member.mode |= 0o555 if member.mode & 0o100 else 0o444
    return member
