"""The instance types of AWS, Google Cloud and Azure: which GPU each has, and how many."""

import functools
import re
from typing import NamedTuple

from llm_operator.hardware.catalogue import RTX_PRO_4500, RTX_PRO_6000


class Machine(NamedTuple):
    product: str
    # 0 for a size that is not known.
    devices: int
    # Set if the one device is a fractional GPU (vGPU).
    part_gb: int = 0


_A100_40, _A100_80, _H100 = "NVIDIA-A100-SXM4-40GB", "NVIDIA-A100-SXM4-80GB", "NVIDIA-H100-80GB-HBM3"
_ONE = dict.fromkeys(("x", "2x", "4x", "8x", "16x"), 1)
_AWS_G5, _AWS_G7 = _ONE | {"12x": 4, "24x": 4, "48x": 8}, _ONE | {"12x": 2, "24x": 4, "48x": 8}
_AWS_P = {"4x": 1, "24x": 8, "36x": 4, "48x": 8}
_AWS_SIZE = r"\.(\d*x(?=large)|.*).*"
_IN_THE_NAME = {str(count): count for count in (1, 2, 4, 8, 16)}

# A family's pattern captures the size, which gives the number of GPUs.
_FAMILIES: dict[str, tuple[str, dict[str, int]]] = {
    # AWS
    f"g4dn{_AWS_SIZE}": ("Tesla-T4", _ONE | {"12x": 4, "metal": 8}),
    f"g5{_AWS_SIZE}": ("NVIDIA-A10G", _AWS_G5),
    f"gr?6{_AWS_SIZE}": ("NVIDIA-L4", _AWS_G5),
    f"g6e{_AWS_SIZE}": ("NVIDIA-L40S", _AWS_G5),
    f"g7{_AWS_SIZE}": (RTX_PRO_4500, _AWS_G7),
    f"g7e{_AWS_SIZE}": (RTX_PRO_6000, _AWS_G7),
    f"p3dn{_AWS_SIZE}": ("Tesla-V100-SXM2-32GB", _AWS_P),
    f"p4d{_AWS_SIZE}": (_A100_40, _AWS_P),
    f"p4de{_AWS_SIZE}": (_A100_80, _AWS_P),
    f"p5{_AWS_SIZE}": (_H100, _AWS_P),
    f"p5en?{_AWS_SIZE}": ("NVIDIA-H200", _AWS_P),
    f"p6-b200{_AWS_SIZE}": ("NVIDIA-B200", _AWS_P),
    f"p6-b300{_AWS_SIZE}": ("NVIDIA-B300-SXM6-AC", _AWS_P),
    f"p6e-gb200{_AWS_SIZE}": ("NVIDIA-GB200", _AWS_P),
    # Google
    r"g2-(?:standard|custom)-(\d+)(?:-\d+)?": (
        "NVIDIA-L4",
        {"4": 1, "8": 1, "12": 1, "16": 1, "24": 2, "32": 1, "48": 4, "96": 8},
    ),
    r"g4-standard-(48|96|192|384)": (RTX_PRO_6000, {"48": 1, "96": 2, "192": 4, "384": 8}),
    r"a2-(?:high|mega)gpu-(\d+)g": (_A100_40, _IN_THE_NAME),
    r"a2-ultragpu-(\d+)g": (_A100_80, _IN_THE_NAME),
    r"a3-(?:high|mega|edge)gpu-(\d+)g.*": (_H100, _IN_THE_NAME),
    r"a3-ultragpu-(\d+)g.*": ("NVIDIA-H200", _IN_THE_NAME),
    r"a4-highgpu-(\d+)g.*": ("NVIDIA-B200", _IN_THE_NAME),
    r"a4x-highgpu-(\d+)g.*": ("NVIDIA-GB200", _IN_THE_NAME),
    r"a4x-maxgpu-(\d+)g.*": ("NVIDIA-GB300", _IN_THE_NAME),
    # Azure
    r"standard_nc(\d+)r?s_v3": ("Tesla-V100-PCIE-16GB", {"6": 1, "12": 2, "24": 4}),
    r"standard_nd(40)rs_v2": ("Tesla-V100-SXM2-32GB", {"40": 8}),
    r"standard_nc(\d+)as_t4_v3": ("Tesla-T4", {"4": 1, "8": 1, "16": 1, "64": 4}),
    r"standard_nv(36|72)adm?s_a10_v5": ("NVIDIA-A10", {"36": 1, "72": 2}),
    r"standard_nc(\d+)ads_a100_v4": ("NVIDIA-A100-80GB-PCIe", {"24": 1, "48": 2, "96": 4}),
    r"standard_nd(96)asr_(?:a100_)?v4": (_A100_40, {"96": 8}),
    r"standard_nd(96)amsr?f?_a100_(?:flex_)?v4": (_A100_80, {"96": 8}),
    r"standard_ncc?(\d+)adi?s_h100_v5": ("NVIDIA-H100-NVL", {"40": 1, "80": 2}),
    r"standard_nd(96)isr?f?_(?:noib_|flex_)?h100_v5": (_H100, {"96": 8}),
    r"standard_nd(96)isr?f?_h200_v5": ("NVIDIA-H200", {"96": 8}),
    r"standard_nc(144|288)l?ds_xl_rtxpro6000bse_v6": (RTX_PRO_6000, {"144": 1, "288": 2}),
    r"standard_nd(128)isr_ndr_gb200_v6": ("NVIDIA-GB200", {"128": 4}),
    r"standard_nd(128)isr_gb300_v6": ("NVIDIA-GB300", {"128": 4}),
}
# Here the size gives the GB of a fractional GPU.
_FRACTIONAL_FAMILIES: dict[str, tuple[str, dict[str, int]]] = {
    f"gr?6f{_AWS_SIZE}": ("NVIDIA-L4", {"large": 3, "x": 3, "2x": 6, "4x": 12}),
    r"g4-standard-(\d+)": (RTX_PRO_6000, {"6": 12, "12": 24, "24": 48}),
    r"standard_nv(\d+)ads_a10_v5": ("NVIDIA-A10", {"6": 4, "12": 8, "18": 12}),
    r"standard_nc(\d+)l?ds_xl_rtxpro6000bse_v6": (RTX_PRO_6000, {"24": 24, "36": 24, "72": 48}),
}


@functools.lru_cache(maxsize=1024)
def machine_of(instance_type: str) -> Machine | None:
    """In a family that has fractional sizes, a size that is not listed may be one of them, so it is unknown."""
    name = instance_type.lower()
    for pattern, (product, parts) in _FRACTIONAL_FAMILIES.items():
        if (size := re.fullmatch(pattern, name)) and size[1] in parts:
            return Machine(product, 1, parts[size[1]])
    for pattern, (product, counts) in _FAMILIES.items():
        if size := re.fullmatch(pattern, name):
            return Machine(product, counts.get(size[1], 0))
    return None
