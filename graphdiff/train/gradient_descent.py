"""Gradient descent, plain and with momentum."""

from typing import Any

from codegen import ir
from graphdiff.graph import DType, IndexedSlices, Op, Tensor, dtypes
from graphdiff.ops.math.casts import cast
from graphdiff.ops.state.updates import scatter_sub
from graphdiff.ops.state.variables import Variable
from graphdiff.train.optimizer import Optimizer, RuleOptimizer
from graphdiff.train.updates import apply_update, update_op

_COMPLEX = {dtypes.complex64, dtypes.complex128}
"""The rules here are linear in the gradient, so they hold for these too."""


@update_op("ApplyGradientDescent", "var", "alpha grad", sparse=False)
def _descend(op: Op, var: ir.Value, rate: ir.Value, grad: ir.Value) -> list[ir.Value]:
    """var -= alpha * grad."""
    return [var - grad * rate]


class GradientDescentOptimizer(Optimizer):
    """Subtracts `learning_rate` times the gradient. The rate is a number or a scalar tensor."""

    def __init__(self, learning_rate: Any, use_locking: bool = False, name: str = "GradientDescent") -> None:
        super().__init__(use_locking, name)
        self._learning_rate = learning_rate

    def _prepare(self) -> None:
        self._learning_rate_tensor = self._as_scalar(self._learning_rate, "learning_rate")

    def _valid_dtypes(self) -> set[DType]:
        return super()._valid_dtypes() | _COMPLEX

    def _apply_dense(self, grad: Tensor, var: Variable) -> Tensor:
        return apply_update("ApplyGradientDescent", [var], self._learning_rate_tensor, grad)

    def _apply_sparse_duplicate_indices(self, grad: IndexedSlices, var: Variable) -> Tensor:
        return scatter_sub(var, grad.indices, grad.values * cast(self._learning_rate_tensor, var.dtype))


@update_op("ApplyMomentum", "var accum", "lr grad momentum")
def _momentum(op: Op, *inputs: ir.Value) -> list[ir.Value]:
    """One step of gradient descent with momentum, plain or Nesterov's."""
    var, velocity, rate, grad, momentum = inputs
    velocity = velocity * momentum + grad
    return [var - (grad * rate + velocity * momentum * rate if op.use_nesterov else velocity * rate), velocity]


class MomentumOptimizer(RuleOptimizer):
    """Steps by a decaying sum of gradients, the slot `"momentum"`. A sparse gradient moves only its own rows."""

    def __init__(
        self,
        learning_rate: Any,
        momentum: Any,
        use_locking: bool = False,
        name: str = "Momentum",
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(use_locking, name)
        self._learning_rate, self._momentum, self._use_nesterov = learning_rate, momentum, use_nesterov

    def _create_slots(self, var_list: list[Variable]) -> None:
        for variable in var_list:
            self._zeros_slot(variable, "momentum", self._name)

    def _prepare(self) -> None:
        self._learning_rate_tensor = self._as_scalar(self._learning_rate, "learning_rate")
        self._momentum_tensor = self._as_scalar(self._momentum, "momentum")

    def _valid_dtypes(self) -> set[DType]:
        return super()._valid_dtypes() | _COMPLEX

    def _apply_rule(self, grad: Any, var: Variable) -> Tensor:
        inputs = self._learning_rate_tensor, grad, self._momentum_tensor
        state = self._with_slots(var, "momentum")
        return apply_update("ApplyMomentum", state, *inputs, use_nesterov=bool(self._use_nesterov))
