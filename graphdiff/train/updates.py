"""The ops with which optimizers change variables. One elementwise rule serves whole variables and single rows."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from codegen import ir
from graphdiff.graph import (
    OPS,
    IndexedSlices,
    NotDifferentiable,
    Op,
    Tensor,
    TensorSpec,
    apply_op,
    convert_to_tensor,
    merge_dims,
    register_op,
)
from graphdiff.ops.lookups import checked_indices
from graphdiff.ops.math.casts import cast
from graphdiff.ops.state.variables import Variable

Rule = Callable[..., Sequence[ir.Value]]
"""From an op's inputs to the new values of the variables among them."""


class Update(Op):
    """Inputs are the variables in `updates`, and then the gradient among scalars."""

    is_sparse = False

    def infer(self, *inputs: TensorSpec) -> list[TensorSpec]:
        others = dict(zip(self.input_names, inputs, strict=True))
        variables = [others.pop(self.input_names[position]) for position in self.updates]
        grad, indices = others.pop("grad"), others.pop("indices", None)
        self.require_same_dtype(*variables, grad, *others.values())
        self.require_kind(grad, "fc")
        for scalar in others.values():
            self.require_rank(scalar, 0)
        for variable in variables:
            merge_dims(variable.shape if indices is None else self._shape_of_rows(variable, indices), grad.shape)
        return variables

    def _shape_of_rows(self, variable: TensorSpec, indices: TensorSpec) -> tuple[Any, ...]:
        self.require_kind(indices, "iu")
        if not variable.shape:
            raise ValueError("a scalar variable has no rows to update")
        return self.require_rank(indices, 1) + variable.shape[1:]

    def lower(self, *inputs: ir.Value) -> Sequence[ir.Value]:
        return self.rule(*inputs)


class RowUpdate(Update):
    """Applies the rule to the rows that `indices` name, once each, with the gradients of repeated rows added up."""

    is_sparse = True

    def lower(self, *inputs: ir.Value) -> Sequence[ir.Value]:
        named = dict(zip(self.input_names, inputs, strict=True))
        tables, grad = inputs[: len(self.updates)], named["grad"]
        indices = checked_indices(self, named.pop("indices"), tables[0].shape[0])
        # The repeats of an index all get the same total, so they all write the same new row.
        leaders = _last_occurrences(indices, tables[0].shape[0])
        named["grad"] = ir.gather(ir.scatter("add", ir.zeros_like(grad), leaders, grad), leaders)
        rows = self.rule(*(ir.gather(table, indices) for table in tables), *list(named.values())[len(tables) :])
        return [ir.scatter(None, table, indices, new) for table, new in zip(tables, rows, strict=True)]


def _last_occurrences(indices: ir.Value, extent: int) -> ir.Value:
    """For each index, the place of the last one that equals it. The compiler fills only the marks that are read."""
    places = ir.cast(ir.iota(indices.shape), np.int32)
    return ir.gather(ir.scatter(None, ir.full([extent], 0, np.int32), indices, places), indices)


def running_mean(mean: ir.Value, sample: ir.Value, decay: ir.Value, is_sparse: bool) -> ir.Value:
    """TensorFlow's dense and sparse steps round differently, and only the sparse one keeps an infinite mean."""
    return mean * decay + sample * (1 - decay) if is_sparse else mean + (sample - mean) * (1 - decay)


def update_op(op_type: str, variables: str, others: str, sparse: bool = True) -> Callable[[Callable[..., Any]], Rule]:
    """Register a rule `(op, *inputs)` as `op_type`, and for rows as `Sparse` + `op_type`. The strings name inputs."""

    def register(rule: Callable[..., Any]) -> Rule:
        written = variables.split()
        table = [(op_type, Update, others, rule.__doc__)]
        if sparse:
            description = f"{op_type} on some rows. The gradients of a repeated row are added up first."
            table.append((f"Sparse{op_type}", RowUpdate, others.replace("grad", "grad indices"), description))
        for name, base, rest, doc in table:
            members = {"input_names": (*written, *rest.split()), "updates": tuple(range(len(written))), "rule": rule}
            register_op(name)(type(name, (base,), {"__doc__": doc, **members}))
            NotDifferentiable(name)
        return rule

    return register


def apply_update(op_type: str, variables: Sequence[Variable], *others: Any, **attrs: Any) -> Tensor:
    """The op, with the scalars in the variables' dtype. It is the sparse one if the gradient is an `IndexedSlices`."""
    inputs = [variable.handle for variable in variables]
    for name, other in zip(OPS[op_type].input_names[len(inputs) :], others, strict=True):
        if isinstance(other, IndexedSlices):
            op_type = f"Sparse{op_type}"
            inputs += [other.values, convert_to_tensor(other.indices)]
        else:
            inputs.append(other if name == "grad" else cast(other, variables[0].dtype))
    return apply_op(op_type, inputs, **attrs)
