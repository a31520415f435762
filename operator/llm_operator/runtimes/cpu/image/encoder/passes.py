"""Splits one of Triton's batches into forward passes that stay within the planned memory."""

from collections.abc import Sequence


def split(lengths: Sequence[int], max_tokens: int) -> list[list[int]]:
    """Indices of `lengths`, the shortest first. A pass pads its inputs to the longest, and that counts."""
    passes: list[list[int]] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        if passes and (len(passes[-1]) + 1) * lengths[index] <= max_tokens:
            passes[-1].append(index)
        else:
            passes.append([index])
    return passes
