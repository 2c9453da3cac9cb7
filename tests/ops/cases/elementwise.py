import numpy as np
import scipy.special

import graphdiff as tf
from tests.support.derivatives import Case, uniform, uniform_complex

X, Y = uniform((3, 5), -2, 2), uniform((3, 5), -2, 2, seed=1)
POSITIVE, INSIDE = uniform((3, 5), 0.5, 2), uniform((3, 5), -0.8, 0.8)
Z, W = uniform_complex((3, 5), 0.2, 0.8) * np.array([1, -1, 1j, -1j, 1]), uniform_complex((3, 5), 0.4, 1, seed=1)
SELU_SCALE, SELU_ALPHA = 1.0507009873554805, 1.6732632423543772

ANALYTIC = [
    ("negative", np.negative, X),
    ("square", np.square, X),
    ("reciprocal", np.reciprocal, POSITIVE),
    ("sqrt", np.sqrt, POSITIVE),
    ("rsqrt", lambda x: 1 / np.sqrt(x), POSITIVE),
    ("exp", np.exp, INSIDE),
    ("expm1", np.expm1, INSIDE),
    ("log", np.log, POSITIVE),
    ("log1p", np.log1p, INSIDE),
    ("sin", np.sin, X),
    ("cos", np.cos, X),
    ("tan", np.tan, INSIDE),
    ("sinh", np.sinh, X),
    ("cosh", np.cosh, X),
    ("tanh", np.tanh, X),
    ("sigmoid", lambda x: 1 / (1 + np.exp(-x)), X),
    ("asin", np.arcsin, INSIDE),
    ("acos", np.arccos, INSIDE),
    ("atan", np.arctan, X),
    ("asinh", np.arcsinh, X),
    ("acosh", np.arccosh, 1 + POSITIVE),
    ("atanh", np.arctanh, INSIDE),
    ("abs", np.abs, X),
    ("sign", lambda x: x / np.abs(x), X),
    ("angle", np.angle, X),
]
BINARY = [
    ("add", np.add),
    ("subtract", np.subtract),
    ("multiply", np.multiply),
    ("divide", np.divide),
    ("pow", np.power),
    ("squared_difference", lambda x, y: np.abs(x - y) ** 2),
    ("multiply_no_nan", np.multiply),
    ("divide_no_nan", np.divide),
    ("xdivy", np.divide),
    ("xlogy", lambda x, y: x * np.log(y)),
    ("xlog1py", lambda x, y: x * np.log1p(y)),
]
REAL_BINARY = [
    (tf.maximum, np.maximum),
    (tf.minimum, np.minimum),
    (tf.atan2, np.arctan2),
    (tf.floormod, np.mod),
    (tf.truncatemod, np.fmod),
]
ACTIVATIONS = [
    ("relu", lambda x: np.maximum(x, 0)),
    ("relu6", lambda x: np.clip(x, 0, 6)),
    ("leaky_relu", lambda x: np.where(x > 0, x, x * np.float32(0.2))),
    ("elu", lambda x: np.where(x > 0, x, np.expm1(x))),
    ("selu", lambda x: SELU_SCALE * np.where(x > 0, x, SELU_ALPHA * np.expm1(x))),
    ("softplus", lambda x: np.logaddexp(x, 0)),
    ("softsign", lambda x: x / (1 + np.abs(x))),
    ("silu", lambda x: x * scipy.special.expit(x)),
]
SPECIAL = [
    ("erf", scipy.special.erf, X),
    ("erfc", scipy.special.erfc, X),
    ("erfinv", scipy.special.erfinv, INSIDE),
    ("ndtri", scipy.special.ndtri, 0.5 + INSIDE / 2),
]
OFF_POLES = np.array([-2.4, -0.6, 0.7, 1.3, 3.1, 12.5])


@tf.custom_gradient
def cube(x):
    return x * x * x, lambda dy: 3 * dy * x * x


CASES = [
    *(Case(name, getattr(tf.math, name), x, expect=expect) for name, expect, x in ANALYTIC),
    *(Case(f"complex_{name}", getattr(tf.math, name), Z, expect=expect, order=2) for name, expect, _ in ANALYTIC),
    *(
        Case(name, getattr(tf.math, name), POSITIVE[:, None, :2], POSITIVE.T[:, 1:2], expect=expect, unknown_batch=True)
        for name, expect in BINARY
    ),
    *(Case(f"complex_{name}", getattr(tf.math, name), Z, W[0], expect=expect, order=2) for name, expect in BINARY),
    *(Case(expect.__name__, function, 2 * X, Y[0], expect=expect) for function, expect in REAL_BINARY),
    *(Case(name, getattr(tf.nn, name), 4 * X, expect=expect, unknown_batch=True) for name, expect in ACTIVATIONS),
    *(Case(name, getattr(tf.math, name), x, expect=expect) for name, expect, x in SPECIAL),
    Case(
        "gamma_functions",
        lambda x: [tf.lgamma(x), tf.digamma(x)],
        OFF_POLES,
        expect=lambda x: [scipy.special.gammaln(x), scipy.special.digamma(x)],
    ),
    Case(
        "polygamma",
        lambda x: tf.polygamma(np.float64([[0], [1], [2]]), x),
        1 + POSITIVE,
        expect=lambda x: scipy.special.polygamma([[0], [1], [2]], x),
    ),
    Case(
        "clip_by_value",
        lambda x, low: tf.clip_by_value(x, low, 1),
        X,
        -POSITIVE[0],
        expect=lambda x, low: np.clip(x, low, 1),
        unknown_batch=True,
    ),
    Case(
        "slope_of_a_power_with_a_fixed_exponent",
        lambda x: tf.gradients(x ** np.float64([0, 1, 2, 0, 3]), x),
        POSITIVE,
        expect=lambda x: [0, 1, 2, 0, 3] * x ** [-1, 0, 1, -1, 2],
    ),
    Case("modulus", tf.abs, W, expect=np.abs),
    Case("log_sigmoid", tf.log_sigmoid, X, expect=scipy.special.log_expit),
    Case("add_n", lambda x, y: tf.add_n([x, x * y, y]), X, Y, expect=lambda x, y: x + x * y + y),
    Case("polyval", lambda x, y: tf.math.polyval([0.5, y, -1], x), X, Y, expect=lambda x, y: 0.5 * x * x + y * x - 1),
    Case(
        "complex_parts",
        lambda x, z: [tf.complex(x, tf.imag(z)), tf.real(z), tf.conj(z) * tf.cast(x, z.dtype), tf.cast(z, x.dtype)],
        X,
        Z,
        expect=lambda x, z: [x + 1j * z.imag, z.real, z.conj() * x, z.real],
    ),
    Case(
        "where",
        lambda x, y: [tf.where(x > y, x, y * y), tf.where(x[:, 0] > 0, x, y), tf.where_v2(x[0] > 0, x[:, :1], y)],
        X,
        Y,
        expect=lambda x, y: [np.where(x > y, x, y * y), np.where(x[:, :1] > 0, x, y), np.where(x[0] > 0, x[:, :1], y)],
        unknown_batch=True,
    ),
    Case("custom_gradient", cube, INSIDE, expect=lambda x: x**3),
]
