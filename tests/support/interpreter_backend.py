"""A back end on the NumPy interpreter, as a reference for tests."""

from functools import partial

import numpy as np
import pytest

from codegen import ir
from codegen.backend import Listing
from graphdiff.session import placement
from tests.support.reference_backends import ArrayStorage


class InterpreterBackend:
    def __init__(self):
        self.programs = []

    def allocate(self, dtype, shape):
        return ArrayStorage(dtype, shape)

    def prepare(self, program):
        self.programs.append(program)
        return partial(self.compile, program)

    def compile(self, program, state):
        def run(*feeds):
            assert [(x.dtype, x.shape) for x in feeds] == [(x.dtype, x.shape) for x in program.feeds]
            assert all(x.flags.c_contiguous and x.flags.aligned for x in feeds)
            results, new_state = ir.interpret(program, feeds, [storage.read() for storage in state])
            for storage, array in zip(state, new_state, strict=True):
                storage.write(array)
            return [np.array(result, order="C") for result in results]

        return run

    def explain(self, program):
        text = "\n".join(map(repr, ir.topological_order(program.roots)))
        return Listing("interpreted", text, "", "")


@pytest.fixture
def programs(monkeypatch):
    """The programs that sessions compile. They run on the interpreter."""
    backend = InterpreterBackend()
    monkeypatch.setattr(placement, "open_cpu", lambda config: backend)
    monkeypatch.setattr(placement, "find_gpus", list)
    return backend.programs
