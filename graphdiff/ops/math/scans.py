"""Running sums and products along an axis."""

from typing import Any

from codegen import ir
from graphdiff.graph import Op, Operation, RegisterGradient, Tensor, TensorSpec, apply_op, merge_dims, register_op
from graphdiff.ops.arguments import known_integer, positive_axis
from graphdiff.ops.demand import needs_gradient
from graphdiff.ops.math.casts import conj


def _delayed(x: ir.Value, axis: int, steps: int, filler: int) -> ir.Value:
    """`x` moved `steps` places on along `axis`, with `filler` in the places left open."""
    kept = ir.slice_axis(x, axis, slice(max(x.shape[axis] - steps, 0)))
    gap = [n - kept.shape[axis] if place == axis else n for place, n in enumerate(x.shape)]
    return ir.concat([ir.full(gap, filler, x.dtype), kept], axis)


class AlongAxis(Op):
    """An op whose last input is an axis, along which it works forward, or backward with `reverse`."""

    static_inputs = (-1,)

    def infer(self, *inputs: TensorSpec) -> TensorSpec:
        *operands, axis_input = inputs
        self.require_same_dtype(*operands)
        self.require_kind(operands[0], "iufc")
        axis, shape = known_integer(axis_input, "the axis"), merge_dims(operands[0].shape, operands[-1].shape)
        if axis is not None and shape is not None:
            positive_axis(axis, len(shape))
        return TensorSpec(operands[0].dtype, shape)

    def lower(self, *inputs: Any) -> ir.Value:
        axis, order = inputs[-1].item() % inputs[0].rank, slice(None, None, -1 if self.reverse else 1)
        result = self.forward(*(ir.slice_axis(x, axis, order) for x in inputs[:-1]), axis)
        return ir.slice_axis(result, axis, order)


@register_op("Cumsum", combiner="add", empty=0)
@register_op("Cumprod", combiner="mul", empty=1)
class Scan(AlongAxis):
    """The running sum or product. With `exclusive`, each element is left out of its own."""

    input_names = ("x", "axis")

    def forward(self, x: ir.Value, axis: int) -> ir.Value:
        running = ir.scan(self.combiner, x, axis)
        return _delayed(running, axis, 1, self.empty) if self.exclusive else running


@register_op("Recurrence")
class Recurrence(AlongAxis):
    """`c` with `c[0] = 0` and `c[i + 1] = a[i] * c[i] + b[i]`: a running product's gradient, with no division."""

    input_names = ("a", "b", "axis")

    def forward(self, a: ir.Value, b: ir.Value, axis: int) -> ir.Value:
        # Each round doubles the number of steps that `a` and `b` stand for.
        position, span = ir.iota(a.shape, axis), 1
        while span < a.shape[axis]:
            b = ir.select(position < span, b, a * _delayed(b, axis, span, 0) + b)
            a = a * _delayed(a, axis, span, 1)
            span *= 2
        return _delayed(b, axis, 1, 0)


def cumsum(x: Any, axis: Any = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None) -> Tensor:
    """The running sum along `axis`. `exclusive` leaves each element out of its own sum; `reverse` starts at the end."""
    return apply_op("Cumsum", [x, axis], name, exclusive=bool(exclusive), reverse=bool(reverse))


def cumprod(x: Any, axis: Any = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None) -> Tensor:
    """The running product along `axis`. `exclusive` and `reverse` are as for `cumsum`."""
    return apply_op("Cumprod", [x, axis], name, exclusive=bool(exclusive), reverse=bool(reverse))


@RegisterGradient("Cumsum")
def _CumsumGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    return [cumsum(grad, op.inputs[1], op.attrs["exclusive"], not op.attrs["reverse"]), None]


@RegisterGradient("Cumprod")
def _CumprodGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    x, axis, exclusive, reverse = conj(op.inputs[0]), op.inputs[1], op.attrs["exclusive"], op.attrs["reverse"]
    later = apply_op("Recurrence", [x, grad if exclusive else grad * x, axis], reverse=not reverse)
    return [cumprod(x, axis, True, reverse) * (later if exclusive else grad + later), None]


@RegisterGradient("Recurrence")
def _RecurrenceGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    a, _, axis = op.inputs
    for_b = apply_op("Recurrence", [conj(a), grad, axis], reverse=not op.attrs["reverse"])
    return [for_b * conj(op.outputs[0]) if needs_gradient(a) else None, for_b, None]
