"""Changing a tensor's dtype, and the parts of complex numbers."""

from typing import Any

import numpy as np

from codegen import ir
from graphdiff.graph import (
    DType,
    IndexedSlices,
    Op,
    Operation,
    RegisterGradient,
    Tensor,
    TensorSpec,
    apply_op,
    as_dtype,
    convert_matching,
    convert_to_tensor,
    dtypes,
    register_op,
)
from graphdiff.ops.arrays.fills import zeros_like
from graphdiff.ops.elementwise import define_elementwise, register_partials


@register_op("Cast")
class Cast(Op):
    """The input in the dtype `DstT`."""

    def infer(self, x: TensorSpec) -> TensorSpec:
        result = TensorSpec(self.DstT, x.shape)
        self.require_kind(x, "biufc")
        self.require_kind(result, "biufc")
        return result

    def lower(self, x: ir.Value) -> ir.Value:
        if x.dtype.kind == "c" and not self.DstT.is_complex:
            x = ir.real(x)
        if x.dtype.kind == "f" and self.DstT.is_integer and self.DstT.size < 4:
            # Narrow integers wrap, as they do in TensorFlow and NumPy.
            x = ir.cast(x, np.int32)
        return ir.cast(x, self.DstT.numpy)


def cast(x: Any, dtype: Any, name: str | None = None) -> Any:
    """`x` in another dtype. Floats become integers by rounding toward zero; complex numbers keep their real part."""
    if isinstance(x, IndexedSlices):
        return IndexedSlices(cast(x.values, dtype, name), x.indices, x.dense_shape)
    x, dtype = convert_to_tensor(x), as_dtype(dtype)
    return x if x.dtype is dtype else apply_op("Cast", [x], name, SrcT=x.dtype, DstT=dtype)


def to_float(x: Any, name: str | None = "ToFloat") -> Tensor:
    """`x` as float32."""
    return cast(x, dtypes.float32, name)


def to_double(x: Any, name: str | None = "ToDouble") -> Tensor:
    """`x` as float64."""
    return cast(x, dtypes.float64, name)


def to_int32(x: Any, name: str | None = "ToInt32") -> Tensor:
    """`x` as int32."""
    return cast(x, dtypes.int32, name)


def to_int64(x: Any, name: str | None = "ToInt64") -> Tensor:
    """`x` as int64."""
    return cast(x, dtypes.int64, name)


@RegisterGradient("Cast")
def _CastGrad(op: Operation, grad: Tensor | IndexedSlices) -> Tensor | IndexedSlices:
    return cast(grad, op.inputs[0].dtype)


def real_dtype(dtype: DType) -> DType:
    """The `result_dtype` of an op that takes complex numbers to reals."""
    return dtype.real_dtype


def _complex_dtype(dtype: DType) -> DType:
    if dtype is dtypes.float16:
        raise TypeError("it takes float32 or float64 values, not float16")
    return as_dtype(np.result_type(dtype.numpy, np.complex64))


def conjugated(z: ir.Value) -> ir.Value:
    """For lowerings: the conjugate of a value that may be real."""
    return ir.make_complex(ir.real(z), -ir.imag(z)) if z.dtype.kind == "c" else z


def _angle(z: ir.Value) -> ir.Value:
    if z.dtype.kind == "c":
        return ir.atan2(ir.imag(z), ir.real(z))
    return ir.select(z < 0, ir.constant(np.pi, z.dtype), 0)


define_elementwise("Complex", "f", ir.make_complex, "real + imag * i.", result_dtype=_complex_dtype)
define_elementwise("Real", "c", ir.real, "The real part.", result_dtype=real_dtype)
define_elementwise("Imag", "c", ir.imag, "The imaginary part.", result_dtype=real_dtype)
define_elementwise("Angle", "fc", _angle, "The argument, in [-pi, pi].", result_dtype=real_dtype)
define_elementwise("Conj", "c", conjugated, "The complex conjugate.")


def make_complex(real: Any, imag: Any, name: str | None = None) -> Tensor:
    """The complex numbers with these parts."""
    inputs = convert_matching(real, imag)
    return apply_op("Complex", inputs, name)


def real(input: Any, name: str | None = None) -> Tensor:
    """The real part of `input`."""
    z = convert_to_tensor(input)
    return z if z.dtype.kind in "iuf" else apply_op("Real", [z], name)


def imag(input: Any, name: str | None = None) -> Tensor:
    """The imaginary part of `input`, which is zero for real numbers."""
    z = convert_to_tensor(input)
    return apply_op("Imag", [z], name) if z.dtype.is_complex else zeros_like(z, name=name)


def angle(input: Any, name: str | None = None) -> Tensor:
    """The argument of `input`, in [-pi, pi]."""
    return apply_op("Angle", [input], name)


def conj(x: Any, name: str | None = None) -> Tensor:
    """The complex conjugate of `x`. A real tensor is returned as it is."""
    z = convert_to_tensor(x)
    return z if z.dtype.kind in "iuf" else apply_op("Conj", [z], name)


def _angle_partial(g: Tensor, z: Tensor, _: Tensor) -> Tensor:
    return make_complex(0, g) / conj(z) if z.dtype.is_complex else zeros_like(z)


register_partials("Complex", lambda g, *_: real(g), lambda g, *_: imag(g))
register_partials("Real", lambda g, *_: make_complex(g, 0))
register_partials("Imag", lambda g, *_: make_complex(0, g))
register_partials("Angle", _angle_partial)
register_partials("Conj", lambda g, *_: conj(g))
