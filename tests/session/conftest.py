import pytest

from graphdiff.graph import OPS, HostOp, TensorSpec, apply_op
from tests.support.fresh_graph import graph, session  # noqa: F401
from tests.support.interpreter_backend import programs  # noqa: F401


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
