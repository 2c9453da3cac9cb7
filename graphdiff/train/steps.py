"""The variable that counts training steps."""

from typing import Any

from graphdiff.graph import Graph, GraphKeys, dtypes, get_default_graph
from graphdiff.ops.state.initializers import Zeros
from graphdiff.ops.state.sharing import get_variable
from graphdiff.ops.state.variables import Variable


def get_global_step(graph: Graph | None = None) -> Variable | None:
    """The graph's step counter: the one in `GraphKeys.GLOBAL_STEP`, or else a variable named `global_step`."""
    graph = graph or get_default_graph()
    named = [v for v in graph.get_collection(GraphKeys.GLOBAL_VARIABLES) if v.op.name == "global_step"]
    step = next(iter(graph.get_collection(GraphKeys.GLOBAL_STEP) + named), None)
    if step is not None and not (step.dtype.is_integer and step.shape.rank == 0):
        raise TypeError(f"the global step must be an integer scalar, not {step!r}")
    return step


def create_global_step(graph: Graph | None = None) -> Variable:
    """Make the graph's step counter, an int64 variable. Raises `ValueError` if there is one."""
    graph = graph or get_default_graph()
    if get_global_step(graph) is not None:
        raise ValueError("the graph already has a global step")
    with graph.as_default():
        collections = [GraphKeys.GLOBAL_VARIABLES, GraphKeys.GLOBAL_STEP]
        return get_variable("global_step", [], dtypes.int64, Zeros, trainable=False, collections=collections)


def get_or_create_global_step(graph: Graph | None = None) -> Variable:
    """The graph's step counter, which is made if there is none."""
    step = get_global_step(graph)
    return create_global_step(graph) if step is None else step


def global_step(sess: Any, global_step_tensor: Any) -> int:
    """The value of a step counter in a session."""
    return int(sess.run(global_step_tensor))
