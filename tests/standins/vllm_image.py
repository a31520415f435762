"""Puts vLLM's CPU build in the place of vLLM's image, on the local cluster."""

import contextlib
import os
import shutil

from llm_operator.api.settings import Platform
from llm_operator.local.components.images import BASE_PATH
from llm_operator.local.installation import CPU_RUNTIME
from tests.support import vllm

IMAGE = next(each.image for each in Platform().runtime_images if each.backend == "vllm")


def _link_or_copy(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy(source, target)


@contextlib.contextmanager
def loaded(cluster, standins, folder):
    """Each node would unpack a layer of 3 GB, so the environment goes into the folder that all pods see."""
    on_host = standins.folder / "vllm"
    prefix = CPU_RUNTIME / standins.folder.name / on_host.name
    program = folder / "usr/local/bin/vllm"
    program.parent.mkdir(parents=True)
    program.write_text(vllm.program_text(prefix))
    program.chmod(0o755)
    try:
        shutil.copytree(vllm.environment(), on_host, symlinks=True, copy_function=_link_or_copy)
        with cluster.turn("images"):
            cluster.load_image(IMAGE, folder, {"PATH": f"/usr/local/bin:{prefix}/bin:{BASE_PATH}"})
        yield
    finally:
        shutil.rmtree(on_host, ignore_errors=True)
