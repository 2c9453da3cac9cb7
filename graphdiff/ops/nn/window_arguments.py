"""The data formats, strides and padding of convolutions and pools: from users' many spellings to an op's attrs."""

import operator
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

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
