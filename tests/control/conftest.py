import pytest

from graphdiff.session import placement
from tests.support.fresh_graph import graph, session  # noqa: F401
from tests.support.interpreter_backend import InterpreterBackend


@pytest.fixture
def programs(monkeypatch):
    """The programs that sessions compile. They run on the interpreter."""
    backend = InterpreterBackend()
    monkeypatch.setattr(placement, "open_cpu", lambda config: backend)
    monkeypatch.setattr(placement, "find_gpus", list)
    return backend.programs
