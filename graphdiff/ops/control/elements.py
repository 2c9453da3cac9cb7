"""A list of tensors as a run holds it: an endless row of places, of which those never written count as zeros.

Native code keeps a list as one array, with a leading axis for its capacity, and one more for each level of a list of
lists. With a capacity of 0 it is blank, and says nothing of its elements' shape. The host takes such arrays too, but
makes `Elements`, whose shapes may differ. The gradient of such a list may have passed through an array, so an element
of it that has the wrong shape is one of that array's zeros.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from codegen import ir
from graphdiff.graph import DType
from graphdiff.graph.definition import NeedsHost


def is_blank(shape: ir.Shape, dtype: DType) -> bool:
    return 0 in shape[: dtype.depth]


def common_shape(shapes: Iterable[ir.Shape], dtype: DType) -> ir.Shape:
    """The shape of an array that can stand for any of these tensors or lists. Raises `NeedsHost` if there is none."""
    filled = [shape for shape in shapes if not is_blank(shape, dtype)]
    if len({shape[dtype.depth :] for shape in filled}) > 1:
        raise NeedsHost
    return tuple(map(max, zip(*filled, strict=True))) if filled else (0,)


def widened(x: ir.Value, shape: ir.Shape) -> ir.Value:
    """A list with more capacity."""
    if x.size == 0 and x.shape != shape:
        return ir.full(shape, 0, x.dtype)
    return ir.pad(x, [0] * x.rank, [new - old for new, old in zip(shape, x.shape, strict=True)])


class Elements:
    """An immutable list. A change costs one element: it takes over the dict, and leaves behind how to undo it."""

    shape = None
    """No native stage can take it."""

    def __init__(self, rows: dict[int, Any] | None = None) -> None:
        self._rows = rows or {}
        self.end = max(self._rows, default=-1) + 1
        """No place from here on is written."""
        self._successor: tuple[Elements, dict[int, Any]] | None = None
        self._dense: Any = None
        self._is_ragged = False

    @staticmethod
    def of(value: Any) -> Elements:
        return value if isinstance(value, Elements) else Elements({i: value[i, ...] for i in range(len(value))})

    @property
    def rows(self) -> dict[int, Any]:
        """Valid until another version of the list is used."""
        self._take_rows()
        return self._rows

    def _take_rows(self) -> None:
        chain, version = [], self
        while version._successor is not None:
            chain.append((version, *version._successor))
            version = version._successor[0]
        for older, newer, undo in reversed(chain):
            newer._hand_over(older, undo)

    def _hand_over(self, heir: Elements, changes: Mapping[int, Any]) -> None:
        rows = self._rows
        self._successor = heir, {index: rows.pop(index, None) for index in changes}
        rows.update((index, row) for index, row in changes.items() if row is not None)
        heir._rows, heir._successor = rows, None

    def changed(self, changes: Mapping[int, Any]) -> Elements:
        """The list with other elements in some places, which `None` clears."""
        heir = Elements()
        heir.end = max(self.end, max(changes, default=-1) + 1)
        self._take_rows()
        self._hand_over(heir, changes)
        return heir

    def any_row(self) -> Any:
        return next(reversed(self.rows.values()), None)

    def dense(self, dtype: DType) -> Any:
        """The list as native code takes it, or itself if it has no such form."""
        if self._dense is None and not self._is_ragged:
            try:
                self._dense = self._stacked(dtype)
            except NeedsHost:
                self._is_ragged = True
        return self if self._is_ragged else self._dense

    def _stacked(self, dtype: DType) -> np.ndarray:
        rows = {index: dense(row, dtype.element) for index, row in list(self.rows.items())}
        if any(isinstance(row, Elements) for row in rows.values()):
            raise NeedsHost
        shape = common_shape((row.shape for row in rows.values()), dtype.element)
        array = np.zeros((max(rows) + 1, *shape) if rows else 0, dtype.numpy)
        for index, row in rows.items():
            if row.size:
                place: Any = (index, *map(slice, row.shape))
                array[place] = row
        return array


def dense(value: Any, dtype: DType) -> Any:
    return value.dense(dtype) if isinstance(value, Elements) else value


def add(first: Any, second: Any, dtype: DType) -> Any:
    """The sum of two tensors or lists, in time proportional to the shorter."""
    if not dtype.depth:
        return np.asarray(first + second) if first.shape == second.shape else first if first.any() else second
    shorter, longer = sorted(map(Elements.of, (first, second)), key=lambda x: len(x.rows))
    terms = dict(shorter.rows)
    rows = longer.rows
    sums = {index: add(rows[index], x, dtype.element) if index in rows else x for index, x in terms.items()}
    return longer.changed(sums)
