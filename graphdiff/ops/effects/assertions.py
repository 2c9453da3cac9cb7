"""Ops that fail a run unless a condition holds."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from codegen import ir
from graphdiff.graph import (
    NotDifferentiable,
    Op,
    Operation,
    RegisterGradient,
    Tensor,
    TensorSpec,
    apply_op,
    control_dependencies,
    convert_matching,
    convert_to_tensor,
    create_op,
    format_dims,
    get_default_graph,
    name_scope,
    register_op,
)
from graphdiff.graph.errors import InvalidArgumentError
from graphdiff.ops.arguments import renamed
from graphdiff.ops.arrays.identity import identity
from graphdiff.ops.arrays.shapes import reshape
from graphdiff.ops.effects.summarising import summarised
from graphdiff.ops.math import logic
from graphdiff.ops.math.reductions import reduce_all
from graphdiff.ops.state.placeholders import group


@register_op("Assert")
class AssertOp(Op):
    """Fails the run unless its first input is true. The message has `texts`, with the other inputs for each `None`."""

    stateful = True
    widens_float16 = False

    def infer(self, condition: TensorSpec, *data: TensorSpec) -> list[TensorSpec]:
        self.require_kind(condition, "b")
        if any(extent not in (1, None) for extent in condition.shape or ()):
            raise ValueError(f"the condition must be a scalar, but has shape {format_dims(condition.shape)}")
        return []

    def message_for(self, shapes: Sequence[ir.Shape], *firsts: np.ndarray) -> str:
        shown = iter([summarised(*pair, self.summarize) for pair in zip(firsts, shapes, strict=True)])
        return "assertion failed: " + " ".join(f"[{next(shown) if text is None else text}]" for text in self.texts)

    def lower(self, condition: ir.Value, *data: ir.Value) -> None:
        most = slice(None if self.summarize < 0 else self.summarize)
        firsts = tuple(ir.slice_axis(ir.reshape(x, [x.size]), 0, most) for x in data)
        brief = " ".join(["assertion failed:", *(f"[{text}]" for text in self.texts if text is not None)])
        describe = partial(self.message_for, [x.shape for x in data]) if data else None
        self.checks.append(ir.Check(ir.reshape(condition, ()), brief, self.op, firsts, describe))

    def compute(self, condition: np.ndarray, *data: np.ndarray) -> None:
        if not condition:
            raise ValueError(self.message_for([x.shape for x in data], *data))


@register_op("CheckNumerics")
class CheckNumerics(Op):
    """The input. The run fails if it holds NaN or infinity."""

    def infer(self, x: TensorSpec) -> TensorSpec:
        self.require_floating(x)
        return x

    def lower(self, x: ir.Value) -> ir.Value:
        no_nan, no_infinity = (ir.reduce("min", y) for y in (ir.equal(x, x), ir.not_equal(abs(x), np.inf)))
        for holds, found in (no_nan | no_infinity, "Inf and NaN"), (no_nan, "NaN"), (no_infinity, "Inf"):
            self.check(holds, f"{self.message} : Tensor had {found} values")
        return x


NotDifferentiable("Assert")


@RegisterGradient("CheckNumerics")
def _CheckNumericsGrad(op: Operation, grad: Tensor) -> Tensor:
    return check_numerics(grad, f"the gradient is not finite. {op.attrs['message']}")


def check_numerics(tensor: Any, message: str, name: str | None = None) -> Tensor:
    """`tensor`. The run fails if it, or its gradient, holds NaN or infinity."""
    if not isinstance(message, str | bytes):
        raise TypeError(f"message must be a string, not {message!r}")
    return apply_op("CheckNumerics", [tensor], name, message=_text(message))


def assert_all_finite(
    t: Any = None, msg: Any = None, name: str | None = None, x: Any = None, message: Any = None
) -> Tensor:
    """The same as `check_numerics`, but for the gradient."""
    with name_scope(name, "VerifyFinite", [t, x]):
        tensor = convert_to_tensor(renamed("x", x, "t", t))
        with control_dependencies([check_numerics(tensor, renamed("message", message, "msg", msg))]):
            return identity(tensor)


def _text(value: str | bytes) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def Assert(condition: Any, data: Sequence[Any], summarize: int | None = None, name: str | None = None) -> Operation:
    """An op that fails the run unless `condition` is true. The message shows `summarize` elements of each of `data`."""
    if not isinstance(data, list | tuple):
        raise TypeError(f"data must be a list of tensors and strings, not {data!r}")
    with name_scope(name, "Assert", [condition, *data]):
        texts = tuple(map(_known_text, data))
        tensors = [x for x, text in zip(data, texts, strict=True) if text is None]
        return create_op("Assert", [condition, *tensors], texts=texts, summarize=3 if summarize is None else summarize)


def _known_text(value: Any) -> str | None:
    """Strings that stay out of the graph leave the op native."""
    if isinstance(value, Tensor) and value.op.type == "Const" and value.spec.shape == ():
        value = value.op.attrs["value"].item()
    return _text(value) if isinstance(value, str | bytes) else None


def _require(holds: Tensor, claim: str, shown: dict[str, Any], data: Any, summarize: Any, message: Any) -> Operation:
    """Raises now, if the condition is already known to be false."""
    if data is None:
        data = [f"Condition {claim} did not hold element-wise:"]
        data += [part for label, x in shown.items() for part in (f"{label} ({x.name}) = ", x)]
    op = Assert(reduce_all(holds), [*([] if message is None else [message]), *data], summarize)
    if holds.spec.value is not None and not holds.spec.value.all():
        values: list[Any] = [x.spec.value for x in op.inputs[1:]]
        if all(value is not None for value in values):
            raise InvalidArgumentError.at(op, AssertOp(op).message_for([x.shape for x in values], *values))
    return op


def _comparison(suffix: str, symbol: str, compare: Callable[..., Tensor]) -> Callable[..., Operation]:
    def check(
        x: Any, y: Any, data: Any = None, summarize: Any = None, message: Any = None, name: Any = None
    ) -> Operation:
        with name_scope(name, f"assert_{suffix}", [x, y]):
            x, y = convert_matching(x, y)
            return _require(compare(x, y), f"x {symbol} y", {"x": x, "y": y}, data, summarize, message)

    check.__doc__ = f"An op that fails the run unless `x {symbol} y` in every place."
    return check


def _sign(suffix: str, symbol: str, compare: Callable[..., Tensor]) -> Callable[..., Operation]:
    def check(x: Any, data: Any = None, summarize: Any = None, message: Any = None, name: Any = None) -> Operation:
        with name_scope(name, f"assert_{suffix}", [x]):
            x = convert_to_tensor(x)
            return _require(compare(x, 0), f"x {symbol} 0", {"x": x}, data, summarize, message)

    check.__doc__ = f"An op that fails the run unless `x {symbol} 0` in every place."
    return check


assert_equal = _comparison("equal", "==", logic.equal)
assert_none_equal = _comparison("none_equal", "!=", logic.not_equal)
assert_less = _comparison("less", "<", logic.less)
assert_less_equal = _comparison("less_equal", "<=", logic.less_equal)
assert_greater = _comparison("greater", ">", logic.greater)
assert_greater_equal = _comparison("greater_equal", ">=", logic.greater_equal)
assert_positive = _sign("positive", ">", logic.greater)
assert_non_positive = _sign("non_positive", "<=", logic.less_equal)
assert_negative = _sign("negative", "<", logic.less)
assert_non_negative = _sign("non_negative", ">=", logic.greater_equal)


def assert_near(
    x: Any,
    y: Any,
    rtol: Any = None,
    atol: Any = None,
    data: Any = None,
    summarize: int | None = None,
    message: Any = None,
    name: str | None = None,
) -> Operation:
    """An op that fails the run unless `|x - y| < atol + rtol * |y|`. Both default to ten times the dtype's epsilon."""
    with name_scope(name, "assert_near", [x, y, rtol, atol]):
        x, y = convert_matching(x, y)
        default = 10 * np.finfo(x.dtype.numpy).eps
        rtol, atol = (convert_to_tensor(default if t is None else t, x.dtype.real_dtype) for t in (rtol, atol))
        if data is None:
            data = ["x and y are not equal to tolerance", f"x ({x.name}) = ", x, f"y ({y.name}) = ", y]
        near = reduce_all(abs(x - y) < atol + rtol * abs(y))
        return Assert(near, [*([] if message is None else [message]), *data], summarize)


def is_non_decreasing(x: Any, name: str | None = None) -> Tensor:
    """Whether no element, in row-major order, is less than the one before it."""
    with name_scope(name, "is_non_decreasing", [x]):
        flat = reshape(x, [-1])
        return reduce_all(flat[:-1] <= flat[1:])


def is_strictly_increasing(x: Any, name: str | None = None) -> Tensor:
    """Whether each element, in row-major order, is greater than the one before it."""
    with name_scope(name, "is_strictly_increasing", [x]):
        flat = reshape(x, [-1])
        return reduce_all(flat[:-1] < flat[1:])


def add_check_numerics_ops() -> Operation:
    """An op that checks every floating tensor of the default graph. `Session.find_nan` needs no such ops."""
    ops = get_default_graph().get_operations()
    if any(op.blocks for op in ops):
        raise ValueError("add_check_numerics_ops cannot reach into a conditional or a loop; use Session.find_nan")
    return group([check_numerics(y, y.name) for op in ops for y in op.outputs if y.dtype.kind == "f"])
