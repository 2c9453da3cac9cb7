"""Adagrad, Adadelta and RMSProp, which scale each element's step by the size of its past gradients.

With each of them, a sparse gradient changes only its own rows of the variable and the slots.
"""

from typing import Any

from codegen import ir
from graphdiff.graph import Op, Tensor
from graphdiff.ops.state.initializers import Constant, Ones
from graphdiff.ops.state.variables import Variable
from graphdiff.train.optimizer import RuleOptimizer
from graphdiff.train.updates import apply_update, running_mean, update_op


@update_op("ApplyAdagrad", "var accum", "lr grad")
def _adagrad(op: Op, var: ir.Value, squares: ir.Value, rate: ir.Value, grad: ir.Value) -> list[ir.Value]:
    """One step of Adagrad on a variable and its sum of squared gradients."""
    squares = squares + grad * grad
    return [var - grad * rate / ir.sqrt(squares), squares]


class AdagradOptimizer(RuleOptimizer):
    """Divides the gradient by the root of the sum of its squares so far, the slot `"accumulator"`."""

    def __init__(
        self,
        learning_rate: Any,
        initial_accumulator_value: float = 0.1,
        use_locking: bool = False,
        name: str = "Adagrad",
    ) -> None:
        if initial_accumulator_value <= 0:
            raise ValueError(f"initial_accumulator_value must be positive, not {initial_accumulator_value}")
        super().__init__(use_locking, name)
        self._learning_rate, self._initial_accumulator_value = learning_rate, initial_accumulator_value

    def _create_slots(self, var_list: list[Variable]) -> None:
        start = Constant(self._initial_accumulator_value)
        for v in var_list:
            self._get_or_make_slot_with_initializer(v, start, v.shape, v.dtype, "accumulator", self._name)

    def _prepare(self) -> None:
        self._learning_rate_tensor = self._as_scalar(self._learning_rate, "learning_rate")

    def _apply_rule(self, grad: Any, var: Variable) -> Tensor:
        return apply_update("ApplyAdagrad", self._with_slots(var, "accumulator"), self._learning_rate_tensor, grad)


@update_op("ApplyAdadelta", "var accum accum_update", "lr rho epsilon grad")
def _adadelta(op: Op, *inputs: ir.Value) -> list[ir.Value]:
    """One step of Adadelta on a variable and the mean squares of its gradients and of its steps."""
    var, squares, step_squares, rate, rho, epsilon, grad = inputs
    squares = squares * rho + grad * grad * (1 - rho)
    step = ir.sqrt(step_squares + epsilon) / ir.sqrt(squares + epsilon) * grad
    return [var - step * rate, squares, step_squares * rho + step * step * (1 - rho)]


class AdadeltaOptimizer(RuleOptimizer):
    """Scales the gradient by the root of the mean square of past steps, `"accum_update"`, over its own, `"accum"`."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        rho: Any = 0.95,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "Adadelta",
    ) -> None:
        super().__init__(use_locking, name)
        self._lr, self._rho, self._epsilon = learning_rate, rho, epsilon

    def _create_slots(self, var_list: list[Variable]) -> None:
        for variable in var_list:
            self._zeros_slot(variable, "accum", self._name)
            self._zeros_slot(variable, "accum_update", self._name)

    def _prepare(self) -> None:
        self._lr_t, self._rho_t, self._epsilon_t = map(self._as_scalar, (self._lr, self._rho, self._epsilon))

    def _apply_rule(self, grad: Any, var: Variable) -> Tensor:
        state = self._with_slots(var, "accum", "accum_update")
        return apply_update("ApplyAdadelta", state, self._lr_t, self._rho_t, self._epsilon_t, grad)


@update_op("ApplyRMSProp", "var ms mom", "lr rho momentum epsilon grad")
def _rmsprop(op: Op, *inputs: ir.Value) -> list[ir.Value]:
    """One step of RMSProp on a variable, the mean square of its gradients and its velocity."""
    var, squares, velocity, rate, rho, momentum, epsilon, grad = inputs
    squares = running_mean(squares, grad * grad, rho, op.is_sparse)
    velocity = velocity * momentum + grad * rate / ir.sqrt(squares + epsilon)
    return [var - velocity, squares, velocity]


@update_op("ApplyCenteredRMSProp", "var mg ms mom", "lr rho momentum epsilon grad")
def _centered_rmsprop(op: Op, *inputs: ir.Value) -> list[ir.Value]:
    """One step of RMSProp that divides by the standard deviation of the gradients."""
    var, mean, squares, velocity, rate, rho, momentum, epsilon, grad = inputs
    mean, squares = running_mean(mean, grad, rho, op.is_sparse), running_mean(squares, grad * grad, rho, op.is_sparse)
    velocity = velocity * momentum + grad * rate / ir.sqrt(squares - mean * mean + epsilon)
    return [var - velocity, mean, squares, velocity]


class RMSPropOptimizer(RuleOptimizer):
    """Divides the gradient by the root of its mean square, the slot `"rms"`, which starts at 1.

    The steps add up in the slot `"momentum"`. With `centered`, the square of the mean `"mg"` is subtracted first.
    """

    def __init__(
        self,
        learning_rate: Any,
        decay: Any = 0.9,
        momentum: Any = 0.0,
        epsilon: Any = 1e-10,
        use_locking: bool = False,
        centered: bool = False,
        name: str = "RMSProp",
    ) -> None:
        super().__init__(use_locking, name)
        self._learning_rate, self._decay, self._momentum, self._epsilon = learning_rate, decay, momentum, epsilon
        self._centered = centered

    def _create_slots(self, var_list: list[Variable]) -> None:
        for v in var_list:
            self._get_or_make_slot_with_initializer(v, Ones(), v.shape, v.dtype, "rms", self._name)
            if self._centered:
                self._zeros_slot(v, "mg", self._name)
            self._zeros_slot(v, "momentum", self._name)

    def _prepare(self) -> None:
        scalars = map(self._as_scalar, (self._learning_rate, self._decay, self._momentum, self._epsilon))
        self._learning_rate_tensor, self._decay_tensor, self._momentum_tensor, self._epsilon_tensor = scalars

    def _apply_rule(self, grad: Any, var: Variable) -> Tensor:
        inputs = self._learning_rate_tensor, self._decay_tensor, self._momentum_tensor, self._epsilon_tensor, grad
        if self._centered:
            return apply_update("ApplyCenteredRMSProp", self._with_slots(var, "mg", "rms", "momentum"), *inputs)
        return apply_update("ApplyRMSProp", self._with_slots(var, "rms", "momentum"), *inputs)
