"""Adam (Kingma and Ba, 2015)."""

from typing import Any

from codegen import ir
from graphdiff.graph import DType, IndexedSlices, Op, Operation, Tensor, control_dependencies
from graphdiff.ops.math.casts import cast
from graphdiff.ops.math.powers import sqrt
from graphdiff.ops.math.segments import unsorted_segment_sum
from graphdiff.ops.state.placeholders import group
from graphdiff.ops.state.variables import Variable
from graphdiff.train.optimizer import RuleOptimizer
from graphdiff.train.updates import apply_update, running_mean, update_op


@update_op("AdamUpdate", "var m v", "step_size beta1 beta2 epsilon grad", sparse=False)
def _adam(op: Op, *inputs: ir.Value) -> list[ir.Value]:
    """One step on a variable and its two moments. The step size has the corrections for their bias in it."""
    var, m, v, step_size, beta1, beta2, epsilon, grad = inputs
    m = running_mean(m, grad, beta1, op.is_sparse)
    v = running_mean(v, grad * grad, beta2, op.is_sparse)
    return [var - m * step_size / (ir.sqrt(v) + epsilon), m, v]


class AdamOptimizer(RuleOptimizer):
    """Steps by a running mean of the gradient, the slot `"m"`, over the root of one of its square, the slot `"v"`.

    As in TensorFlow, Python numbers among the arguments are rounded to float32, and a sparse gradient moves every row.
    """

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "Adam",
    ) -> None:
        super().__init__(use_locking, name)
        self._lr, self._beta1, self._beta2, self._epsilon = learning_rate, beta1, beta2, epsilon

    def _get_beta_accumulators(self) -> list[Any]:
        return [self._get_non_slot_variable(name) for name in ("beta1_power", "beta2_power")]

    def _create_slots(self, var_list: list[Variable]) -> None:
        for name, beta in [("beta1_power", self._beta1), ("beta2_power", self._beta2)]:
            self._create_non_slot_variable(self._as_scalar(beta), name, var_list[0])
        for variable in var_list:
            self._zeros_slot(variable, "m", self._name)
            self._zeros_slot(variable, "v", self._name)

    def _prepare(self) -> None:
        parameters = map(self._as_scalar, (self._lr, self._beta1, self._beta2, self._epsilon))
        self._lr_t, self._beta1_t, self._beta2_t, self._epsilon_t = parameters
        self._scalars: dict[DType, list[Tensor]] = {}

    def _scalars_in(self, dtype: DType) -> list[Tensor]:
        """The step size, the two betas and epsilon, built once for all the variables of a dtype."""
        if dtype not in self._scalars:
            given = [self._lr_t, self._beta1_t, self._beta2_t, self._epsilon_t, *self._get_beta_accumulators()]
            rate, *others, power1, power2 = (cast(x, dtype) for x in given)
            self._scalars[dtype] = [rate * sqrt(1 - power2) / (1 - power1), *others]
        return self._scalars[dtype]

    def _apply_rule(self, grad: Any, var: Variable) -> Tensor:
        is_sparse = isinstance(grad, IndexedSlices)
        if is_sparse:
            grad = unsorted_segment_sum(grad.values, grad.indices, var.shape[0])
        state = self._with_slots(var, "m", "v")
        return apply_update("AdamUpdate", state, *self._scalars_in(var.dtype), grad, is_sparse=is_sparse)

    def _finish(self, update_ops: list[Any], name_scope: str) -> Operation:
        with control_dependencies(update_ops):
            powers = zip(self._get_beta_accumulators(), (self._beta1_t, self._beta2_t), strict=True)
            decays = [power.assign(power * beta) for power, beta in powers]
        return group(update_ops, decays, name=name_scope)
