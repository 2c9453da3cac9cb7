"""Reading and writing the diagonals of matrices. Diagonal `k` is `k` places above the main one."""

from typing import Any

import numpy as np

from codegen import ir
from graphdiff.graph import (
    Dims,
    Op,
    Operation,
    RegisterGradient,
    Tensor,
    TensorSpec,
    apply_op,
    convert_matching,
    convert_to_tensor,
    format_dims,
    merge_dims,
    register_op,
)
from graphdiff.ops.arguments import known_integer
from graphdiff.ops.arrays.fills import zeros_like
from graphdiff.ops.arrays.shapes import shape
from graphdiff.ops.lookups import pad_axis

_ALIGNMENTS = ("LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT")


def matrix_dims(x: TensorSpec) -> tuple[Any, Any, Any]:
    """The batch shape, the rows and the columns of a batch of matrices. Each is `None` if it is unknown."""
    if x.rank in (0, 1):
        raise ValueError(f"shape {format_dims(x.shape)} must have at least two axes")
    return (None, None, None) if x.shape is None else (x.shape[:-2], *x.shape[-2:])


def diagonal_numbers(rows: int, columns: int) -> ir.Value:
    """For lowerings: the diagonal that each element of a matrix is on."""
    return ir.iota([rows, columns], 1) - ir.iota([rows, columns], 0)


def _band(k: Any) -> range:
    """The diagonals from the highest down, which is how they are stored."""
    numbers = np.ravel(k).tolist()
    if np.ndim(k) > 1 or len(numbers) not in (1, 2) or numbers[0] > numbers[-1]:
        raise ValueError(f"k must be one diagonal, or the lowest and the highest of a band, not {numbers}")
    return range(numbers[-1], numbers[0] - 1, -1)


def _length(rows: int, columns: int, band: range) -> int:
    """The length of the longest diagonal."""
    if any(k and not -rows < k < columns for k in (band[0], band[-1])):
        raise ValueError(f"a matrix of shape [{rows}, {columns}] lacks some of diagonals {band[-1]} to {band[0]}")
    return min(rows + min(band[0], 0), columns - max(band[-1], 0))


class Diagonals(Op):
    """Several diagonals are stored as rows of one length. `align` says to which side the shorter ones keep."""

    def band(self, k: TensorSpec) -> range | None:
        self.require_kind(k, "i")
        if self.align not in _ALIGNMENTS:
            raise ValueError(f"align must be one of {', '.join(_ALIGNMENTS)}, not {self.align!r}")
        return None if k.value is None else _band(k.value)

    def stored_shape(self, matrices: TensorSpec, k: TensorSpec) -> Dims:
        (batch, rows, columns), band = matrix_dims(matrices), self.band(k)
        if batch is None or band is None:
            return None
        length = None if None in (rows, columns) else _length(rows, columns, band)
        return (*batch, length) if len(band) == 1 else (*batch, len(band), length)

    def place(self, k: int, rows: int, columns: int, width: int) -> slice:
        """Where diagonal `k` lies in its stored row."""
        length = _length(rows, columns, range(k, k + 1))
        above, below = self.align.split("_")
        return slice(width - length, width) if (below if k < 0 else above) == "RIGHT" else slice(0, length)

    def written(self, matrices: ir.Value, stored: ir.Value, band: range) -> ir.Value:
        """`matrices`, with the stored rows on the diagonals of `band`."""
        (*batch, rows, columns), width = matrices.shape, stored.shape[-1]
        stored = ir.reshape(stored, [*batch, len(band), width])
        for index, k in enumerate(band):
            row = ir.slice_axis(stored, -2, slice(index, index + 1))
            row = ir.slice_axis(row, -1, self.place(k, rows, columns, width))
            row = pad_axis(row, row.rank - 1, max(k, 0), columns - max(k, 0) - row.shape[-1])
            matrices = ir.select(ir.equal(diagonal_numbers(rows, columns), k), row, matrices)
        return matrices


@register_op("MatrixDiagPartV3")
class MatrixDiagPart(Diagonals):
    """The diagonals `k` of each matrix."""

    input_names = ("input", "k", "padding_value")
    static_inputs = (1,)

    def infer(self, x: TensorSpec, k: TensorSpec, padding: TensorSpec) -> TensorSpec:
        self.require_same_dtype(x, padding)
        self.require_rank(padding, 0)
        return TensorSpec(x.dtype, self.stored_shape(x, k))

    def lower(self, x: ir.Value, band: np.ndarray, padding: ir.Value) -> ir.Value:
        (*batch, rows, columns), width = x.shape, self.result_shape[-1]
        flat, pieces = ir.reshape(x, [*batch, rows * columns]), []
        for k in _band(band):
            place, onward = self.place(k, rows, columns, width), slice(max(k, -k * columns), None, columns + 1)
            diagonal = ir.slice_axis(ir.slice_axis(flat, -1, onward), -1, slice(place.stop - place.start))
            before, after = (ir.broadcast_to(padding, [*batch, n]) for n in (place.start, width - place.stop))
            pieces += [before, diagonal, after]
        return ir.reshape(ir.concat(pieces, -1), self.result_shape)


@register_op("MatrixSetDiagV3")
class MatrixSetDiag(Diagonals):
    """The matrices, with their diagonals `k` replaced."""

    input_names = ("input", "diagonal", "k")
    static_inputs = (2,)

    def infer(self, x: TensorSpec, stored: TensorSpec, k: TensorSpec) -> TensorSpec:
        self.require_same_dtype(x, stored)
        self.require_kind(x, "biufc")
        merged: Any = merge_dims(self.stored_shape(x, k), stored.shape)
        if x.shape is None or k.value is None:
            return x
        return TensorSpec(x.dtype, merged[: x.rank - 2] + x.shape[-2:])

    def lower(self, x: ir.Value, stored: ir.Value, k: np.ndarray) -> ir.Value:
        return self.written(x, stored, _band(k))


@register_op("MatrixDiagV3")
class MatrixDiag(Diagonals):
    """Matrices with the given diagonals `k`, and the padding value elsewhere."""

    input_names = ("diagonal", "k", "num_rows", "num_cols", "padding_value")
    static_inputs = (1, 2, 3)

    def infer(
        self, stored: TensorSpec, k: TensorSpec, rows: TensorSpec, columns: TensorSpec, padding: TensorSpec
    ) -> TensorSpec:
        self.require_same_dtype(stored, padding)
        self.require_kind(stored, "biufc")
        self.require_rank(padding, 0)
        band, given = self.band(k), (known_integer(rows, "num_rows"), known_integer(columns, "num_cols"))
        if stored.shape is None or band is None:
            return TensorSpec(stored.dtype, None)
        own: Any = (None,) if len(band) == 1 else (len(band), None)
        merge_dims(stored.shape[-len(own) :], own)
        return TensorSpec(stored.dtype, stored.shape[: -len(own)] + _matrix_for(stored.shape[-1], band, given))

    def lower(
        self, stored: ir.Value, k: np.ndarray, rows: np.ndarray, columns: np.ndarray, padding: ir.Value
    ) -> ir.Value:
        return self.written(ir.broadcast_to(padding, self.result_shape), stored, _band(k))


def _matrix_for(length: int | None, band: range, given: tuple[Any, Any]) -> tuple[Any, ...]:
    """The rows and columns, of which those given as -1 are as few as can be. If both are, the matrix is square."""
    if length is None or None in given:
        return tuple(None if extent == -1 else extent for extent in given)
    least = length - min(band[0], 0), length + max(band[-1], 0)
    if given == (-1, -1):
        return (max(least),) * 2
    rows, columns = (fewest if extent == -1 else extent for extent, fewest in zip(given, least, strict=True))
    if _length(rows, columns, band) != length:
        raise ValueError(f"diagonals of length {length} do not fit a matrix of shape [{rows}, {columns}]")
    return rows, columns


def _with_padding(x: Any, padding_value: Any) -> list[Tensor]:
    x = convert_to_tensor(x)
    return convert_matching(x, bool(padding_value) if x.dtype.is_bool and type(padding_value) is int else padding_value)


def matrix_diag(
    diagonal: Any,
    name: str | None = "diag",
    k: Any = 0,
    num_rows: Any = -1,
    num_cols: Any = -1,
    padding_value: Any = 0,
    align: str = "RIGHT_LEFT",
) -> Tensor:
    """Matrices that have `diagonal` as diagonal `k`, or as the band from `k[0]` to `k[1]`, and are otherwise padding.

    `align` gives the side of its row that a short diagonal keeps to: first for those above the main one, then below.
    """
    stored, padding = _with_padding(diagonal, padding_value)
    return apply_op("MatrixDiagV3", [stored, k, num_rows, num_cols, padding], name, align=align)


def matrix_diag_part(
    input: Any, name: str | None = "diag_part", k: Any = 0, padding_value: Any = 0, align: str = "RIGHT_LEFT"
) -> Tensor:
    """Diagonal `k` of each matrix, or the band from `k[0]` to `k[1]`, as `matrix_diag` takes it."""
    matrices, padding = _with_padding(input, padding_value)
    return apply_op("MatrixDiagPartV3", [matrices, k, padding], name, align=align)


def matrix_set_diag(
    input: Any, diagonal: Any, name: str | None = "set_diag", k: Any = 0, align: str = "RIGHT_LEFT"
) -> Tensor:
    """The matrices with other values on diagonal `k`, or on the band from `k[0]` to `k[1]`."""
    return apply_op("MatrixSetDiagV3", [*convert_matching(input, diagonal), k], name, align=align)


@RegisterGradient("MatrixDiagV3")
def _MatrixDiagGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    return [matrix_diag_part(grad, k=op.inputs[1], **op.attrs), None, None, None, None]


@RegisterGradient("MatrixDiagPartV3")
def _MatrixDiagPartGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    dims = shape(op.inputs[0])
    return [matrix_diag(grad, k=op.inputs[1], num_rows=dims[-2], num_cols=dims[-1], **op.attrs), None, None]


@RegisterGradient("MatrixSetDiagV3")
def _MatrixSetDiagGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    taken = matrix_diag_part(grad, k=op.inputs[2], **op.attrs)
    return [matrix_set_diag(grad, zeros_like(taken), k=op.inputs[2], **op.attrs), taken, None]
