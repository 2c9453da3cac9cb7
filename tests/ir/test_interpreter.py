import numpy as np
import pytest

from codegen import ir
from tests.support.agreement import Case, assert_value_agrees

LOWEST, HIGHEST = -(2**31), 2**31 - 1


def computed(value):
    return ir.evaluate([value])[0].tolist()


def test_integer_division_truncates_and_never_traps():
    x, y = ir.constant([7, -7, 7, 5, LOWEST], "i4"), ir.constant([2, 2, -2, 0, -1], "i4")
    assert computed(x / y) == [3, -3, -3, 0, LOWEST]
    assert computed(ir.remainder(x, y)) == [1, -1, 1, 0, 0]


def test_casts_to_integers_saturate():
    x = ir.constant([-1.9, 1.9, 3e9, -np.inf, np.nan], "f4")
    assert computed(ir.cast(x, "i4")) == [-1, 1, HIGHEST, LOWEST, 0]


def test_a_complex_sigmoid_does_not_overflow():
    assert computed(ir.sigmoid(ir.constant([-900 + 2j, 900 + 2j, 0], "c8"))) == [0, 1, 0.5]


def test_random_bits_match_the_published_philox_vector():
    zero = ir.constant(0, "u8")
    assert computed(ir.random_bits(zero, zero)) == 0xE169C58D_6627E8D5


def test_gathers_clamp_and_scatters_skip():
    table, indices = ir.constant([10, 20, 30]), ir.constant([-1, 1, 1, 3])
    assert computed(ir.gather(table, indices)) == [10, 20, 20, 30]
    assert computed(ir.scatter(None, table, indices, ir.iota([4]))) == [10, 2, 30]
    assert computed(ir.scatter("add", table, indices, ir.iota([4]))) == [10, 23, 30]


def test_strided_and_dilated_windows():
    assert computed(ir.windows(ir.iota([8]), 0, 2, stride=2, dilation=3)) == [[0, 3], [2, 5], [4, 7]]


def test_complex_numbers_from_transposed_parts():
    part = ir.transpose(ir.constant([[1.0, 2.0], [3.0, np.inf]]), [1, 0])
    assert computed(ir.make_complex(part, -part)) == [[1 - 1j, 3 - 3j], [2 - 2j, complex(np.inf, -np.inf)]]


@pytest.mark.parametrize(
    ("build", "ulps"), [(lambda x: x * x + x, 1), (ir.tanh, 20), (lambda x: ir.reduce("add", x), 40)]
)
def test_the_comparison_with_the_interpreter_notices_small_errors(build, ulps):
    x = ir.placeholder("f4", [100])
    case = Case(ir.Program((x,), (build(x),)), [np.linspace(0.1, 1, 100, dtype="f4")])
    ((expected,), _) = ir.interpret(case.program, case.feeds)
    for wrong in (expected + ulps * np.spacing(expected), expected * np.nan):
        with pytest.raises(AssertionError, match="is wrong"):
            assert_value_agrees(np.asarray(wrong), case.program.results[0], case)
