import cmath

import mpmath
import numpy as np
import pytest

from codegen import ir
from codegen.passes.legalise import legalise
from codegen.passes.simplify import simplify
from tests.support.agreement import assert_backend_agrees
from tests.support.random_programs import random_program
from tests.support.reference_backends import PassBackend

EVERY_HALF = np.arange(1 << 16, dtype=np.uint16).view(np.float16)


def legal(program):
    program = simplify(legalise(program))
    for value in ir.topological_order([*program.feeds, *program.state, *program.roots]):
        assert value.dtype.kind != "c" and value.dtype != np.float16
        assert value.dtype.kind == "f" or not isinstance(value, ir.Contract)
        assert all(operand.size for operand in value.operands)
    return program


def run(function, *arrays):
    feeds = tuple(ir.placeholder(array.dtype, array.shape) for array in arrays)
    (result,) = PassBackend(legal).compile(ir.Program(feeds, (function(*feeds),)), [])(*arrays)
    return result


def assert_same_halves(actual, expected):
    assert (np.isnan(actual) == np.isnan(expected)).all()
    assert (actual.view(np.uint16) == expected.view(np.uint16))[~np.isnan(expected)].all()


@pytest.mark.parametrize("seed", range(100))
def test_random_programs_keep_their_meaning(seed):
    case = random_program(seed, dtypes=["f2", "c8", "c16", "c8", "i4", "u1", "f4"])
    assert_backend_agrees(PassBackend(legal), case)


def test_a_program_that_is_legal_is_returned_as_it_is():
    x = ir.placeholder("f4", [3, 3])
    program = ir.Program((x,), (ir.contract(x, x),))
    assert legalise(program) is program


def test_every_half_is_widened_exactly_and_keeps_its_bits():
    np.testing.assert_array_equal(run(lambda x: ir.cast(x, "f4"), EVERY_HALF), EVERY_HALF.astype("f4"))
    np.testing.assert_array_equal(run(lambda x: ir.bitcast(x, "u2"), EVERY_HALF), EVERY_HALF.view("u2"))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@np.errstate(all="ignore")
def test_rounding_to_half_at_and_beside_every_tie(dtype):
    steps = np.append(EVERY_HALF[:0x7C00].astype(dtype), np.array(65536, dtype))
    ties = (steps[1:] + steps[:-1]) / 2
    full_nan = np.array([-1], f"i{steps.itemsize}").view(dtype)
    extremes = np.array([np.inf, np.nan, np.finfo(dtype).max, 1e-30], dtype)
    x = np.concatenate([steps, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), extremes, full_nan])
    x = np.concatenate([x, -x])
    assert_same_halves(run(lambda x: ir.cast(x, "f2"), x), x.astype("f2"))


@np.errstate(all="ignore")
def test_half_arithmetic_rounds_after_each_operation():
    x, y = EVERY_HALF, np.random.default_rng(0).permutation(EVERY_HALF)
    assert_same_halves(run(lambda x, y: (x * y + x) / y, x, y), (x * y + x) / y)


def test_integer_products_wrap():
    x = np.random.default_rng(0).integers(-128, 128, (2, 2, 5, 5), np.int8)
    np.testing.assert_array_equal(run(lambda a, b: ir.contract(a, b, 1), *x), x[0] @ x[1])


def awkward_points(dtype):
    limits = np.finfo(dtype)
    steepest = float(np.log(limits.max)) + 0.2
    parts = [1e-9, 0.6, 0.8, 1.0, 1.5707963, 3.0, 41.0, steepest, float(limits.tiny) * 64, float(limits.max) * 0.9]
    return np.array(
        [complex(s * a, t * b) for a in parts for b in parts for s, t in [(1, 1), (-1, -1), (-1, 1)]], dtype
    )


def assert_accurate(actual, exact, ulps):
    """Relative to the modulus, wherever both parts fit."""
    limits, compared = np.finfo(actual.dtype), 0
    for got, want in zip(actual.tolist(), exact, strict=True):
        if max(abs(want.real), abs(want.imag)) < float(limits.max):
            assert abs(got - want) <= ulps * (float(limits.eps) * abs(want) + float(limits.tiny)), (got, want)
            compared += 1
    assert compared > len(actual) / 2


COMPLEX_FUNCTIONS = {
    "abs": abs,
    "sqrt": mpmath.sqrt,
    "exp": mpmath.exp,
    "log": mpmath.log,
    "sin": mpmath.sin,
    "cos": mpmath.cos,
    "tanh": lambda z: mpmath.tanh(z) if abs(z.real) < 1e4 else mpmath.sign(z.real),
    "sigmoid": lambda z: 1 / (1 + mpmath.exp(-z)),
}


@pytest.mark.parametrize("dtype", ["c8", "c16"])
@pytest.mark.parametrize("name", COMPLEX_FUNCTIONS)
def test_complex_functions_are_accurate_over_the_whole_range(name, dtype):
    z = awkward_points(dtype)
    with mpmath.workdps(40):
        exact = [COMPLEX_FUNCTIONS[name](mpmath.mpc(point)) for point in z.tolist()]
        assert_accurate(run(lambda x: ir.elementwise(name, x), z), exact, 6)


@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_complex_division_does_not_overflow_on_the_way(dtype):
    z = awkward_points(dtype)
    for w in (z, np.roll(z, 1), np.random.default_rng(0).permutation(z)):
        exact = [mpmath.mpc(a) / b for a, b in zip(z.tolist(), w.tolist(), strict=True)]
        assert_accurate(run(lambda x, y: x / y, z, w), exact, 16)


@pytest.mark.parametrize("name", ["sqrt", "log"])
def test_the_sign_of_a_zero_picks_the_branch(name):
    z = np.array([complex(a, b) for a in (-4, 4, -np.inf, np.inf) for b in (0.0, -0.0, np.inf)])
    actual, expected = run(lambda x: ir.elementwise(name, x), z), np.array([getattr(cmath, name)(x) for x in z])
    np.testing.assert_allclose(actual.view("f8"), expected.view("f8"), rtol=1e-15)
    assert (np.signbit(actual.imag) == np.signbit(expected.imag)).all()


def test_complex_powers_of_and_to_zero_and_whole_powers():
    z, w = np.array([0, 0, 2 + 1j, -8], "c8"), np.array([0, 2.5, 0, 1 / 3], "c8")
    np.testing.assert_allclose(run(ir.power, z, w), [1, 0, 1, 1 + 3**0.5 * 1j], rtol=2e-7)
    assert run(lambda x: ir.power(x, 2), np.array([1j, 2 + 1j])).tolist() == [-1, 3 + 4j]


def test_complex_products_along_an_axis():
    z, at = np.array([1j, 2, 1 + 1j, -1, 3 - 1j, 1j, 2j]), np.array([0, 0, 1, 9, 1, 1, -1])
    assert run(lambda x: ir.reduce("mul", x), z) == z.prod()
    np.testing.assert_array_equal(run(lambda x: ir.scan("mul", x, 0), z), z.cumprod())
    expected = [z[0] * z[0] * z[1], z[1] * z[2] * z[4] * z[5], *z[2:]]
    np.testing.assert_allclose(run(lambda x, i: ir.scatter("mul", x, i, x), z, at), expected, rtol=1e-14)
