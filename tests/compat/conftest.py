from tests.support.fresh_graph import graph, session  # noqa: F401
