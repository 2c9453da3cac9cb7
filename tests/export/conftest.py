from tests.session.conftest import programs  # noqa: F401
from tests.support.fresh_graph import graph, session  # noqa: F401
