"""Linear algebra and Fourier transforms, on singular, large and wrong inputs."""

import numpy as np
import pytest

import graphdiff as tf
from tests.support.derivatives import uniform
from tests.support.fed import evaluate

SINGULAR = np.array([[1.0, 2.0], [2.0, 4.0]])


@pytest.mark.parametrize(
    "build",
    [
        lambda x: tf.linalg.inv(x),
        lambda x: tf.linalg.solve(x, x),
        lambda x: tf.linalg.cholesky(-x),
        lambda x: tf.linalg.triangular_solve(x - 1, x),
        lambda x: tf.linalg.svd(x / 0),
    ],
)
def test_a_failed_factorisation_names_the_line(session, build):
    with pytest.raises(tf.errors.InvalidArgumentError, match=rf"test_linalg_values.py:{build.__code__.co_firstlineno}"):
        evaluate(session, build, SINGULAR)


def test_the_gradient_of_a_determinant_of_zero_is_its_cofactors(session):
    actual = evaluate(session, lambda x: tf.gradients(tf.linalg.det(x), x)[0], np.stack([SINGULAR, np.eye(2)[::-1]]))
    np.testing.assert_allclose(actual, [[[4, -2], [-2, 1]], [[0, -1], [-1, 0]]], atol=1e-14)


def test_logdet_takes_any_invertible_matrix(session):
    np.testing.assert_allclose(evaluate(session, tf.linalg.logdet, np.array([[0.0, 2], [3, 1]])), np.log(6))


@pytest.mark.parametrize("lower", [False, True])
def test_large_triangular_systems(session, lower):
    a, b = uniform((150, 150)) + 9 * np.eye(150), uniform((2, 150, 3))
    x = evaluate(session, lambda a, b: tf.linalg.triangular_solve(a, b, lower), a, b)
    np.testing.assert_allclose((np.tril(a) if lower else np.triu(a)) @ x, b, atol=1e-13)


@pytest.mark.parametrize("equation", ["ij,jk", "ij->k", "ij->ii", "ijk", "...j->j", "ii", "i.j", "i1"])
def test_wrong_equations(graph, equation):
    with pytest.raises(ValueError):
        tf.einsum(equation, tf.ones([2, 3]))


def test_products_of_unknown_rank(session):
    x, a = tf.placeholder(tf.float64), uniform((2, 4, 3))
    outputs = [tf.tensordot(x, x, [[0, -1], [0, 2]]), tf.matrix_transpose(x), tf.cross(x, x * x)]
    expected = [np.einsum("aib,ajb", a, a), a.mT, np.cross(a, a * a)]
    for value, wanted in zip(session.run(outputs, {x: a}), expected, strict=True):
        np.testing.assert_allclose(value, wanted)


def test_default_lengths_and_shifts_of_transforms(session):
    def outputs(x):
        return [tf.signal.irfft2d(tf.signal.rfft2d(x)), tf.signal.fftshift(x), tf.signal.ifftshift(x, -2)]

    x = uniform((3, 4))
    np.testing.assert_allclose(evaluate(session, outputs, x), [x, np.fft.fftshift(x), np.fft.ifftshift(x, -2)])


@pytest.mark.parametrize("spoilt", [[[np.nan, 1], [1, 1]], [[0, np.nan], [0, 1]], [[0, 1], [np.nan, 1]]])
def test_nan_spreads_through_its_own_matrix_only(session, spoilt):
    x = tf.constant([spoilt, [[2.0, 0], [0, 4]]])
    determinant = tf.linalg.det(x)
    fetches = [
        determinant,
        *tf.linalg.slogdet(x),
        tf.linalg.inv(x),
        tf.linalg.solve(x, x),
        *tf.gradients(determinant, x),
    ]
    expected = [8, 1, np.log(8), np.diag([0.5, 0.25]), np.eye(2), np.diag([4, 2])]
    for (first, second), value in zip(session.run(fetches), expected, strict=True):
        assert np.isnan(first).all()
        np.testing.assert_allclose(second, value, rtol=1e-6)
