"""The known GPU products: memory, speed, MIG profiles and price."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Speed:
    """Of one GPU, or of the part of it that a pod has."""

    compute_capability: int
    bandwidth_gbs: float
    tflops: float  # dense, 16-bit
    nvlink_gbs: float = 0  # both directions together

    @property
    def is_known(self) -> bool:
        return bool(self.bandwidth_gbs and self.tflops)

    def scaled(self, compute: float, bandwidth: float) -> "Speed":
        return replace(self, tflops=self.tflops * compute, bandwidth_gbs=self.bandwidth_gbs * bandwidth)


@dataclass(frozen=True)
class Product:
    name: str
    memory_mib: int
    speed: Speed
    mig_mib: dict[str, int] = field(default_factory=dict, hash=False)
    price: float | None = None


def _slices(names: str, *sizes: int) -> dict[str, int]:
    return dict(zip(names.split(), sizes, strict=True))


# A profile's name overstates its memory. Where drivers differ, these are the smallest sizes seen.
_A30 = _slices("1g.6gb 2g.12gb 4g.24gb", 5952, 11968, 24000)
_A100_40 = _slices("1g.5gb 1g.10gb 2g.10gb 3g.20gb 4g.20gb 7g.40gb", 4864, 9856, 9856, 19968, 19968, 40192)
_PROFILES_80 = "1g.10gb 1g.20gb 2g.20gb 3g.40gb 4g.40gb 7g.80gb"
_A100_80 = _slices(_PROFILES_80, 9728, 19968, 19968, 40192, 40192, 80384)
_H100_SXM = _slices(_PROFILES_80, 9984, 20096, 20096, 40320, 40448, 81152)
_H100_PCIE = _slices(_PROFILES_80, 9856, 19968, 19968, 40192, 40192, 80896)
_H100_NVL = _slices(
    "1g.12gb 1g.24gb 2g.24gb 3g.47gb 4g.47gb 7g.94gb", 11008, 22144, 22144, 47488, 47488, 95360
)
_H200 = _slices("1g.18gb 1g.35gb 2g.35gb 3g.71gb 4g.71gb 7g.141gb", 16384, 33024, 33024, 71168, 71168, 143360)
_B200 = _slices("1g.23gb 1g.45gb 2g.45gb 3g.90gb 4g.90gb 7g.180gb", 20992, 45312, 45312, 91136, 91136, 182784)
_RTX_PRO_6000 = _slices("1g.24gb 2g.48gb 4g.96gb", 24192, 48512, 97280)

RTX_PRO_4500 = "NVIDIA-RTX-PRO-4500-Blackwell-Server-Edition"
RTX_PRO_6000 = "NVIDIA-RTX-PRO-6000-Blackwell-Server-Edition"
PRODUCTS = (
    Product("Tesla-T4", 15360, Speed(75, 320, 65)),
    Product("Tesla-V100-SXM2-16GB", 16384, Speed(70, 900, 125, 300)),
    Product("Tesla-V100-SXM2-32GB", 32768, Speed(70, 900, 125, 300)),
    Product("Tesla-V100-PCIE-16GB", 16384, Speed(70, 900, 112)),
    Product("Tesla-V100-PCIE-32GB", 32768, Speed(70, 900, 112)),
    Product("NVIDIA-A10", 23028, Speed(86, 600, 125)),
    Product("NVIDIA-A10G", 23028, Speed(86, 600, 70)),
    Product("NVIDIA-A30", 24576, Speed(80, 933, 165, 200), _A30),
    Product("NVIDIA-A40", 46068, Speed(86, 696, 150, 112)),
    Product("NVIDIA-A100-SXM4-40GB", 40960, Speed(80, 1555, 312, 600), _A100_40),
    Product("NVIDIA-A100-SXM4-80GB", 81920, Speed(80, 2039, 312, 600), _A100_80),
    Product("NVIDIA-A100-PCIE-40GB", 40960, Speed(80, 1555, 312, 600), _A100_40),
    Product("NVIDIA-A100-80GB-PCIe", 81920, Speed(80, 1940, 312, 600), _A100_80),
    Product("NVIDIA-A800-SXM4-80GB", 81920, Speed(80, 2039, 312, 400), _A100_80),
    Product("NVIDIA-A800-80GB-PCIe", 81920, Speed(80, 1935, 312, 400), _A100_80),
    Product("NVIDIA-L4", 23034, Speed(89, 300, 121)),
    Product("NVIDIA-L40S", 46068, Speed(89, 860, 362)),
    Product("NVIDIA-H100-80GB-HBM3", 81559, Speed(90, 3350, 989, 900), _H100_SXM),
    Product("NVIDIA-H100-PCIe", 81559, Speed(90, 2000, 756, 600), _H100_PCIE),
    Product("NVIDIA-H100-NVL", 95830, Speed(90, 3900, 835, 600), _H100_NVL),
    Product("NVIDIA-H800", 81559, Speed(90, 3350, 989, 400)),
    Product("NVIDIA-H20", 97871, Speed(90, 4000, 148, 900)),
    Product("NVIDIA-H200", 143771, Speed(90, 4800, 989, 900), _H200),
    Product("NVIDIA-H200-NVL", 143771, Speed(90, 4800, 835, 900), _H200),
    Product("NVIDIA-B200", 183359, Speed(100, 8000, 2250, 1800), _B200),
    Product("NVIDIA-GB200", 189471, Speed(100, 8000, 2500, 1800)),
    Product("NVIDIA-B300-SXM6-AC", 275040, Speed(103, 7750, 2250, 1800)),
    Product("NVIDIA-GB300", 284208, Speed(103, 8000, 2500, 1800)),
    Product(RTX_PRO_4500, 32623, Speed(120, 0, 0)),
    Product(RTX_PRO_6000, 97887, Speed(120, 1597, 468), _RTX_PRO_6000),
    Product("NVIDIA-GeForce-RTX-4090", 24564, Speed(89, 1008, 165)),
    Product("NVIDIA-RTX-A6000", 49140, Speed(86, 768, 155, 112)),
)

# A virtual GPU's name: the physical GPU, then its share in GiB and a licence class.
_VIRTUAL = re.compile(r"(?:GRID|NVIDIA)-([A-Z]+\d+[A-Z]*)(?:-\d+)?-\d+[ABCQ]")
_VIRTUAL_RTX_PRO_6000 = "NVIDIA-RTX-Pro-6000-Blackwell-DC-"
_NOT_FOR_DATA_CENTRES = re.compile("GeForce|TITAN|Quadro|RTX(?!.*-(Server|DC)-)")
_TFLOPS_PER_GIB = 5
# Slower links are bridges between pairs of GPUs, or a mesh in which not every pair is linked.
_BOARD_GBS = 400


class Catalogue:
    def __init__(self, own: Iterable[Product] = ()) -> None:
        self.products = {product.name: product for product in (*PRODUCTS, *own)}

    def canonical(self, name: str) -> str:
        """Drivers before 470 leave out the vendor. One name for both keeps an engine across that upgrade."""
        return f"NVIDIA-{name}" if f"NVIDIA-{name}" in self.products else name

    def find(self, name: str) -> Product | None:
        return self.products.get(self.canonical(name))

    def resembling(self, name: str) -> Product | None:
        """The product behind a name with a suffix, or behind a vGPU. Use its speed, but not its memory."""
        if name.startswith(_VIRTUAL_RTX_PRO_6000):
            return self.products[RTX_PRO_6000]
        if virtual := _VIRTUAL.fullmatch(name):
            matches = (each for each in self.products.values() if virtual[1] in each.name.split("-"))
            return next(matches, None)
        matches = (
            each for each in self.products.values() if f"{self.canonical(name)}-".startswith(f"{each.name}-")
        )
        return max(matches, key=lambda each: len(each.name), default=None)


def is_on_an_sxm_board(name: str, speed: Speed) -> bool:
    """Then every pair of a node's GPUs has NVLink, unless it has failed or a hypervisor hides it."""
    return speed.nvlink_gbs >= _BOARD_GBS and not any(part in name.upper() for part in ("PCIE", "NVL"))


def is_for_data_centres(name: str) -> bool:
    return not _NOT_FOR_DATA_CENTRES.search(name)


def hourly_price(product: Product | None, memory_mib: int) -> float:
    """Of a whole GPU. With no price given, memory and TFLOPS count alike: an H100 comes to 2.8."""
    if product and product.price is not None:
        return product.price
    gib = ((product.memory_mib if product else 0) or memory_mib) / 1024
    return math.sqrt(gib * ((product.speed.tflops if product else 0) or gib * _TFLOPS_PER_GIB)) / 100
