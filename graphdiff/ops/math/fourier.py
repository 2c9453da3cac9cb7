"""Discrete Fourier transforms over the last one, two or three axes. Each is a host step on NumPy."""

from collections.abc import Callable
from typing import Any

import numpy as np

from graphdiff.graph import (
    HostOp,
    Operation,
    RegisterGradient,
    Tensor,
    TensorSpec,
    apply_op,
    as_dtype,
    convert_to_tensor,
    dtypes,
    is_tensor,
    merge_dims,
    name_scope,
    register_op,
)
from graphdiff.ops.arrays.cropping import block
from graphdiff.ops.arrays.fills import arange, zeros_like
from graphdiff.ops.arrays.gathering import gather
from graphdiff.ops.arrays.joining import concat, stack
from graphdiff.ops.arrays.padding import pad
from graphdiff.ops.arrays.reordering import roll
from graphdiff.ops.arrays.shapes import rank, reshape, shape
from graphdiff.ops.math.arithmetic import maximum, minimum
from graphdiff.ops.math.casts import cast
from graphdiff.ops.math.logic import equal
from graphdiff.ops.math.reductions import reduce_prod

_AXES = {1: "axis", 2: "two axes", 3: "three axes"}
_DOCS = {
    "FFT": "The discrete Fourier transform over the last {}.",
    "IFFT": "The inverse discrete Fourier transform over the last {}.",
    "RFFT": "The transform of real values over the last {}, cut or padded to `fft_length`, for frequencies >= 0.",
    "IRFFT": "The real values of extents `fft_length` that have this transform over the last {}.",
}


class Transform(HostOp):
    """A transform over the last `axis_count` axes."""

    def require_signal(self, x: TensorSpec, kind: str) -> None:
        self.require_kind(x, kind)
        if x.dtype is dtypes.float16:
            raise TypeError("it takes float32 or float64 values, not float16")
        if x.shape is not None and x.rank < self.axis_count:
            raise ValueError(f"the input must have rank {self.axis_count} or more")

    def compute(self, x: np.ndarray, *lengths: np.ndarray) -> np.ndarray:
        if not x.size or 0 in self.result_shape or not np.all(lengths):
            return np.zeros(self.result_shape)
        transform = getattr(np.fft, f"{self.family.lower()}n")
        return transform(x, *(vector.tolist() for vector in lengths), axes=range(-self.axis_count, 0))


class ComplexTransform(Transform):
    """The Fourier transform of complex values over the last axes, or its inverse."""

    def infer(self, x: TensorSpec) -> TensorSpec:
        self.require_signal(x, "c")
        return x


class RealTransform(Transform):
    """The transform of real values, cut or padded to `fft_length`, without its redundant half; or the inverse."""

    input_names = ("input", "fft_length")

    def infer(self, x: TensorSpec, fft_length: TensorSpec) -> TensorSpec:
        forward = self.family == "RFFT"
        self.require_signal(x, "f" if forward else "c")
        merge_dims(fft_length.shape, (self.axis_count,))
        *outer, last = self.shape_from(fft_length) or (None,) * self.axis_count
        dtype = as_dtype(np.result_type(x.dtype.numpy, np.complex64)) if forward else x.dtype.real_dtype
        last = last // 2 + 1 if forward and last else last
        return TensorSpec(dtype, x.shape and (*x.shape[: -self.axis_count], *outer, last))


def _complex_transform(family: str, axis_count: int) -> Callable[..., Tensor]:
    op_type = _register(family, axis_count, ComplexTransform, _ComplexTransformGrad)

    def function(input: Any, name: str | None = None) -> Tensor:
        hint = None if is_tensor(input) or np.iscomplexobj(input) else dtypes.complex64
        return apply_op(op_type, [convert_to_tensor(input, preferred_dtype=hint)], name)

    function.__doc__ = _DOCS[family].format(_AXES[axis_count])
    return function


def _real_transform(family: str, axis_count: int) -> Callable[..., Tensor]:
    op_type = _register(family, axis_count, RealTransform, _RealTransformGrad)
    usual = dtypes.float32 if family == "RFFT" else dtypes.complex64

    def function(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
        with name_scope(name, op_type.lower(), [input_tensor, fft_length]) as scope:
            x = convert_to_tensor(input_tensor, preferred_dtype=usual)
            if x.dtype.kind != usual.kind or x.dtype is dtypes.float16:
                raise ValueError(f"{op_type.lower()} cannot take {x.dtype.name} values; convert them with tf.cast")
            if fft_length is None:
                fft_length = shape(x)[-axis_count:]
                if family == "IRFFT":
                    fft_length = concat([fft_length[:-1], maximum(2 * (fft_length[-1:] - 1), 0)], 0)
            return apply_op(op_type, [x, cast(fft_length, dtypes.int32)], scope)

    function.__doc__ = _DOCS[family].format(_AXES[axis_count])
    return function


def _register(family: str, axis_count: int, definition: type[Transform], gradient: Callable[..., Any]) -> str:
    op_type = family if axis_count == 1 else f"{family}{axis_count}D"
    register_op(op_type, family=family, axis_count=axis_count)(definition)
    RegisterGradient(op_type)(gradient)
    return op_type


def _inverse(op: Operation, *inputs: Tensor) -> Tensor:
    return apply_op(op.type[1:] if op.type.startswith("I") else f"I{op.type}", inputs)


def _ComplexTransformGrad(op: Operation, grad: Tensor) -> Tensor:
    definition: Any = op.definition
    count = cast(reduce_prod(shape(grad)[-definition.axis_count :]), grad.dtype)
    return _inverse(op, grad * count if definition.family == "FFT" else grad / count)


def _RealTransformGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    x, lengths = op.inputs
    forward = x.dtype.is_floating
    spectrum = grad if forward else _inverse(op, grad, lengths)
    # Every frequency stands for its mirror image too, except those that are their own.
    frequencies, dtype = arange(shape(spectrum)[-1]), spectrum.dtype.real_dtype
    copies = 2 - cast(equal(frequencies, 0) | equal(2 * frequencies, lengths[-1]), dtype)
    count = cast(reduce_prod(lengths), dtype)
    weighted = spectrum * cast(count / copies if forward else copies / count, spectrum.dtype)
    return [_fitted(_inverse(op, weighted, lengths) if forward else weighted, shape(x)), None]


def _fitted(x: Tensor, dims: Tensor) -> Tensor:
    """`x`, cut or padded with zeros at the end of each axis."""
    common, start = minimum(shape(x), dims), zeros_like(dims)
    return pad(block(x, start, common), stack([start, dims - common], 1))


fft, fft2d, fft3d = (_complex_transform("FFT", count) for count in _AXES)
ifft, ifft2d, ifft3d = (_complex_transform("IFFT", count) for count in _AXES)
rfft, rfft2d, rfft3d = (_real_transform("RFFT", count) for count in _AXES)
irfft, irfft2d, irfft3d = (_real_transform("IRFFT", count) for count in _AXES)


def _shifted(x: Any, axes: Any, direction: int, name: str) -> Tensor:
    with name_scope(name, values=[x]) as scope:
        x = convert_to_tensor(x)
        axes = arange(rank(x)) if axes is None else cast(reshape(axes, [-1]), dtypes.int32)
        return roll(x, direction * (gather(shape(x), axes % rank(x)) // 2), axes, scope)


def fftshift(x: Any, axes: Any = None, name: str | None = None) -> Tensor:
    """`x` with the zero frequency moved to the middle of `axes`, or of every axis."""
    return _shifted(x, axes, 1, name or "fftshift")


def ifftshift(x: Any, axes: Any = None, name: str | None = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _shifted(x, axes, -1, name or "ifftshift")
