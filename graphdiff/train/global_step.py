"""The variable that counts training steps."""

from graphdiff.graph import Graph, GraphKeys, dtypes, get_default_graph
from graphdiff.ops.state_variables import Variable


def get_global_step(graph: Graph | None = None) -> Variable | None:
    """The graph's step counter: the one in `GraphKeys.GLOBAL_STEP`, or else a variable named `global_step`."""
    graph = graph or get_default_graph()
    named = [v for v in graph.get_collection(GraphKeys.GLOBAL_VARIABLES) if v.op.name == "global_step"]
    return next(iter(graph.get_collection(GraphKeys.GLOBAL_STEP) + named), None)


def get_or_create_global_step(graph: Graph | None = None) -> Variable:
    """The graph's step counter, an int64 variable that is made if there is none."""
    graph = graph or get_default_graph()
    step = get_global_step(graph)
    if step is None:
        with graph.as_default(), graph.name_scope(None):
            collections = [GraphKeys.GLOBAL_VARIABLES, GraphKeys.GLOBAL_STEP]
            step = Variable(0, False, collections, name="global_step", dtype=dtypes.int64)
    return step
