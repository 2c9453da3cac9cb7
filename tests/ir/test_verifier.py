from dataclasses import replace

import numpy as np
import pytest

from codegen import ir
from codegen.ir.verifier import InvalidProgram, verify

X, Y, COUNT = ir.placeholder("f4", [2, 3]), ir.placeholder("f4", [3]), ir.placeholder("i4", [2, 3])


@pytest.mark.parametrize(
    "value",
    [
        ir.placeholder("f4", [2]),
        replace(X + X, operands=(X, Y)),
        replace(X + X, operands=(X, COUNT)),
        replace(X + X, operands=(X,)),
        replace(X + X, function="plus"),
        replace(X < X, dtype=X.dtype),
        replace(-X, shape=(np.int64(2), 3)),
        replace(ir.constant([1.0, 2.0]), shape=(3,)),
        replace(ir.reshape(X, [6]), shape=(5,)),
        replace(ir.broadcast_to(Y, [2, 3]), operands=(Y,)),
        replace(ir.slice_axis(X, 1, slice(1, 3)), starts=(0, 2)),
        replace(ir.pad(Y, [1], [1]), before=(3,)),
        replace(ir.windows(Y, 0, 2), shape=(3, 2)),
        replace(ir.reduce("add", X), axes=(1, 0)),
        replace(ir.contract(X, Y), operands=(X, X)),
        replace(ir.gather(Y, COUNT), operands=(Y, COUNT)),
    ],
)
def test_a_malformed_value_is_refused_with_its_origin(value):
    with pytest.raises(InvalidProgram, match="line 7"):
        verify(ir.Program((X, Y, COUNT), (replace(value, origin="line 7"),)))


@pytest.mark.parametrize(
    ("program", "reason"),
    [
        (ir.Program((X,), (), (X,)), "listed twice"),
        (ir.Program((X,), (), (), {X: -X}), "is not state"),
        (ir.Program((Y,), (), (X,), {X: Y}), "is written to"),
        (ir.Program((X,), (), checks=(ir.Check(X > 0, ""),)), "not a scalar bool"),
    ],
)
def test_a_malformed_program_is_refused(program, reason):
    with pytest.raises(InvalidProgram, match=reason):
        verify(program)
