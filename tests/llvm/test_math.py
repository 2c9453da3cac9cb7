import numpy as np
import pytest

from codegen.ir.functions import FUNCTIONS
from codegen.llvm.builder import F32, F64
from tests.support.accuracy import arguments, true_values, ulp_errors
from tests.support.llvm import APPROXIMATE, HOST, PLAIN, evaluate

each_dtype = pytest.mark.parametrize("dtype", [F32, F64], ids=str)
each_target = pytest.mark.parametrize("target", [HOST, PLAIN], ids=["host", "plain"])
each_routine = pytest.mark.parametrize("name", APPROXIMATE)


@each_dtype
@each_routine
def test_within_four_ulp_and_the_same_in_every_lane(name, dtype):
    operands = arguments(name, dtype, 20_000 if dtype == F32 else 300)
    order = np.random.default_rng(0).permutation(len(operands[0]))
    operands = [operand[order] for operand in operands]
    true, actual = true_values(name, operands), evaluate(name, *operands)
    assert ulp_errors(actual, true).max() <= 4
    assert ulp_errors(evaluate(name, *operands, target=PLAIN), true).max() <= 4
    assert evaluate(name, *operands, lanes=1).tobytes() == actual.tobytes()


@each_target
@each_dtype
@each_routine
def test_extremes(name, dtype, target):
    limits = np.finfo(dtype)
    overflow = np.log(limits.max)
    sizes = [0, limits.smallest_subnormal, limits.tiny, 1e-30, 0.5, 1, 2, 3, 50, 1e3, 2**24 - 1, 2**53 - 1, 1e30]
    sizes = np.array([*sizes, overflow - 1e-4, overflow + 1e-4, limits.max, np.inf, np.nan], dtype)
    operands = [grid.ravel() for grid in np.meshgrid(*[np.append(sizes, -sizes)] * FUNCTIONS[name].arity)]
    with np.errstate(all="ignore"):
        expected = FUNCTIONS[name].reference(*(operand.astype(F64) for operand in operands)).astype(dtype)
    actual = evaluate(name, *operands, target=target)
    np.testing.assert_allclose(actual, expected, rtol=4 * limits.eps, atol=limits.smallest_subnormal)
    limiting = np.isin(np.abs(expected), [0, 1, 2])
    np.testing.assert_array_equal(actual[limiting], expected[limiting])
    np.testing.assert_array_equal(np.signbit(actual[limiting]), np.signbit(expected[limiting]))


@each_target
@pytest.mark.parametrize("name", ["sin", "cos"])
def test_arguments_nearest_to_multiples_of_half_pi(name, target):
    for x in (np.array([16367173 * 2.0**72, 252.89821], F32), np.array([6381956970095103 * 2.0**797, 29 * np.pi / 2])):
        assert ulp_errors(evaluate(name, x, target=target), true_values(name, [x])).max() <= 4


@each_target
@each_dtype
def test_powers_that_can_be_represented_are_exact(dtype, target):
    cases = [(x, y, x**y) for x in range(-30, 100) for y in range(54) if abs(x**y) < 2 << np.finfo(dtype).nmant]
    cases += [(x * x, 0.5, x) for x in range(2000)] + [(2, y, 2.0**y) for y in range(-149, 128)]
    x, y, expected = np.array(cases, dtype).T
    np.testing.assert_array_equal(evaluate("pow", x, y, target=target), expected)


@each_target
@each_dtype
def test_bounded_functions_stay_in_range(dtype, target):
    x = np.linspace(0, 16 * np.pi, 2**18 + 1, dtype=dtype)
    for name in ("tanh", "sigmoid", "sin", "cos", "erf"):
        assert np.abs(evaluate(name, x, target=target)).max() == 1
    np.testing.assert_array_equal(evaluate("tanh", -x, target=target), -evaluate("tanh", x, target=target))


@each_dtype
def test_remainders_are_exact(dtype):
    x, y = arguments("atan2", dtype, 2000)
    np.testing.assert_array_equal(evaluate("rem", x, y), np.fmod(x, y))
