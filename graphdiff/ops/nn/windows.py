"""Sliding windows as IR views, forward and backward: the geometry that convolutions and pools share."""

from __future__ import annotations

import operator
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


_FORMATS = {1: ("NWC", "NCW"), 2: ("NHWC", "NCHW"), 3: ("NDHWC", "NCDHW")}


def as_text(value: Any) -> Any:
    """`Operation.get_attr` gives strings as bytes, and gradient functions pass them back."""
    return value.decode() if isinstance(value, bytes) else value


def checked_format(data_format: Any, rank: int) -> str:
    """The data format of an op with `rank` spatial axes. Channels come last by default."""
    if rank not in _FORMATS:
        raise ValueError(f"there must be 1, 2 or 3 spatial axes, not {rank}")
    data_format = as_text(data_format) or _FORMATS[rank][0]
    if rank == 1:
        data_format = dict(zip(_FORMATS[2], _FORMATS[1], strict=True)).get(data_format, data_format)
    if data_format not in _FORMATS[rank]:
        raise ValueError(f"data_format must be {' or '.join(_FORMATS[rank])}, not {data_format!r}")
    return data_format


def spatial_part(items: Sequence[Any], data_format: str) -> tuple[Any, ...]:
    """Of one item for each axis, those of the spatial axes."""
    return tuple(items[1:-1] if data_format.endswith("C") else items[2:])


def _whole(number: Any) -> int:
    """Old programs work out windows with `/`, so a whole float counts."""
    return int(number) if isinstance(number, float) and number.is_integer() else operator.index(number)


def per_axis(name: str, value: Any, data_format: str) -> tuple[int, ...]:
    """One positive number for each axis, from one for all spatial axes, one for each of them, or the full list."""
    rank = len(data_format) - 2
    try:
        numbers = [_whole(n) for n in np.atleast_1d(np.array(1 if value is None else value, object))]
    except TypeError:
        raise TypeError(f"{name} must be an integer or a list of integers, not {value!r}") from None
    if len(numbers) not in (1, rank, rank + 2):
        lengths = " or ".join(map(str, sorted({1, rank, rank + 2})))
        raise ValueError(f"{name} must have length {lengths}, not {len(numbers)}")
    if min(numbers) < 1:
        raise ValueError(f"{name} must be positive, not {numbers}")
    if len(numbers) == rank + 2:
        return tuple(numbers)
    spatial = numbers * (rank // len(numbers))
    return (1, *spatial, 1) if data_format.endswith("C") else (1, 1, *spatial)


def window_attrs(rank: int, data_format: Any, padding: Any, **sequences: Any) -> dict[str, Any]:
    """The attrs of a convolution or a pool. Those in one dimension run in two, with a height of 1."""
    data_format, padding, explicit = checked_format(data_format, rank), as_text(padding), []
    attrs: dict[str, Any] = {name: per_axis(name, value, data_format) for name, value in sequences.items()}
    if not isinstance(padding, str) and np.shape(padding) == (rank + 2, 2):
        padding, explicit = "EXPLICIT", [tuple(map(operator.index, pair)) for pair in padding]
        amounts = list(chain.from_iterable(explicit))
        if min(amounts) < 0 or sum(amounts) != sum(map(sum, spatial_part(explicit, data_format))):
            raise ValueError(f"padding must be zero on the batch and channel axes and never negative, not {explicit}")
    elif not isinstance(padding, str) or padding not in ("SAME", "VALID"):
        kind = TypeError if padding is None else ValueError
        raise kind(f"padding must be 'SAME', 'VALID' or {rank + 2} pairs of amounts, not {padding!r}")
    if rank == 1:
        height = data_format.index("W")
        attrs = {name: (*numbers[:height], 1, *numbers[height:]) for name, numbers in attrs.items()}
        explicit = explicit and [*explicit[:height], (0, 0), *explicit[height:]]
        data_format = data_format.replace("W", "HW")
    return {**attrs, "padding": padding, "explicit_paddings": tuple(chain(*explicit)), "data_format": data_format}


def paddings(padding: str, explicit_paddings: Sequence[int], rank: int) -> list[Any]:
    """From an op's attrs, the padding of each of its `rank` axes as `sweep` takes it."""
    if padding != "EXPLICIT":
        return [padding] * rank
    return list(zip(explicit_paddings[::2], explicit_paddings[1::2], strict=True))


def height_axis(attrs: dict[str, Any]) -> int:
    """Where an op in one dimension gains its height, counted from the end."""
    return attrs["data_format"].index("H") - 4
