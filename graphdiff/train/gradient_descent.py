"""Plain gradient descent."""

from typing import Any

from codegen import ir
from graphdiff.graph import IndexedSlices, NotDifferentiable, Tensor, apply_op, convert_to_tensor, register_op
from graphdiff.ops.casts import cast
from graphdiff.ops.state_updates import scatter_sub
from graphdiff.ops.state_variables import Variable
from graphdiff.train.optimizer import Optimizer
from graphdiff.train.updates import Update


@register_op("ApplyGradientDescent")
class ApplyGradientDescent(Update):
    """var -= alpha * delta."""

    input_names = ("var", "alpha", "delta")
    updates = (0,)

    def lower(self, var: ir.Value, rate: ir.Value, grad: ir.Value) -> ir.Value:
        return var - grad * rate


NotDifferentiable("ApplyGradientDescent")


class GradientDescentOptimizer(Optimizer):
    """Subtracts `learning_rate` times the gradient. The rate is a number or a scalar tensor."""

    def __init__(self, learning_rate: Any, use_locking: bool = False, name: str = "GradientDescent") -> None:
        super().__init__(use_locking, name)
        self._learning_rate = learning_rate

    def _prepare(self) -> None:
        self._learning_rate_tensor = convert_to_tensor(
            self._call_if_callable(self._learning_rate), name="learning_rate"
        )

    def _apply_dense(self, grad: Tensor, var: Variable) -> Tensor:
        return apply_op("ApplyGradientDescent", [var.handle, cast(self._learning_rate_tensor, var.dtype), grad])

    def _apply_sparse_duplicate_indices(self, grad: IndexedSlices, var: Variable) -> Tensor:
        return scatter_sub(var, grad.indices, grad.values * cast(self._learning_rate_tensor, var.dtype))
