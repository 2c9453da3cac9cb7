import pytest

from graphdiff.graph import OPS, HostOp, TensorSpec, apply_op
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


@pytest.fixture
def on_host(monkeypatch):
    """Makes a host op from a function of one array."""

    class Call(HostOp):
        def infer(self, x):
            return TensorSpec(x.dtype, None)

        def compute(self, x):
            return self.function(x)

    monkeypatch.setitem(OPS, "Call", Call)
    return lambda function, x: apply_op("Call", [x], function=function)
