"""Elementwise ops over their whole range, in each kind of dtype."""

import operator
import pickle

import mpmath
import numpy as np
import pytest
import scipy.special

import graphdiff as tf
from tests.support.fed import evaluate


@np.vectorize
def exact_lgamma(x):
    """SciPy's loses its relative accuracy near the zeros."""
    return np.inf if np.isinf(x) or (x <= 0 and x % 1 == 0) else float(mpmath.loggamma(x).real)


NAN, INF = np.nan, np.inf
MAGNITUDES = np.concatenate([np.geomspace(1e-12, 80, 97), 1 - np.geomspace(1e-5, 0.5, 9), [0, 1, 2, INF]])
WIDE = np.concatenate([MAGNITUDES, -MAGNITUDES, [NAN]])
COMPOSED = {
    "tan": np.tan,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "asinh": np.arcsinh,
    "acosh": np.arccosh,
    "atanh": np.arctanh,
    "expm1": np.expm1,
    "log1p": scipy.special.log1p,
    "rsqrt": lambda x: 1 / np.sqrt(x),
}
REAL_ONLY = {
    "softplus": lambda x: np.logaddexp(x, 0),
    "log_sigmoid": scipy.special.log_expit,
    "erfinv": scipy.special.erfinv,
    "ndtri": scipy.special.ndtri,
    "lgamma": exact_lgamma,
    "ceil": np.ceil,
    "round": np.rint,
    "sign": np.sign,
}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def assert_functions(session, functions, x, rtol):
    results = evaluate(session, lambda t: {name: getattr(tf.math, name)(t) for name in functions}, x)
    for name, exact in functions.items():
        assert results[name].dtype == x.dtype
        expected = exact(x.astype(np.promote_types(x.dtype, np.float64))).astype(x.dtype)
        np.testing.assert_allclose(results[name], expected, rtol, np.finfo(x.dtype).tiny, err_msg=name)


@pytest.mark.parametrize(("dtype", "rtol"), [("float16", 1e-3), ("float32", 1e-6), ("float64", 1e-13)])
def test_real_functions(session, dtype, rtol):
    assert_functions(session, COMPOSED | REAL_ONLY, WIDE.astype(dtype), rtol)


def test_complex_functions_on_their_cuts_and_off_them(session):
    parts = [-3, -0.5, 0, 1e-3, 0.7, 2]
    assert_functions(session, COMPOSED, np.array([complex(a, b) for a in parts for b in parts if a or b]), 1e-12)


def test_complex_atanh_at_its_poles(session):
    np.testing.assert_array_equal(evaluate(session, tf.atanh, np.complex64([1, -1])), [INF, -INF])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_normal_quantiles_in_the_far_tail(session, dtype):
    limits = np.finfo(dtype)
    p = np.geomspace(2 * limits.tiny, 0.4, 300).astype(dtype)
    np.testing.assert_allclose(evaluate(session, tf.math.ndtri, p), scipy.special.ndtri(np.float64(p)), 4 * limits.eps)


def test_digamma(session):
    x = WIDE[np.isfinite(WIDE) & ((WIDE > 0) | (WIDE % 1 != 0))]
    actual = evaluate(session, tf.digamma, np.append(x, [0, -3, INF]))
    # It is a difference of terms near 2, so beside a zero its error is absolute.
    np.testing.assert_allclose(actual, [*(float(mpmath.digamma(at)) for at in x), -INF, NAN, INF], 1e-13, 1e-15)


def test_polygamma_near_its_poles_and_at_them(session):
    orders, x = np.float64([[1], [2], [5]]), np.array([0, -1, -1e-10, 1e-10, 0.5, 30, 1e6])
    expected = scipy.special.polygamma(orders, np.abs(x))
    expected[:, :2] = [[INF], [NAN], [INF]]
    expected[1, 2] *= -1
    np.testing.assert_allclose(evaluate(session, tf.polygamma, orders, x), expected, 1e-13)
    np.testing.assert_allclose(session.run(tf.polygamma(1.0, 1)), np.pi**2 / 6, 1e-6)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64"])
def test_integer_division_rounds_as_its_name_says(session, dtype):
    limits = np.iinfo(dtype)
    x, y = np.array([[limits.min + 1], [limits.max], [0], [7]], dtype), np.array([1, 2, -1, -3, 100]).astype(dtype)
    results = evaluate(session, lambda a, b: [a // b, a % b, tf.truncatediv(a, b), tf.truncatemod(a, b)], x, y)
    np.testing.assert_array_equal(results, [x // y, x % y, (x - np.fmod(x, y)) // y, np.fmod(x, y)])


@pytest.mark.parametrize("function", [tf.floordiv, tf.floormod, tf.truncatediv, tf.truncatemod])
def test_integer_division_by_zero_names_the_line(session, function):
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"(?s)division by zero.*test_math_values\.py"):
        evaluate(session, lambda x, y: function(x, y), np.int32([4, 5]), np.int32([2, 0]))


def test_integer_powers(session):
    x, y = np.int32([0, -3, 2, 7]), np.int32([0, 3, 31, 20])
    np.testing.assert_array_equal(evaluate(session, tf.pow, x, y), x**y)
    with pytest.raises(tf.errors.InvalidArgumentError, match="negative power"):
        evaluate(session, tf.pow, x, -y)


def test_mixed_derivative_of_a_power_with_a_constant_exponent_of_zero(session):
    x, y = tf.constant(4.0), tf.constant(0.0)
    assert session.run(tf.gradients(tf.gradients(x**y, [x, y])[0], y)) == [0.25]


def test_true_division_of_integers(session):
    x, y = np.int32([1, 3]), np.int32([2, 0])
    wide, narrow = evaluate(session, lambda a, b: [tf.div_no_nan(a, b), tf.cast(a, tf.int8) / 2], x, y)
    np.testing.assert_array_equal(wide, np.float64([0.5, 0]), strict=True)
    np.testing.assert_array_equal(narrow, np.float32([0.5, 1.5]), strict=True)


@pytest.mark.parametrize("dtype", ["bool", "int16", "uint64"])
def test_logical_operators_work_on_the_bits_of_integers(session, dtype):
    def operators(a, b):
        return [a & b, a | b, a ^ b, ~a]

    x, y = np.array([0, 0, 12, -1]).astype(dtype), np.array([0, 5, 10, 0]).astype(dtype)
    np.testing.assert_array_equal(evaluate(session, operators, x, y), operators(x, y), strict=True)


def test_casts(session):
    def casts(x, z):
        return [tf.cast(x, tf.uint8), tf.cast(x, tf.int8), tf.cast(x * 1e10, tf.int32), tf.cast(z, tf.bool)]

    results = evaluate(session, casts, np.float32([300.9, -1.5, NAN]), np.complex64([1j, 2, 0]))
    expected = [[44, 255, 0], [44, -1, 0], [2**31 - 1, -(2**31), 0], [False, True, False]]
    assert [result.tolist() for result in results] == expected


def test_the_sign_of_negative_zero_is_positive_zero(session):
    assert not np.signbit(evaluate(session, tf.sign, np.float32([-0.0]))).any()


def test_strings_are_joined_compared_and_chosen(session):
    words = tf.placeholder(tf.string, [None])
    is_first = tf.equal(words, "a")
    fetches = [words + "!", is_first, tf.where_v2(is_first, "yes", words), tf.count_nonzero(words)]
    results = session.run([*fetches, tf.constant("a") + "b"], {words: ["a", ""]})
    assert [np.asarray(x).tolist() for x in results] == [[b"a!", b"!"], [True, False], [b"yes", b""], 1, b"ab"]


def test_arguments_as_people_pass_them(session):
    x = tf.constant([0.5, INF])
    fetches = [tf.add_n(t for t in (x, x)), tf.math.polyval([], x), round(x)]
    np.testing.assert_array_equal(session.run(fetches), [[1, INF], [0, 0], [0, INF]])
    assert session.run(tf.reduce_all([]))
    assert session.run(tf.matmul(np.int8([[100]]), np.int8([[100]]), output_type=tf.int32)) == 10000


@pytest.mark.parametrize(
    "path", ["tanh", "subtract", "reduce_sum", "nn.relu", "signal.rfft2d", "image.resize_bilinear", "assert_less"]
)
def test_a_generated_function_has_its_own_name_and_can_be_pickled(path):
    function = operator.attrgetter(path)(tf)
    assert function.__name__ == path.split(".")[-1]
    assert pickle.loads(pickle.dumps(function)) is function


def test_first_and_second_derivatives_at_kinks(session):
    at_zero = [
        (tf.abs, 0, 0),
        (tf.nn.relu, 0, 0),
        (tf.nn.leaky_relu, 0.2, 0),
        (tf.nn.elu, 1, 1),
        (tf.nn.softplus, 0.5, 0.25),
        (tf.norm, 0, 0),
        (lambda x: x**1, 1, 0),
        (lambda x: tf.maximum(x, 0), 1, 0),
        (lambda x: tf.maximum(0, x), 0, 0),
        (lambda x: tf.clip_by_value(x, 0, 1), 1, 0),
        (lambda x: tf.clip_by_norm(x, 1), 1, 0),
        (lambda x: tf.clip_by_norm(x + 1, 1), 0, 0),
        (lambda x: tf.reduce_max([x, 0.0]), 0.5, 0),
    ]

    def derivatives(function, x):
        slope = tf.gradients(function(x), x)
        return slope + tf.gradients(slope, x, unconnected_gradients="zero")

    results = evaluate(session, lambda x: [derivatives(row[0], x) for row in at_zero], np.float32(0))
    np.testing.assert_allclose(results, [row[1:] for row in at_zero], 1e-6)


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda x: x + tf.to_double(x), TypeError, "dtypes differ"),
        (lambda x: x * tf.ones([2]), ValueError, "broadcast"),
        (lambda x: tf.to_int32(x) * 0.5, TypeError, "int32"),
        (lambda x: tf.sqrt(tf.to_int32(x)), TypeError, "floating or complex"),
        (lambda x: x & x, TypeError, "bool"),
        (lambda x: tf.real(x > 0), TypeError, "bool"),
        (lambda x: tf.add_n(x), ValueError, "list"),
        (lambda x: tf.clip_by_value(x, [[0.0], [1.0]], 2), ValueError, "would broadcast"),
        (lambda x: tf.random.uniform([2], dtype=tf.bool), ValueError, "bool"),
        (lambda x: tf.random.categorical([x], 2, tf.float32), ValueError, "int32 or int64"),
        (lambda x: tf.random.stateless_normal([2], [1, 2], alg="threefry"), ValueError, "alg"),
    ],
)
def test_bad_arguments(build, error, message):
    with pytest.raises(error, match=message):
        build(tf.placeholder(tf.float32, [3]))


def test_stateless_integers_without_bounds_take_every_value(session):
    values = session.run(tf.random.stateless_uniform([5000], [1, 2], None, None, tf.int8))
    assert np.unique(values).tolist() == list(range(-128, 128))


def test_the_slope_of_a_power_can_be_differentiated_by_a_constant_exponent_of_zero(session):
    x, y = tf.constant([2.0, 4.0, 2.0]), tf.constant([0.0, 0.0, 1.0])
    (slope,) = tf.gradients(x**y, x)
    (curvature,) = tf.gradients(slope, x)
    mixed = session.run(tf.gradients(slope, y) + tf.gradients(curvature, y))
    np.testing.assert_allclose(mixed, [[1 / 2, 1 / 4, 1 + np.log(2)], [-1 / 4, -1 / 16, 1 / 2]], rtol=1e-6)
