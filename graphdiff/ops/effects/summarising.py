"""Tensors as short text, in TensorFlow's two layouts."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np


def _element(value: Any, quote: str = "") -> str:
    if isinstance(value, bytes):
        return f"{quote}{value.decode(errors='replace')}{quote}"
    if isinstance(value, np.complexfloating):
        return f"({value.real:g},{value.imag:g})"
    if isinstance(value, np.floating):
        short = f"{value:.{15 if value.itemsize == 8 else 6}g}"
        return short if type(value)(short) == value or value.itemsize == 2 else f"{value:.{value.itemsize * 2 + 1}g}"
    return str(int(value))


def summarised(elements: np.ndarray, shape: Sequence[int], most: int) -> str:
    """The first `most` elements of a tensor, or all if that is negative. `elements` need hold no more than those."""
    size = math.prod(shape)
    count = size if most < 0 else min(most, size)
    texts = [_element(value) for value in elements.ravel()[:count]]
    return _bracketed(texts, shape) + "..." * (count < size)


def _bracketed(texts: list[str], shape: Sequence[int]) -> str:
    if len(shape) < 2 or not texts:
        return " ".join(texts)
    step = math.prod(shape[1:])
    rows = (texts[start : start + step] for start in range(0, len(texts), step))
    return "".join(f"[{_bracketed(row, shape[1:])}{'...' * (len(shape) == 2 and len(row) < step)}]" for row in rows)


def abridged(array: np.ndarray, ends: int, indent: int = 1) -> str:
    """A tensor with only `ends` entries at each end of each axis, or all if that is negative."""
    if array.ndim == 0:
        return _element(array[()], '"')
    gap = " " if array.ndim == 1 else "\n" * (array.ndim - 1) + " " * indent
    return f"[{gap.join(_entries(array, ends, indent))}]"


def _entries(array: np.ndarray, ends: int, indent: int) -> Iterator[str]:
    count = len(array)
    places = range(count) if ends < 0 or count <= 2 * ends else [*range(ends), None, *range(count - ends, count)]
    return ("..." if place is None else abridged(array[place, ...], ends, indent + 1) for place in places)
