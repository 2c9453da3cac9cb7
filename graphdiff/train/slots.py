"""Variables that accompany another variable or a tensor, under the names that TensorFlow's checkpoints give them."""

from typing import Any

from graphdiff.ops.state.scopes import variable_scope
from graphdiff.ops.state.sharing import get_variable
from graphdiff.ops.state.variables import Variable


def create_slot(primary: Any, name: str, initializer: Any, shape: Any = None, dtype: Any = None) -> Variable:
    """A variable named `primary/name` in the current variable scope, on the device of `primary`."""
    graph = primary.graph
    with graph.as_default(), graph.device(primary.device), variable_scope(None, f"{primary.op.name}/{name}"):
        return get_variable("", shape, dtype, initializer, trainable=False)
