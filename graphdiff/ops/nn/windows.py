"""Sliding windows as IR views, forward and backward: the geometry that convolutions and pools share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from codegen import ir


class Sweep(NamedTuple):
    """Along one axis, tap `k` of window `i` reads the element at `i * stride + k * dilation - before`."""

    extent: int
    size: int
    stride: int
    dilation: int
    before: int
    length: int
    """The number of windows."""

    def inside(self) -> np.ndarray:
        """For each window and tap, whether it reads an element and not padding."""
        places = np.arange(self.length)[:, None] * self.stride + np.arange(self.size) * self.dilation - self.before
        return (places >= 0) & (places < self.extent)


def sweep(extent: int, size: int, stride: int, dilation: int, padding: str | Sequence[int]) -> Sweep:
    """`padding` is "SAME", "VALID", or the amounts before and after."""
    if size < 1:
        raise ValueError("the window is empty")
    span = (size - 1) * dilation + 1
    if padding == "SAME":
        length = -(-extent // stride)
        return Sweep(extent, size, stride, dilation, max((length - 1) * stride + span - extent, 0) // 2, length)
    before, after = (0, 0) if isinstance(padding, str) else padding
    padded = before + extent + after
    if padded < span and span > 1:  # A pool sweeps its batch and channels too, and they may be empty.
        raise ValueError(f"a window that spans {span} does not fit in an extent of {padded}")
    return Sweep(extent, size, stride, dilation, before, (padded - span) // stride + 1)


def count_windows(extent: int | None, size: int | None, stride: int, dilation: int, padding: Any) -> int | None:
    """The length of a sweep, as far as it is known."""
    if extent is None or (size is None and padding != "SAME"):
        return None
    return sweep(extent, 1 if size is None else size, stride, dilation, padding).length


def interleave(*groups: Iterable[Any]) -> list[Any]:
    return list(chain.from_iterable(zip(*groups, strict=True)))


def _span(x: ir.Value, axis: int, start: int, length: int) -> ir.Value:
    """`length` elements from `start` along an axis, with zeros outside `x`."""
    x = ir.slice_axis(x, axis, slice(max(start, 0), max(start + length, 0)))
    before = min(max(-start, 0), length)
    amounts = before, length - before - x.shape[axis]
    return ir.pad(x, *([amount * (a == axis) for a in range(x.rank)] for amount in amounts))


def unfold(x: ir.Value, sweeps: Sequence[Sweep], first: int = 0) -> ir.Value:
    """Split each swept axis, from `first` on, into windows and taps. Padding reads as zero."""
    for axis, along in reversed(list(enumerate(sweeps, first))):
        shape = (*x.shape[:axis], along.length, along.size, *x.shape[axis + 1 :])
        if 0 in shape or x.size == 0:
            x = ir.full(shape, 0, x.dtype)
            continue
        x = _span(x, axis, -along.before, (along.length - 1) * along.stride + (along.size - 1) * along.dilation + 1)
        if x.shape[axis] == along.length * along.size and along.stride == along.size and along.dilation == 1:
            x = ir.reshape(x, shape)
        else:
            x = ir.windows(x, axis, along.size, along.stride, along.dilation)
    return x


class Phase(NamedTuple):
    """Neighbouring places within each stride of an axis that the same windows reach.

    Place `r` of the phase, in stride `q`, is read by tap `taps[j] + r` of the window that `source` has at `(q, j)`.
    """

    width: int
    taps: range
    source: Sweep

    def tap_numbers(self) -> np.ndarray:
        return np.add.outer(np.array(self.taps, np.int32), np.arange(self.width, dtype=np.int32))

    def select_taps(self, x: ir.Value, axis: int) -> ir.Value:
        """Split an axis of taps into the two axes of `tap_numbers`."""
        runs = ir.windows(x, axis, self.width)
        return ir.slice_axis(
            ir.slice_axis(runs, axis, slice(self.taps[0], None, self.taps.step)), axis, slice(len(self.taps))
        )


def _phases(along: Sweep) -> list[Phase]:
    stride, dilation = along.stride, along.dilation
    common = int(np.gcd(stride, dilation))
    phases: list[Phase] = []
    for place in range(min(stride, along.extent)):
        reaching = [tap for tap in range(along.size) if (place + along.before - tap * dilation) % stride == 0]
        last = reaching[-1] if reaching else -1
        taps = range(last, -1, -(stride // common))
        before = (last * dilation - place - along.before) // stride if taps else 0
        source = Sweep(along.length, len(taps), 1, dilation // common, before, -(-along.extent // stride))
        if phases and phases[-1].source == source and (not taps or last == phases[-1].taps[0] + phases[-1].width):
            phases[-1] = phases[-1]._replace(width=phases[-1].width + 1)
        else:
            phases.append(Phase(1, taps, source))
    return phases


def fold(
    collect: Callable[[list[Phase]], ir.Value],
    shape: ir.Shape,
    dtype: np.dtype,
    sweeps: Sequence[Sweep],
    first: int = 0,
) -> ir.Value:
    """The transpose of `unfold`, as a gather: each element sums what the windows over it send back.

    `collect` gets one phase for each sweep. It sums over their taps, and returns what broadcasts to `shape`
    with each swept axis split into strides and places. A stride therefore never adds work on zeros.
    """
    leading, trailing = shape[:first], shape[first + len(sweeps) :]
    if 0 in shape:
        return ir.full(shape, 0, dtype)
    choices = [_phases(along) for along in sweeps]

    def block(chosen: list[Phase]) -> ir.Value:
        if len(chosen) < len(sweeps):
            return ir.concat([block([*chosen, phase]) for phase in choices[len(chosen)]], first + 2 * len(chosen) + 1)
        split = (*leading, *interleave((p.source.length for p in chosen), (p.width for p in chosen)), *trailing)
        reached = all(phase.taps for phase in chosen)
        return ir.broadcast_to(collect(chosen), split) if reached else ir.full(split, 0, dtype)

    whole = block([])
    merged = (whole.shape[axis] * whole.shape[axis + 1] for axis in range(first, first + 2 * len(sweeps), 2))
    return ir.strided_slice(ir.reshape(whole, (*leading, *merged, *trailing)), [0] * len(shape), shape)
