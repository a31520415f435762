"""Which libcuda the programs of a runtime image load."""

import pytest

from llm_operator.launcher.main import run
from llm_operator.portable import cuda_compat
from llm_operator.portable.launch import LaunchSpec, Step

CLOSED = (
    "NVRM version: NVIDIA UNIX x86_64 Kernel Module  {}  Tue May 27 17:47:04 UTC 2025\nGCC version: 12.3.0"
)
OPEN = "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  {}  Release Build  (dvs-builder@U16)"
NGC, PLAIN = "usr/local/cuda/compat/lib.real", "usr/local/cuda/compat"


def search_path(root, driver, folder=NGC, library="590.44.01"):
    files = {
        "proc/driver/nvidia/version": driver,
        f"{folder}/libcuda.so.1": "-",
        f"{folder}/libcuda.so.{library}": "-",
    }
    for name, text in files.items():
        if text:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
    environment = {"LD_LIBRARY_PATH": "/usr/local/nvidia/lib64"}
    cuda_compat.enable(environment, root)
    return environment["LD_LIBRARY_PATH"].split(":")


@pytest.mark.parametrize("folder", [NGC, PLAIN])
@pytest.mark.parametrize("driver", [CLOSED.format("535.247.01"), OPEN.format("575.57.08")])
def test_on_a_driver_from_before_the_images_cuda_its_own_libraries_come_first(tmp_path, driver, folder):
    assert search_path(tmp_path, driver, folder) == [str(tmp_path / folder), "/usr/local/nvidia/lib64"]


@pytest.mark.parametrize(
    ("driver", "image"),
    [
        (OPEN.format("580.178.04"), {}),
        (OPEN.format("595.58.03"), {}),
        (CLOSED.format("535.247.01"), {"library": "575.57.08"}),
        (CLOSED.format("535.247.01"), {"folder": "elsewhere"}),
        ("unreadable", {}),
        (None, {}),
    ],
)
def test_otherwise_nothing_changes(tmp_path, driver, image):
    assert search_path(tmp_path, driver, **image) == ["/usr/local/nvidia/lib64"]


def test_the_launchers_programs_get_them(tmp_path, monkeypatch):
    expected = search_path(tmp_path, CLOSED.format("535.247.01"))
    monkeypatch.setattr(cuda_compat, "DRIVER_VERSION", tmp_path / cuda_compat.DRIVER_VERSION)
    monkeypatch.setattr(cuda_compat, "FOLDERS", [tmp_path / NGC])
    monkeypatch.setenv("LD_LIBRARY_PATH", expected[1])
    monkeypatch.chdir(tmp_path)
    step = Step("The step", ["sh", "-c", 'printf %s "$LD_LIBRARY_PATH" > seen'])
    run(LaunchSpec(workdir=str(tmp_path / "work"), steps=[step]))
    assert (tmp_path / "work/seen").read_text().split(":") == expected
