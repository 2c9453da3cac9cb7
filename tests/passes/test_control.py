"""What the passes make of loops and branches."""

import numpy as np
import pytest

from codegen import ir
from codegen.kernels import Branch, Contraction, Loop, Map, Scatter, Tuning, Window, leaves
from codegen.passes.control import simplify_with_control
from codegen.passes.legalise import legalise
from codegen.passes.pipeline import schedule
from tests.support.agreement import assert_backend_agrees
from tests.support.loops import TRUE, recurrence, repeat
from tests.support.random_blocks import random_block_program
from tests.support.reference_backends import PassBackend


@pytest.mark.parametrize("seed", range(120))
def test_simplified_random_programs_agree_with_the_originals(seed):
    backend = PassBackend(lambda program: simplify_with_control(legalise(program), Tuning()))
    assert_backend_agrees(backend, random_block_program(seed))


def scheduled(*results):
    feeds = tuple(x for x in ir.topological_order(results) if isinstance(x, ir.Input))
    return schedule(ir.Program(feeds, results), Tuning())


def loops_of(*results):
    return [kernel for kernel in scheduled(*results).kernels if isinstance(kernel, Loop)]


def functions(kernels):
    return {x.function for kernel in kernels if isinstance(kernel, Map) for x in kernel.formula.body.instructions}


def floats(*shape):
    return ir.placeholder("f4", shape)


def test_what_no_trip_changes_is_hoisted_but_not_out_of_a_branch_and_not_if_it_is_a_loop():
    def body(trip, x, scale, count):
        a, b = floats(500), floats(500)
        arms = ir.Block((a, b), (a + ir.erf(b),)), ir.Block((a, b), (a,))
        (x,) = ir.outputs(ir.branch(ir.remainder(trip, 3) > 0, [x * ir.exp(scale), scale], *arms))
        (c,) = repeat(count, lambda _, c: [ir.cos(c)], [scale])
        return [x + c]

    count = ir.placeholder("i8", ())
    (loop,) = loops_of(*repeat(count, body, [floats(500)], [floats(500), count]))
    assert functions(leaves(loop.body)) & {"exp", "erf", "cos"} == {"erf", "cos"}


def test_dead_unchanged_and_counting_values_are_not_carried():
    def body(_, x, dead, same, counter):
        return [ir.sin(x) * same, ir.exp(dead), same, counter + 3]

    x, _, same, counter = repeat(10, body, [floats(9), floats(9), floats(9), ir.placeholder("i4", ())])
    (loop,) = loops_of(x, same, counter)
    assert [functions([kernel]) for kernel in loop.body] == [{"load", "sin", "mul"}]


def test_a_carried_value_is_overwritten_in_place_or_else_has_two_places():
    (loop,) = loops_of(*repeat(7, lambda _, x: [ir.sin(x)], [floats(5000)]))
    assert [kernel.reads for kernel in loop.body] == [loop.body[0].writes]
    (loop,) = loops_of(*repeat(7, lambda _, x: [ir.sin(ir.slice_axis(x, 0, slice(None, None, -1)))], [floats(5000)]))
    (kernel,) = loop.body
    assert all(isinstance(x, Window) and x.alternates for x in kernel.reads + kernel.writes)


def test_a_row_of_a_table_costs_a_row_even_through_a_branch():
    def body(trip, table):
        old, row, index = floats(1000, 50), floats(50), ir.placeholder("i8", [1])
        written = ir.scatter("add", old, index, ir.reshape(row, [1, 50]))
        arms = (ir.Block((old, row, index), (result,)) for result in (written, old))
        arguments = [table, ir.sin(ir.gather(table, trip / 2)), ir.reshape(trip, [1])]
        (table,) = ir.outputs(ir.branch(ir.remainder(trip, 3) > 0, arguments, *arms))
        update = ir.reshape(ir.gather(table, trip / 3), [1, 50])
        return [table + ir.scatter("add", ir.full(table.shape, 0, "f4"), ir.reshape(trip / 5, [1]), update)]

    (loop,) = loops_of(*repeat(ir.placeholder("i8", ()), body, [floats(1000, 50)]))
    kernels = list(leaves(loop.body))
    assert any(isinstance(kernel, Branch) for kernel in loop.body)
    assert len({kernel.target for kernel in kernels if isinstance(kernel, Scatter)}) == 1
    assert max(np.prod(kernel.extents) for kernel in kernels if isinstance(kernel, Map)) == 50


def test_a_recurrence_keeps_only_the_products_that_the_next_trip_waits_for():
    forward, backward = loops_of(*recurrence(12, 4, 40).program.results)
    for loop in forward, backward:
        assert sum(isinstance(kernel, Contraction) for kernel in loop.body) == 1
        assert not any(isinstance(kernel, Scatter) for kernel in loop.body)
        assert "gather" not in functions(loop.body)
    assert len(forward.body) == 1, "the state lives in its tape"


def test_a_loop_that_only_maps_rows_is_no_loop():
    def body(trip, xs, weights):
        return [ir.tanh(ir.contract(ir.gather(xs, trip), weights))]

    assert not loops_of(*repeat(30, body, [], [floats(30, 2, 20), floats(20, 20)]))


def test_batching_takes_no_memory_in_proportion_to_a_long_loop():
    def body(trip, x, total, weights):
        x = ir.tanh(ir.contract(x, weights) + ir.contract(ir.cast(trip + ir.iota(x.shape), "f4"), weights))
        return [x, total + ir.contract(ir.transpose(x, [1, 0]), x)]

    plan = scheduled(*repeat(10**7, body, [floats(4, 64), floats(64, 64)], [floats(64, 64)]))
    assert max(buffer.size for kernel in leaves(plan.kernels) for buffer in kernel.writes) <= 2 * 64 * 64


def test_a_range_check_that_cannot_fail_goes():
    def body(trip, x, failure, xs):
        index = ir.cast(trip, "i4") * 2 + 1
        now = ir.select((index >= 0) & (index < 20), ir.constant(0, "i4"), 1)
        return [ir.sin(x + ir.gather(xs, index)), ir.select(ir.equal(failure, 0), now, failure)]

    for trips, checks in (10, 0), (11, 1):
        x, xs = floats(8), floats(20, 8)
        result, failure = repeat(trips, body, [x, ir.constant(0, "i4")], [xs])
        program = ir.Program((x, xs), (result,), checks=(ir.Check(ir.equal(failure, 0), "out of range"),))
        assert len(schedule(program, Tuning()).simplified.checks) == checks


def test_a_trifling_or_decided_branch_is_no_branch():
    def choice(predicate, size):
        x = floats(size)
        node = ir.branch(predicate, [floats(size)], ir.Block((x,), (ir.sin(x),)), ir.Block((x,), (ir.cos(x),)))
        return scheduled(*ir.outputs(node)).kernels

    assert functions(choice(ir.placeholder(bool, ()), 3)) >= {"sin", "cos", "select"}
    assert functions(choice(TRUE, 1000)) == {"load", "sin"}
    assert list(map(type, choice(ir.placeholder(bool, ()), 1000))) == [Branch]
