"""Resizing batches of images, one axis at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np

from codegen import ir
from graphdiff.graph import (
    Op,
    Operation,
    RegisterGradient,
    Tensor,
    TensorSpec,
    apply_op,
    convert_to_tensor,
    dtypes,
    merge_dims,
    name_scope,
    register_op,
)
from graphdiff.ops.arrays.shapes import expand_dims, shape, squeeze
from graphdiff.ops.image import resampling
from graphdiff.ops.lookups import take
from graphdiff.ops.math.casts import cast
from graphdiff.ops.math.reductions import reduce_min
from graphdiff.ops.math.rounding import rint


class Resize(Op):
    """Images with the height and width in `size`. Each new pixel is a weighted sum of old ones."""

    input_names = ("images", "size")
    static_inputs = (1,)

    def infer(self, images: TensorSpec, size: TensorSpec) -> TensorSpec:
        self.require_kind(images, "iuf")
        batch, *extents, channels = self.require_rank(images, 4)
        merge_dims(size.shape, (2,))
        new_extents = self.shape_from(size) or (None, None)
        if 0 in (*extents, *new_extents):
            raise ValueError("heights and widths must be positive")
        if self.align_corners and self.half_pixel_centers:
            raise ValueError("align_corners and half_pixel_centers exclude each other")
        return TensorSpec(images.dtype, (batch, *new_extents, channels))

    def taps(self, extent: int, new_extent: int) -> resampling.Taps:
        taps = self.sampling(resampling.Grid(extent, new_extent, self.align_corners, self.half_pixel_centers))
        return taps._replace(indices=taps.indices.clip(0, extent - 1).astype(np.int64))

    def lower(self, images: ir.Value, size: np.ndarray) -> ir.Value:
        for axis in (1, 2):
            indices, weights = self.taps(images.shape[axis], self.result_shape[axis])
            factors = ir.constant(weights.reshape(weights.shape + (1,) * (3 - axis)), images.dtype)
            # A tap with no weight must not pass on an infinity as NaN.
            terms = ir.select(ir.equal(factors, 0), 0, take(images, ir.constant(indices), axis) * factors)
            images = ir.reduce("add", terms, [axis])
        return images


class ResizeAdjoint(Resize):
    """The adjoint of resizing images whose height and width were `size`."""

    def taps(self, extent: int, new_extent: int) -> resampling.Taps:
        return super().taps(new_extent, extent).transposed(new_extent)


def _ResizeGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    adjoint = op.type.removesuffix("Adjoint") if op.type.endswith("Adjoint") else f"{op.type}Adjoint"
    return [apply_op(adjoint, [grad, shape(op.inputs[0])[1:3]], **op.attrs), None]


def _resizer(op_type: str, sampling: Callable[..., resampling.Taps], how: str) -> Callable[..., Tensor]:
    for registered, definition in [(op_type, Resize), (f"{op_type}Adjoint", ResizeAdjoint)]:
        register_op(registered, sampling=sampling)(definition)
        RegisterGradient(registered)(_ResizeGrad)

    def function(
        images: Any, size: Any, align_corners: bool = False, name: str | None = None, half_pixel_centers: bool = False
    ) -> Tensor:
        inputs = [images if sampling is resampling.nearest else cast(images, dtypes.float32), size]
        attrs = {"align_corners": bool(align_corners), "half_pixel_centers": bool(half_pixel_centers)}
        return apply_op(op_type, inputs, name, **attrs)

    function.__doc__ = f"A batch of images with the height and width in `size`, {how}."
    return function


resize_bilinear = _resizer("ResizeBilinear", resampling.linear, "interpolated linearly in float32")
resize_bicubic = _resizer("ResizeBicubic", resampling.cubic, "interpolated by cubics in float32")
_resize_area = _resizer("ResizeArea", resampling.area, "averaged over areas in float32")
resize_nearest_neighbor = _resizer("ResizeNearestNeighbor", resampling.nearest, "copied from the nearest pixels")


def resize_area(images: Any, size: Any, align_corners: bool = False, name: str | None = None) -> Tensor:
    """A batch of images with the height and width in `size`, averaged over areas in float32."""
    return _resize_area(images, size, align_corners, name)


class ResizeMethod:
    """The ways in which `resize_images` can work out new pixels."""

    BILINEAR = 0
    NEAREST_NEIGHBOR = 1
    BICUBIC = 2
    AREA = 3


_BY_NAME = {
    "bilinear": resize_bilinear,
    "nearest": resize_nearest_neighbor,
    "bicubic": resize_bicubic,
    "area": resize_area,
}
_METHODS: dict[Any, Callable[..., Tensor]] = {**_BY_NAME, **dict(enumerate(_BY_NAME.values()))}


def resize_images(
    images: Any,
    size: Any,
    method: Any = ResizeMethod.BILINEAR,
    align_corners: bool = False,
    preserve_aspect_ratio: bool = False,
    name: str | None = None,
) -> Tensor:
    """One image or a batch, with the height and width in `size`, or as large as fits there in the same proportions.

    Images that are known to have that size already are returned as they are.
    """
    if method not in _METHODS:
        raise ValueError(f"method must be a ResizeMethod or one of {', '.join(_BY_NAME)}, not {method!r}")
    with name_scope(name, "resize", [images, size]):
        images, size = convert_to_tensor(images), convert_to_tensor(size)
        if images.spec.rank not in (3, 4) or not size.dtype.is_integer or not size.shape.is_compatible_with([2]):
            raise ValueError(f"resizing needs images of rank 3 or 4 and two integers, not {images} and {size}")
        if preserve_aspect_ratio:
            extents = cast(shape(images)[-3:-1], dtypes.float32)
            size = cast(rint(extents * reduce_min(cast(size, dtypes.float32) / extents)), dtypes.int32)
        if size.spec.value is not None and size.spec.partial == images.spec.shape[-3:-1]:
            return images
        if images.spec.rank == 4:
            return _METHODS[method](images, size, align_corners)
        return squeeze(_METHODS[method](expand_dims(images, 0), size, align_corners), [0])
