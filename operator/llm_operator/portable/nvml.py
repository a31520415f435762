"""Asks NVIDIA's management library which GPUs share NVLink. It allocates nothing on them.

It uses ctypes, because the launcher has only the standard library. Names and numbers are those of nvml.h.
"""

import ctypes
import itertools
from ctypes import POINTER, byref, c_char_p, c_int, c_uint, c_void_p
from dataclasses import dataclass

from llm_operator.portable.nvlink import Topology

LIBRARY = "libnvidia-ml.so.1"
SUCCESS = 0
ERROR_NO_PERMISSION = 4
P2P_CAPS_INDEX_NVLINK = 2
P2P_STATUS_OK = 0
P2P_STATUS_UNKNOWN = 6

# Each returns nvmlReturn_t.
PARAMETERS: dict[str, list[type]] = {
    "nvmlInit_v2": [],
    "nvmlShutdown": [],
    "nvmlDeviceGetCount_v2": [POINTER(c_uint)],
    "nvmlDeviceGetHandleByIndex_v2": [c_uint, POINTER(c_void_p)],
    "nvmlDeviceGetP2PStatus": [c_void_p, c_void_p, c_int, POINTER(c_int)],
}


class NvmlUnavailable(Exception):
    """NVML cannot be loaded or started, or finds no working GPU."""


@dataclass(frozen=True)
class Reading:
    topology: Topology
    # NVML's errors about single GPUs or pairs, which then count as unlinked.
    faults: list[str]


def read(*, only_permitted: bool = False) -> Reading:
    """NVML also counts GPUs that this process may not use. `only_permitted` leaves those out."""
    library = _load()
    if (code := library.nvmlInit_v2()) != SUCCESS:
        raise NvmlUnavailable(f"NVML does not start: {_error_text(library, code)}")
    try:
        return _read_links(library, only_permitted)
    finally:
        library.nvmlShutdown()


def _load() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(LIBRARY)
        for name, parameters in PARAMETERS.items():
            getattr(library, name).argtypes = parameters
        library.nvmlErrorString.argtypes, library.nvmlErrorString.restype = [c_int], c_char_p
    except (OSError, AttributeError) as error:
        raise NvmlUnavailable(f"NVML cannot be loaded: {error}") from error
    return library


def _read_links(library: ctypes.CDLL, only_permitted: bool) -> Reading:
    count = c_uint()
    if (code := library.nvmlDeviceGetCount_v2(byref(count))) != SUCCESS:
        raise NvmlUnavailable(f"NVML cannot count the GPUs: {_error_text(library, code)}")
    gpus, handles, faults = 0, {}, []
    for index in range(count.value):
        handle = c_void_p()
        code = library.nvmlDeviceGetHandleByIndex_v2(index, byref(handle))
        if code == ERROR_NO_PERMISSION and only_permitted:
            continue
        if code == SUCCESS:
            handles[gpus] = handle
        else:
            faults.append(f"GPU {gpus}: {_error_text(library, code)}")
        gpus += 1
    if not handles:
        raise NvmlUnavailable("; ".join(["NVML finds no working GPU", *faults[:1]]))

    links = set()
    for a, b in itertools.combinations(handles, 2):
        status = c_int(P2P_STATUS_UNKNOWN)
        code = library.nvmlDeviceGetP2PStatus(handles[a], handles[b], P2P_CAPS_INDEX_NVLINK, byref(status))
        if code != SUCCESS:
            faults.append(f"GPUs {a}-{b}: {_error_text(library, code)}")
        elif status.value == P2P_STATUS_OK:
            links.add((a, b))
    return Reading(Topology(gpus, frozenset(links)), faults)


def _error_text(library: ctypes.CDLL, code: int) -> str:
    return f"{library.nvmlErrorString(code).decode()} (error {code})"
