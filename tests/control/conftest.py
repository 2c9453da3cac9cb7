from tests.support.fresh_graph import graph, session  # noqa: F401
from tests.support.interpreter_backend import programs  # noqa: F401
