"""An optimizer whose gradients are combined over all ranks."""

import math
import operator
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import Any

from graphdiff.distributed.job import size
from graphdiff.distributed.reductions import Average, Compression, ReduceOp, combine
from graphdiff.graph import (
    DType,
    GraphKeys,
    IndexedSlices,
    Operation,
    Tensor,
    control_dependencies,
    convert_to_tensor,
    graph_of,
    name_scope,
)
from graphdiff.ops.arrays.fills import zeros, zeros_like
from graphdiff.ops.arrays.joining import concat, split
from graphdiff.ops.arrays.shapes import reshape
from graphdiff.ops.control.branches import cond
from graphdiff.ops.math.logic import equal, where_v2
from graphdiff.ops.state.placeholders import group, no_op
from graphdiff.ops.state.variables import Variable
from graphdiff.train.optimizer import Optimizer

Gradients = dict[Variable, Any]


class DistributedOptimizer(Optimizer):
    """Wraps `optimizer`, so that `compute_gradients` and `minimize` use the mean of all ranks' gradients, or `op`.

    `gradient_predivide_factor` moves that much of the mean's division to before the sum. With
    `backward_passes_per_step`, each rank adds up that many runs' gradients in local variables, and only the last run
    exchanges and applies their sum, or with `average_aggregated_gradients` their mean.

    Dense gradients travel as one buffer for each dtype, in the host's memory, whatever `num_groups`, `groups`,
    `device_dense` and `device_sparse` say.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        name: str | None = None,
        use_locking: bool = False,
        device_dense: str = "",
        device_sparse: str = "",
        compression: Any = Compression.none,
        sparse_as_dense: bool = False,
        backward_passes_per_step: int = 1,
        op: ReduceOp = Average,
        gradient_predivide_factor: float = 1.0,
        average_aggregated_gradients: bool = False,
        num_groups: int = 0,
        groups: Any = None,
    ) -> None:
        if not isinstance(optimizer, Optimizer):
            raise ValueError(f"optimizer must be a tf.train.Optimizer, not {optimizer!r}")
        if not isinstance(op, ReduceOp):
            raise ValueError(f"op must be Average, Sum, Min, Max or Product, not {op!r}")
        if gradient_predivide_factor != 1 and (op is not Average or gradient_predivide_factor <= 0):
            raise ValueError("gradient_predivide_factor must be positive, and needs op=Average")
        if operator.index(backward_passes_per_step) < 1:
            raise ValueError(f"backward_passes_per_step must be at least 1, not {backward_passes_per_step}")
        super().__init__(use_locking, name or f"Distributed{type(optimizer).__name__}")
        self._optimizer, self._sparse_as_dense = optimizer, sparse_as_dense
        before, after = 1 / gradient_predivide_factor, gradient_predivide_factor
        self._combine = partial(combine, op=op, compression=compression, before=before, after=after)
        self._passes, self._averages_passes = backward_passes_per_step, average_aggregated_gradients
        self._is_last_pass: dict[Variable, Tensor] = {}

    def compute_gradients(self, *args: Any, **kwargs: Any) -> list[tuple[Any, Variable]]:
        """The wrapped optimizer's `(gradient, variable)` pairs, with each gradient combined over all ranks."""
        pairs = self._optimizer.compute_gradients(*args, **kwargs)
        grads = {variable: grad for grad, variable in pairs if grad is not None}
        with graph_of(list(grads)).as_default(), name_scope(f"{self._name}_Allreduce"):
            if self._sparse_as_dense:
                grads = {variable: convert_to_tensor(grad) for variable, grad in grads.items()}
            grads = self._accumulated(grads) if grads and self._passes > 1 else self._combined(grads)
        return [(grads.get(variable), variable) for _, variable in pairs]

    def _combined(self, grads: Gradients) -> Gradients:
        if size() == 1:
            return grads  # The step stays one native call.
        combined: Gradients = {}
        dense: dict[DType, list[Variable]] = defaultdict(list)
        for variable, grad in grads.items():
            if isinstance(grad, IndexedSlices) or not variable.shape.is_fully_defined():
                combined[variable] = self._combine(grad, name=variable.op.name)
            else:
                dense[grad.dtype].append(variable)
        for dtype, variables in dense.items():
            shapes = [variable.shape.as_list() for variable in variables]
            contents = tuple(f"'{v.name}' {shape}" for v, shape in zip(variables, shapes, strict=True))
            packed = concat([reshape(grads[variable], [-1]) for variable in variables], 0)
            total = self._combine(packed, name=dtype.name, contents=contents)
            parts = split(total, list(map(math.prod, shapes)))
            combined.update(zip(variables, map(reshape, parts, shapes), strict=True))
        return combined

    def _accumulated(self, grads: Gradients) -> Gradients:
        """The combined sums in a step's last pass, and this rank's sums so far in the others."""
        if any(isinstance(grad, IndexedSlices) for grad in grads.values()):
            raise ValueError("with sparse gradients, backward_passes_per_step needs sparse_as_dense=True")
        passes = _local_zeros((), "int32", "passes")
        stores = {v: _local_zeros(v.shape, v.dtype, v.op.name) for v in grads}
        sums = {variable: stores[variable] + grad for variable, grad in grads.items()}
        is_last = equal(passes + 1, self._passes)
        self._is_last_pass.update(dict.fromkeys(grads, is_last))
        updates = [stores[v].assign(where_v2(is_last, zeros_like(total), total)) for v, total in sums.items()]
        updates.append(passes.assign((passes + 1) % self._passes))

        def exchange() -> tuple[Tensor, ...]:
            combined = self._combined(sums)
            return tuple(combined[v] / self._passes if self._averages_passes else combined[v] for v in sums)

        with control_dependencies(updates):
            return dict(zip(sums, cond(is_last, exchange, lambda: tuple(sums.values()), strict=True), strict=True))

    def apply_gradients(
        self,
        grads_and_vars: Iterable[tuple[Any, Variable]],
        global_step: Variable | None = None,
        name: str | None = None,
        skip_gradients_aggregation: bool = False,
    ) -> Operation:
        """The wrapped optimizer's op. It exchanges nothing, so the gradients should come from `compute_gradients`."""
        pairs = list(grads_and_vars)
        is_last = next((self._is_last_pass[v] for _, v in pairs if v in self._is_last_pass), None)
        if is_last is None:
            return self._optimizer.apply_gradients(pairs, global_step=global_step, name=name)
        with is_last.graph.as_default(), control_dependencies([grad for grad, _ in pairs if grad is not None]):
            # Made out here, they have the same names in a checkpoint as with one pass.
            with control_dependencies(None):
                self._optimizer._create_slots([variable for grad, variable in pairs if grad is not None])
            step = cond(is_last, lambda: self._optimizer.apply_gradients(pairs), no_op)
            return group(step, [] if global_step is None else global_step.assign_add(1), name=name or self._name)

    def get_slot(self, var: Variable, name: str) -> Variable | None:
        """The wrapped optimizer's slot."""
        return self._optimizer.get_slot(var, name)

    def get_slot_names(self) -> list[str]:
        """The names of the wrapped optimizer's slots."""
        return self._optimizer.get_slot_names()

    def variables(self) -> list[Variable]:
        """The wrapped optimizer's variables."""
        return self._optimizer.variables()


def _local_zeros(shape: Any, dtype: Any, name: str) -> Variable:
    """Local, since it differs between ranks: it is neither broadcast nor saved."""
    return Variable(lambda: zeros(shape, dtype), trainable=False, collections=[GraphKeys.LOCAL_VARIABLES], name=name)
