"""Reads how a model's weights were quantized before they were published."""

import fnmatch
import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from llm_operator.api import facts
from llm_operator.models import files
from llm_operator.models.config_section import Settings
from llm_operator.models.layers.parts import Linear
from llm_operator.portable.report import Failure

# A setting, its value in the plain layout, and the value that loaders take if it is left out.
_LAYOUTS: dict[str, list[tuple[str, str, str]]] = {
    "awq": [("zero_point", "true", "false"), ("version", "gemm", "gemm")],
    "gptq": [
        ("sym", "true", "false"),
        ("desc_act", "false", "false"),
        ("checkpoint_format", "gptq", "gptq"),
        ("lm_head", "false", "false"),
    ],
}
# vLLM reads these from config.json alone, and fails on them in hf_quant_config.json.
_NEEDS_CONFIG = ("mixed_precision", "mxfp8", "w4a16_nvfp4")
_EXCLUSIONS = ("modules_to_not_convert", "ignored_layers", "ignore", "exclude_modules")
# A decoder's weights have these prefixes in a model that reads images, by the release that saved it.
_PREFIXES = ("model.", "language_model.model.", "model.language_model.", "model.text_model.")


class Scheme(NamedTuple):
    """One way to store a matrix."""

    format: str
    bits: int
    # Weights of one row, or the side of a square of weights, that share a scale.
    group: int | None = None
    block: int | None = None
    # With its zero point, if it has one.
    scale_bits: int = 32
    # Empty for every linear module.
    targets: tuple[str, ...] = ()

    def size(self, linear: Linear) -> float:
        sharing = self.block**2 if self.block else self.group or math.inf
        return linear.weights * (self.bits + self.scale_bits / sharing) / 8


_NVFP4 = Scheme("nvfp4", 4, group=16, scale_bits=8)
_MODELOPT = {
    "fp8": Scheme("fp8", 8),
    "fp8_pb_wo": Scheme("fp8_pb_wo", 8, block=128),
    "mxfp8": Scheme("mxfp8", 8, 32, scale_bits=8),
    "nvfp4": _NVFP4,
    "w4a16_nvfp4": _NVFP4,
}
_MXFP4_EXPERTS = Scheme("mxfp4", 4, 32, scale_bits=8, targets=("experts",))
_LATER_EXPERT = re.compile(r"\.experts\.[1-9]")


@dataclass(frozen=True)
class Published:
    method: str
    # Empty if they are unknown.
    schemes: list[Scheme] = field(default_factory=list)
    format: str | None = None
    excluded: list[str] = field(default_factory=list)
    layout: list[str] = field(default_factory=list)
    kv_cache: str | None = None
    # Whether the settings say how every module is stored.
    complete: bool = True

    def fields(self) -> dict[str, Any]:
        """Of ModelFacts."""
        formats = {scheme.format for scheme in self.schemes}
        # The servers pad each GPU's part of MXFP4 experts to whole groups.
        groups = [scheme.group for scheme in self.schemes if scheme.group and self.method != "mxfp4"]
        blocks = [scheme.block for scheme in self.schemes if scheme.block]
        fields = {
            "published_quantization": self.method,
            "published_format": self.format or ("mixed" if len(formats) > 1 else next(iter(formats), None)),
            "published_bits": min((scheme.bits for scheme in self.schemes), default=None),
            "published_group_size": groups and math.lcm(*groups),
            "published_block_size": blocks and math.lcm(*blocks),
            "published_layout": self.layout,
            "published_kv_cache": self.kv_cache,
        }
        return {name: value for name, value in fields.items() if value}

    def size(self, linears: Iterable[Linear], plain_bytes: int) -> float | None:
        """The modules' size in bytes, or None if the settings do not determine it."""
        if not (self.schemes and self.complete):
            return None
        excluded = _matcher(self.excluded)
        # A scheme that names its modules comes before one for all.
        schemes = [
            (each, _matcher(each.targets)) for each in sorted(self.schemes, key=lambda each: not each.targets)
        ]

        def size(linear: Linear) -> float:
            fitting = (scheme for scheme, named in schemes if not scheme.targets or named(linear.name))
            scheme = None if not linear.quantizable or excluded(linear.name) else next(fitting, None)
            return scheme.size(linear) if scheme else linear.weights * plain_bytes

        return sum(map(size, linears))

    @property
    def quantizes_head(self) -> bool:
        return any(name.endswith("lm_head") for scheme in self.schemes for name in scheme.targets)


def read_published(config: Settings, modelopt_file: Mapping[str, Any] | None) -> Published | None:
    """`modelopt_file` is hf_quant_config.json."""
    section = Settings(config.section("quantization_config", "compression_config"))
    method = str(section.get("quant_method", default="unknown")).lower().replace("d_tensors", "d-tensors")
    whole_file = Settings(modelopt_file or {}, file=files.QUANTIZATION)
    in_file = whole_file.section("quantization") or (whole_file.given if whole_file.get("quant_algo") else {})
    if method == "fp8" and config.get("model_type") == "deepseek_v4":
        return _deepseek_v4(config, section)
    if method == "modelopt" or section.get("quant_algo", "quantization"):
        inline = section.section("quantization") or section.given
        layout = [] if in_file else [facts.NO_MODELOPT_FILE]
        # vLLM prefers config.json, and recognizes ModelOpt there only by one of these.
        layout += [] if method == "modelopt" or section.get("quantization") else [facts.NO_METHOD]
        return _modelopt(Settings(in_file, file=files.QUANTIZATION) if in_file else Settings(inline), layout)
    if not section.given and config.get("quantization"):
        return Published("unknown")  # as MLX writes it
    if not section.given:
        algorithm = str(in_file.get("quant_algo") or "").lower()
        layout = [facts.NO_QUANTIZATION_CONFIG] if algorithm in _NEEDS_CONFIG else []
        return _modelopt(Settings(in_file, file=files.QUANTIZATION), layout) if algorithm else None
    excluded = _names(section, *_EXCLUSIONS)
    match method:
        case "awq" | "gptq":
            return _groupwise(method, section, excluded)
        case "fp8" | "fbgemm_fp8":
            return Published(
                method, [Scheme("fp8", 8, block=_block(section, "weight_block_size"))], None, excluded
            )
        case "mxfp4":
            return Published(method, [_MXFP4_EXPERTS], None, excluded)
        case "compressed-tensors":
            return _compressed_tensors(section, excluded)
        case _:
            return Published(method)


def _modelopt(section: Settings, layout: list[str]) -> Published:
    algorithm = str(section.get("quant_algo", default="unknown")).lower()
    cache = section.get("kv_cache_quant_algo", "kv_cache_scheme")
    if isinstance(cache, dict):
        cache = f"{'fp' if cache.get('type') == 'float' else 'int'}{cache.get('num_bits')}"
    return Published(
        "modelopt",
        [_MODELOPT[algorithm]] if algorithm in _MODELOPT else _per_module(section),
        algorithm,
        _names(section, *_EXCLUSIONS),
        layout,
        kv_cache=str(cache).lower() if cache else None,
    )


def _per_module(section: Settings) -> list[Scheme]:
    """ModelOpt's mixed precision lists each module's format. Empty if one is unknown."""
    modules, targets = Settings(section.section("quantized_layers")), dict[str, list[str]]()
    for name in modules.given:
        if not _LATER_EXPERT.search(name):
            targets.setdefault(str(modules.section(name).get("quant_algo")).lower(), []).append(name)
    if not targets.keys() <= _MODELOPT.keys():
        return []
    return [_MODELOPT[algorithm]._replace(targets=(*names,)) for algorithm, names in targets.items()]


def _deepseek_v4(config: Settings, section: Settings) -> Published:
    """Its method is fp8 even if the experts have 4 bits, and even after ModelOpt has converted those."""
    schemes = [Scheme("fp8", 8, block=_block(section, "weight_block_size"))]
    if config.get("expert_dtype", default="fp4") == "fp4":
        converted = section.get("moe_quant_algo") == "NVFP4"
        schemes.append(_NVFP4._replace(targets=("experts",)) if converted else _MXFP4_EXPERTS)
    return Published("fp8", schemes, "fp8")


def _groupwise(method: str, section: Settings, excluded: list[str]) -> Published:
    bits = section.number("bits", "w_bit", default=4)
    scheme = Scheme(f"int{bits}", bits, _group(section, default=128), scale_bits=16 + bits)
    layout = [
        f"{name}={value:.30}"
        for name, plain, default in _LAYOUTS[method]
        if (value := str(section.get(name, default=default)).lower()) != plain
    ]
    # These give single modules settings of their own.
    layout += ["dynamic=true"] if section.get("dynamic") else []
    complete = not (
        section.get("dynamic") or section.get("modules_in_block_to_quantize") or section.get("lm_head")
    )
    return Published(method, [scheme], None, excluded, layout, complete=complete)


def _compressed_tensors(section: Settings, excluded: list[str]) -> Published:
    groups, schemes = Settings(section.section("config_groups")), []
    for name in groups.given:
        group = Settings(groups.section(name))
        weights, targets = Settings(group.section("weights")), _names(group, "targets")
        if weights.given:
            schemes.append(
                _compressed_scheme(weights)._replace(targets=() if "Linear" in targets else (*targets,))
            )
    # Sparse matrices are stored with a mask. The dense format holds quantized values in 16 bits.
    stored = Settings(section.section("sparsity_config")).get("format", default="dense") == "dense"
    complete = stored and section.get("format") not in ("dense", "marlin-24")
    return Published("compressed-tensors", schemes, None, excluded, complete=complete)


def _compressed_scheme(weights: Settings) -> Scheme:
    bits, group = weights.number("num_bits", default=8), _group(weights, default=0)
    if weights.get("type") != "float":
        zero_point = 0 if weights.get("symmetric", default=True) else bits
        return Scheme(f"int{bits}", bits, group, scale_bits=16 + zero_point)
    if bits == 4:
        return _NVFP4 if group == _NVFP4.group else Scheme("mxfp4", bits, group, scale_bits=8)
    return Scheme(f"fp{bits}", bits, group, _block(weights, "block_structure"), scale_bits=16)


def _group(section: Settings, default: int) -> int | None:
    """-1 stands for one scale per channel."""
    names = ("group_size", "q_group_size")
    return None if section.get(*names) == -1 else section.number(*names, default=default) or None


def _block(section: Settings, name: str) -> int | None:
    sides = section.items(name)
    if len(sides) not in (0, 2) or not all(type(side) is int and 0 < side < 2**15 for side in sides):
        raise section.malformed(name, "two positive whole numbers")
    return math.lcm(*sides) if sides else None


def _names(section: Settings, *keys: str) -> list[str]:
    return [str(name) for name in section.items(*keys)]


def _matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    """A pattern is some whole parts of a dotted name, with wildcards, or a regular expression after `re:`."""
    plain, expressions, wildcards = set(), [], []
    for pattern in patterns:
        if pattern.startswith("re:"):
            expressions.append(_compiled(pattern))
        elif "*" in pattern:
            wildcards += [fnmatch.translate(pattern + tail) for tail in ("", ".*")]
        else:
            plain.add(pattern)
    expressions += [re.compile("|".join(wildcards))] if wildcards else []

    def matches(name: str) -> bool:
        parts = name.split(".")
        runs = (".".join(parts[start:end]) for end in range(len(parts) + 1) for start in range(end))
        return not plain.isdisjoint(runs) or any(each.match(name) for each in expressions)

    return lambda name: any(map(matches, {name.replace("model.", prefix, 1) for prefix in _PREFIXES}))


def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern.removeprefix("re:"))
    except (re.error, OverflowError, RecursionError) as error:
        raise Failure(
            "ModelUnreadable",
            f"quantization_config in config.json has the invalid pattern {pattern!r:.80}: {error}.",
        ) from error
