import numpy as np
import pytest

from codegen import ir
from codegen.ir.printer import format_program
from codegen.ir.verifier import InvalidProgram, verify


def doubling(limit, capacity):
    """Multiplies by a feed until the value passes 20, and tapes the value before each trip."""
    factor = ir.placeholder("float64", ())
    trip, x, inner_factor = ir.placeholder("int64", ()), ir.placeholder("float64", ()), ir.placeholder("float64", ())
    product = x * inner_factor
    body = ir.Block((trip, x, inner_factor), (product < 20, product, x))
    loop = ir.loop(ir.constant(limit, "int64"), ir.constant(True), [ir.constant(1.0)], [factor], body, capacity)
    return ir.Program((factor,), (loop, *ir.outputs(loop)))


@pytest.mark.parametrize(
    ("limit", "capacity", "trips", "tape"),
    [(100, 6, 5, [1, 2, 4, 8, 16]), (3, 6, 3, [1, 2, 4]), (100, 2, 5, [1, 2]), (-1, 2, 0, [])],
)
def test_a_loop_ends_at_its_condition_or_its_limit(limit, capacity, trips, tape):
    program = doubling(limit, capacity)
    verify(program)
    (made, last, rows), _ = ir.interpret(program, [np.array(2.0)])
    assert (made, last, rows[:trips].tolist()) == (trips, 2**trips, tape)


def test_a_branch_runs_one_block():
    x, first, second = (ir.placeholder("float32", ()) for _ in range(3))
    choice = ir.branch(x > 0, [x], ir.Block((first,), (ir.sqrt(first),)), ir.Block((second,), (-second,)))
    program = ir.Program((x,), tuple(ir.outputs(choice)))
    verify(program)
    assert [ir.interpret(program, [np.float32(value)])[0] for value in (9, -2)] == [[3], [2]]


def test_a_block_may_not_reach_outside_itself():
    x = ir.placeholder("float32", ())
    block = ir.Block((), (x,))
    with pytest.raises(InvalidProgram, match="must be an input"):
        verify(ir.Program((x,), tuple(ir.outputs(ir.branch(x > 0, [], block, block)))))


def test_carried_values_keep_their_types():
    trip, x = ir.placeholder("int64", ()), ir.placeholder("float32", [1])
    body = ir.Block((trip, x), (ir.constant(True), ir.concat([x, x], 0)))
    with pytest.raises(ir.TypeMismatch, match="first results"):
        ir.loop(ir.constant(3, "int64"), ir.constant(True), [ir.full([1], 0, "float32")], [], body)


def test_a_body_is_printed_under_its_loop():
    lines = format_program(doubling(3, 4)).splitlines()
    start = lines.index("  body:")
    assert lines[start - 1] == "%3: int64[] = while(%0, %1, %2, %feed0, carried=1, capacity=4)"
    assert lines[start + 4] == "    %7: float64[] = mul(%5, %6)"
