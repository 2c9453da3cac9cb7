import numpy as np
import pytest

from codegen.llvm.builder import BOOL, F32, I32, I64, U8, Function, Module, PointerTo
from tests.support.llvm import HOST, Compiled


def start(*parameters):
    function = Function(Module(HOST), parameters)
    return function, *function.parameters


def finish(function):
    function.export("main")
    compiled = Compiled(function.module)
    return lambda *arguments: compiled("main", *arguments)


@pytest.mark.parametrize("step", [1, 3, -2])
def test_counted_loops_follow_range(step):
    function, out, first, stop = start(PointerTo(I64), I64, I64)
    with function.loop(first, stop, step, carried=[function.constant(7)]) as outer:
        with function.loop(0, 2, carried=outer.carried) as inner:
            inner.next = [inner.carried[0] + outer.index * inner.index]
        outer.next = inner.results
    out.store(outer.results[0])
    run, result = finish(function), np.zeros(1, I64)
    for limits in [(0, 0), (2, 11), (11, -4), (5, 6)]:
        run(result, *limits)
        assert result[0] == 7 + sum(range(*limits, step))


def test_while_and_choose_count_collatz_steps():
    function, out, first = start(PointerTo(I64), I64)
    with function.while_([first, function.constant(0)]) as loop:
        n, steps = loop.carried
        loop.exit_unless(n != 1)
        loop.next = [*function.choose(n % 2 == 0, lambda: [n // 2], lambda: [3 * n + 1], rare=True), steps + 1]
    with function.if_(first == 1):
        out.store(function.constant(-1))
        function.ret()
    with function.else_():
        out.store(loop.results[1])
    run, result = finish(function), np.zeros(2, I64)
    run(result, 27)
    run(result[1:], 1)
    assert result.tolist() == [111, -1]


@pytest.mark.parametrize("lanes", [1, 8])
@pytest.mark.parametrize("dtype", [BOOL, F32])
def test_masks_leave_memory_alone(dtype, lanes):
    function, source, copied, gathered, count = start(*[PointerTo(dtype)] * 3, I64)
    with function.loop(0, 16, lanes) as loop:
        positions = loop.index + function.vector(range(lanes))
        inside = positions < count
        (copied + loop.index).store((source + loop.index).load(lanes, mask=inside), mask=inside)
        (gathered + loop.index).store(source.gather(count - 1 - positions, mask=inside))
    values, copy, reverse = (np.arange(11) % 3).astype(dtype), np.ones(16, dtype), np.ones(16, dtype)
    finish(function)(values, copy, reverse, 11)
    assert copy.tolist() == [*values, *[1] * 5]
    assert reverse.tolist() == [*values[::-1], *[0] * 5]


def test_lanes_move():
    function, table = start(PointerTo())
    data = table.load_pointer(1, I32)
    vector = data.load(4)
    data.store(vector.shuffle([7, 0, 5, 2], vector * 10).insert(1, vector.extract(3)) + vector.shuffle([1]))
    values = np.array([1, 2, 3, 4], I32)
    finish(function)(np.array([0, values.ctypes.data]))
    assert values.tolist() == [42, 6, 22, 5]


def test_index_arithmetic_folds_and_float_arithmetic_does_not():
    function, i, x = start(I64, F32)
    assert (0 + 1 * i + i * 0) // 1 is i
    assert (function.constant(200, U8) + 100).known == 44
    assert (x * 0).known is None
    assert x + 0 is not x
    with pytest.raises(TypeError, match="dtype"):
        i + x


def test_equal_functions_are_defined_once():
    module = Module(HOST)

    def define(factor):
        function = Function(module, [F32], F32)
        function.ret(function.parameters[0] * factor)
        return function.define("scale")

    assert define(2) == define(2) != define(3)
    assert str(module).count("define") == 2
