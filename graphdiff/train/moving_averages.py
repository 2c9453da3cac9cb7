"""Exponential moving averages of variables and tensors."""

from collections.abc import Iterable
from typing import Any

from graphdiff.graph import GraphKeys, Operation, Tensor, TensorLike, convert_to_tensor, dtypes, graph_of, name_scope
from graphdiff.ops.math.arithmetic import minimum
from graphdiff.ops.math.casts import cast
from graphdiff.ops.state.initializers import Zeros
from graphdiff.ops.state.placeholders import group
from graphdiff.ops.state.scopes import variable_scope
from graphdiff.ops.state.sharing import get_variable
from graphdiff.ops.state.variables import Variable, global_variables, moving_average_variables, trainable_variables
from graphdiff.train.slots import create_slot


class ExponentialMovingAverage:
    """Keeps a shadow of each variable or tensor, which `apply` moves towards it by `1 - decay` of the distance.

    With `num_updates`, the decay is at most `(1 + num_updates) / (10 + num_updates)`. A variable's shadow starts at its
    initial value. A tensor's starts at zero, and `zero_debias` corrects for that.
    """

    def __init__(
        self, decay: Any, num_updates: Any = None, zero_debias: bool = False, name: str = "ExponentialMovingAverage"
    ) -> None:
        self.name, self._decay, self._num_updates, self._zero_debias = name, decay, num_updates, zero_debias
        self._averages: dict[Any, Variable] = {}
        self._uncorrected: dict[Any, tuple[Variable, Variable]] = {}
        """With `zero_debias`, each tensor's plain average and its count of updates."""

    def apply(self, var_list: Iterable[Any] | None = None) -> Operation:
        """An op that updates the averages of `var_list`, or of the trainable variables. Makes those that are new."""
        items = trainable_variables() if var_list is None else list(var_list)
        for item in items:
            if not isinstance(item, TensorLike) or not item.dtype.is_floating:
                raise TypeError(f"only floating variables and tensors can be averaged, not {item!r}")
        with graph_of(items).as_default():
            for item in items:
                if item not in self._averages:
                    self._create_average(item)
            with name_scope(self.name) as scope:
                decay = cast(convert_to_tensor(self._decay, name="decay"), dtypes.float32)
                if self._num_updates is not None:
                    count = cast(self._num_updates, dtypes.float32)
                    decay = minimum(decay, (1 + count) / (10 + count))
                return group([self._update(x, cast(1 - decay, x.dtype)) for x in dict.fromkeys(items)], name=scope)

    def _create_average(self, item: Any) -> None:
        if isinstance(item, Variable):
            self._averages[item] = create_slot(item, self.name, item.initialized_value())
            item.graph.add_to_collection(GraphKeys.MOVING_AVERAGE_VARIABLES, item)
            return
        average = self._averages[item] = create_slot(item, self.name, Zeros, item.shape, item.dtype)
        if self._zero_debias:
            with variable_scope(average.op.name):
                biased = get_variable("biased", item.shape, item.dtype, Zeros, trainable=False)
                self._uncorrected[item] = biased, get_variable("local_step", [], item.dtype, Zeros, trainable=False)

    def _update(self, item: Any, share: Tensor) -> Tensor:
        average = self._averages[item]
        with name_scope("AssignMovingAvg") as scope:
            if item not in self._uncorrected:
                return average.assign_sub((average - item) * share, name=scope)
            biased, count = self._uncorrected[item]
            weight = 1 - (1 - share) ** count.assign_add(1)
            return average.assign(biased.assign_sub((biased - item) * share) / weight, name=scope)

    def average(self, var: Any) -> Variable | None:
        """The variable that holds the average of `var`, or `None` before `apply`."""
        return self._averages.get(var)

    def average_name(self, var: Any) -> str:
        """The name that the average of `var` has, or would have."""
        if var in self._averages:
            return self._averages[var].op.name
        return var.graph.unique_name(f"{var.op.name}/{self.name}", mark_as_used=False)

    def variables_to_restore(self, moving_avg_variables: Iterable[Variable] | None = None) -> dict[str, Variable]:
        """For a `Saver` that loads averages into the variables themselves, and other global variables as they are."""
        if moving_avg_variables is None:
            moving_avg_variables = trainable_variables() + moving_average_variables()
        by_name = {self.average_name(variable): variable for variable in moving_avg_variables}
        averaged = set(by_name.values())
        return {v.op.name: v for v in global_variables() if v not in averaged} | by_name
