"""The base class of the optimizers that run in the graph."""

from collections.abc import Iterable
from typing import Any

from graphdiff.autodiff.gradients import gradients
from graphdiff.graph import (
    DType,
    Graph,
    GraphKeys,
    IndexedSlices,
    Operation,
    Tensor,
    control_dependencies,
    convert_to_tensor,
    create_op,
    dtypes,
    get_default_graph,
    graph_of,
    name_scope,
)
from graphdiff.graph.structures import flatten
from graphdiff.ops.arrays.shapes import size
from graphdiff.ops.math.segments import unsorted_segment_sum
from graphdiff.ops.state.initializers import Zeros
from graphdiff.ops.state.placeholders import group
from graphdiff.ops.state.updates import assign_add
from graphdiff.ops.state.variables import Variable, trainable_variables
from graphdiff.train.slots import create_slot


class Optimizer:
    """Turns gradients into updates of variables.

    A subclass writes `_apply_dense`, and as it needs them `_create_slots`, `_prepare`, `_apply_sparse` and `_finish`.
    `use_locking` and `gate_gradients` change nothing: a step reads the old values, and writes the new ones together.
    Nor does `skip_gradients_aggregation`, since there is one replica.
    """

    GATE_NONE, GATE_OP, GATE_GRAPH = range(3)

    def __init__(self, use_locking: bool, name: str) -> None:
        if not name:
            raise ValueError("an optimizer needs a name")
        self._use_locking, self._name = use_locking, name
        self._slots: dict[str, dict[Variable, Variable]] = {}
        self._non_slot_dict: dict[tuple[str, Graph], Variable] = {}

    def get_name(self) -> str:
        """The name that prefixes this optimizer's ops."""
        return self._name

    def minimize(
        self,
        loss: Any,
        global_step: Variable | None = None,
        var_list: Any = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: int | None = None,
        colocate_gradients_with_ops: bool = False,
        name: str | None = None,
        grad_loss: Any = None,
    ) -> Operation:
        """An op that takes one step to lower `loss`: `compute_gradients`, then `apply_gradients`."""
        pairs = self.compute_gradients(
            loss,
            var_list=var_list,
            gate_gradients=gate_gradients,
            aggregation_method=aggregation_method,
            colocate_gradients_with_ops=colocate_gradients_with_ops,
            grad_loss=grad_loss,
        )
        return self.apply_gradients(pairs, global_step=global_step, name=name)

    def compute_gradients(
        self,
        loss: Any,
        var_list: Any = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: int | None = None,
        colocate_gradients_with_ops: bool = False,
        grad_loss: Any = None,
    ) -> list[tuple[Any, Variable]]:
        """A `(gradient, variable)` pair for each of `var_list`, or each trainable variable. Gradients may be `None`."""
        if gate_gradients not in (self.GATE_NONE, self.GATE_OP, self.GATE_GRAPH):
            raise ValueError(f"gate_gradients must be GATE_NONE, GATE_OP or GATE_GRAPH, not {gate_gradients!r}")
        loss = convert_to_tensor(loss() if callable(loss) else loss)
        if not loss.dtype.is_floating:
            raise ValueError(f"the loss '{loss.name}' must be floating, not {loss.dtype.name}")
        with loss.graph.as_default():
            variables = trainable_variables() if var_list is None else flatten(var_list)
        if not variables:
            raise ValueError("there are no variables to optimize")
        grads = gradients(loss, variables, grad_loss, aggregation_method=aggregation_method)
        return list(zip(grads, variables, strict=True))

    def apply_gradients(
        self,
        grads_and_vars: Iterable[tuple[Any, Variable]],
        global_step: Variable | None = None,
        name: str | None = None,
        skip_gradients_aggregation: bool = False,
    ) -> Operation:
        """An op that updates each variable by its gradient, skipping `None`, and then adds 1 to `global_step`."""
        pairs = _usable_pairs(list(grads_and_vars))
        variables = [variable for _, variable in pairs]
        self._assert_valid_dtypes(variables)
        graph = graph_of(variables)
        with graph.as_default():
            with control_dependencies(None):
                self._create_slots(variables)
            with name_scope(name, self._name) as scope:
                self._prepare()
                updates = [self._update(grad, variable) for grad, variable in pairs]
                if global_step is None:
                    step = self._finish(updates, scope)
                else:
                    with control_dependencies([self._finish(updates, "update")]):
                        step = assign_add(global_step, 1, name=scope)
        step = step.op if isinstance(step, Tensor) else step
        graph.add_to_collection(GraphKeys.TRAIN_OP, step)
        return step

    def _update(self, grad: Any, variable: Variable) -> Any:
        with name_scope(f"update_{variable.op.name}"):
            if not isinstance(grad, IndexedSlices):
                update = self._apply_dense(convert_to_tensor(grad, preferred_dtype=variable.dtype), variable)
            elif variable.constraint is None:
                update = self._apply_sparse_duplicate_indices(grad, variable)
            else:
                raise RuntimeError(f"'{variable.name}' has a constraint, so it cannot take a sparse gradient")
            if variable.constraint is None:
                return update
            with control_dependencies([update]):
                return variable.assign(variable.constraint(variable))

    def get_slot(self, var: Variable, name: str) -> Variable | None:
        """The variable, such as Adam's `"m"`, that this optimizer keeps for `var`, or `None`."""
        return self._slots.get(name, {}).get(var)

    def get_slot_names(self) -> list[str]:
        """The names that `get_slot` takes."""
        return sorted(self._slots)

    def variables(self) -> list[Variable]:
        """This optimizer's own variables in the default graph, sorted by name."""
        owned = [*self._non_slot_dict.values(), *(slot for slots in self._slots.values() for slot in slots.values())]
        return sorted((v for v in owned if v.graph is get_default_graph()), key=lambda variable: variable.name)

    # What a subclass writes

    def _create_slots(self, var_list: list[Variable]) -> None:
        """Make the variables that the updates of `var_list` need."""

    def _valid_dtypes(self) -> set[DType]:
        """The dtypes of the variables that this optimizer can train."""
        return {dtypes.float16, dtypes.float32, dtypes.float64}

    def _prepare(self) -> None:
        """Make the tensors that all the updates share."""

    def _apply_dense(self, grad: Tensor, var: Variable) -> Any:
        """The op that updates `var`."""
        return self._resource_apply_dense(grad, var)

    def _resource_apply_dense(self, grad: Tensor, handle: Variable) -> Any:
        """TensorFlow's other name for `_apply_dense`. A subclass writes either."""
        raise NotImplementedError(f"{type(self).__name__} does not define _apply_dense")

    def _apply_sparse_duplicate_indices(self, grad: IndexedSlices, var: Variable) -> Any:
        """The op that updates `var` from rows that may repeat. By default they are added up for `_apply_sparse`."""
        indices, places = create_op("Unique", [grad.indices], out_idx=dtypes.int32).outputs
        summed = unsorted_segment_sum(grad.values, places, size(indices))
        return self._apply_sparse(IndexedSlices(summed, indices, grad.dense_shape), var)

    def _apply_sparse(self, grad: IndexedSlices, var: Variable) -> Any:
        """The op that updates `var` from distinct rows."""
        return self._resource_apply_sparse(grad.values, var, grad.indices)

    def _resource_apply_sparse(self, grad: Tensor, handle: Variable, indices: Tensor) -> Any:
        """TensorFlow's other form of `_apply_sparse`. A subclass writes either."""
        raise NotImplementedError(f"{type(self).__name__} does not define _apply_sparse")

    def _finish(self, update_ops: list[Any], name_scope: str) -> Any:
        """The op for the whole step."""
        return group(update_ops, name=name_scope)

    # What a subclass calls

    def _get_or_make_slot(self, var: Variable, val: Any, slot_name: str, op_name: str) -> Variable:
        """The slot `slot_name` of `var`, which starts at `val`."""
        return self._get_or_make_slot_with_initializer(var, val, None, None, slot_name, op_name)

    def _get_or_make_slot_with_initializer(
        self, var: Variable, initializer: Any, shape: Any, dtype: Any, slot_name: str, op_name: str
    ) -> Variable:
        """The slot `slot_name` of `var`, which starts as `initializer` says."""
        slots = self._slots.setdefault(slot_name, {})
        if var not in slots:
            slots[var] = create_slot(var, op_name, initializer, shape, dtype)
        return slots[var]

    def _zeros_slot(self, var: Variable, slot_name: str, op_name: str) -> Variable:
        """The slot `slot_name` of `var`, which starts at zero."""
        return self._get_or_make_slot_with_initializer(var, Zeros, var.shape, var.dtype, slot_name, op_name)

    def _create_non_slot_variable(self, initial_value: Any, name: str, colocate_with: Variable) -> Variable:
        """The variable `name`, of which this optimizer has one in each graph."""
        key = (name, colocate_with.graph)
        if key not in self._non_slot_dict:
            with colocate_with.graph.as_default(), colocate_with.graph.device(colocate_with.device):
                self._non_slot_dict[key] = Variable(initial_value, trainable=False, name=name)
        return self._non_slot_dict[key]

    def _get_non_slot_variable(self, name: str, graph: Graph | None = None) -> Variable | None:
        """What `_create_non_slot_variable` made, or `None`."""
        return self._non_slot_dict.get((name, graph or get_default_graph()))

    def _assert_valid_dtypes(self, tensors: Iterable[Any]) -> None:
        """Raise `ValueError` unless each has one of `_valid_dtypes`."""
        for x in tensors:
            if x.dtype not in self._valid_dtypes():
                raise ValueError(f"{type(self).__name__} cannot train '{x.name}', which is {x.dtype.name}")

    def _call_if_callable(self, param: Any) -> Any:
        """A hyperparameter that may have been given as a function."""
        return param() if callable(param) else param

    def _as_scalar(self, parameter: Any, name: str | None = None) -> Tensor:
        """A hyperparameter as a tensor. As in TensorFlow, a Python number is rounded to float32."""
        value = self._call_if_callable(parameter)
        return convert_to_tensor(float(value) if isinstance(value, int) else value, name=name)


class RuleOptimizer(Optimizer):
    """An optimizer with one op for each variable, which takes a dense gradient or rows that may repeat."""

    def _apply_rule(self, grad: Any, var: Variable) -> Tensor:
        raise NotImplementedError

    def _with_slots(self, var: Variable, *names: str) -> list[Variable]:
        return [var, *(self._slots[name][var] for name in names)]

    def _apply_dense(self, grad: Tensor, var: Variable) -> Tensor:
        return self._apply_rule(grad, var)

    def _apply_sparse(self, grad: IndexedSlices, var: Variable) -> Tensor:
        return self._apply_rule(grad, var)

    def _apply_sparse_duplicate_indices(self, grad: IndexedSlices, var: Variable) -> Any:
        # Finding the distinct rows is a host step, which only a subclass's own `_apply_sparse` needs.
        if type(self)._apply_sparse is RuleOptimizer._apply_sparse:
            return self._apply_rule(grad, var)
        return super()._apply_sparse_duplicate_indices(grad, var)


def _usable_pairs(pairs: list[tuple[Any, Variable]]) -> list[tuple[Any, Variable]]:
    if not pairs:
        raise ValueError("there are no variables to update")
    for _, variable in pairs:
        if not isinstance(variable, Variable):
            kind = NotImplementedError if isinstance(variable, Tensor) else TypeError
            raise kind(f"only a tf.Variable can be updated, not {variable!r}")
    usable = [(grad, variable) for grad, variable in pairs if grad is not None]
    if not usable:
        names = ", ".join(variable.name for _, variable in pairs)
        raise ValueError(f"No gradients provided for any variable ({names}): the loss does not depend on them smoothly")
    return usable
