import numpy as np
import pytest
from threadpoolctl import threadpool_info

import graphdiff as tf

Interface = tf.contrib.opt.ScipyOptimizerInterface


@pytest.fixture
def point(session):
    variable = tf.Variable(np.array([7.0, 7.0]))
    session.run(variable.initializer)
    return variable


def test_least_squares_with_feeds_fetches_and_callbacks(graph, session):
    rows = np.random.default_rng(0).normal(size=(20, 3))
    x, y = tf.placeholder(tf.float64, [None, 3]), tf.placeholder(tf.float64, [None, 1])
    w, bias, unused = tf.Variable(np.zeros((3, 1))), tf.Variable(0.0), tf.Variable(4.0)
    loss = tf.reduce_mean(tf.square(x @ w + tf.cast(bias, tf.float64) - y))
    optimizer = Interface(loss, options={"ftol": 0, "gtol": 1e-7})
    session.run(tf.global_variables_initializer())
    graph.finalize()
    targets, seen, steps = rows @ [[1], [-2], [3]] + 0.5, [], []
    optimizer.minimize(session, {x: rows.tolist(), y: targets}, [loss, bias], steps.append, lambda *v: seen.append(v))
    found = np.hstack([np.ravel(value) for value in session.run([w, bias, unused])])
    np.testing.assert_allclose(found, [1, -2, 3, 0.5, 4], 1e-5)
    assert seen[0] == (pytest.approx(np.mean(targets**2)), 0) and seen[-1][0] < 1e-10
    assert steps[-1].shape == (5,) and len(steps) <= len(seen)


def test_only_var_list_moves_and_within_its_bounds(session, point):
    centre = tf.Variable(np.array([-1.0, 9.0]))
    session.run(centre.initializer)
    loss = tf.reduce_sum(tf.square(point - centre))
    Interface(loss, [point], var_to_bounds={point: ([2, 0], np.inf)}).minimize()
    np.testing.assert_allclose(session.run([point, centre]), [[2, 9], [-1, 9]], atol=1e-6)


def test_equalities_and_inequalities(session, point):
    loss = tf.reduce_sum(tf.square(point))
    Interface(loss, equalities=[point[1] - 1], inequalities=[point[0] - 2], method="SLSQP").minimize(session)
    np.testing.assert_allclose(session.run(point), [2, 1], atol=1e-6)


def test_blas_keeps_to_one_thread_during_the_search(session, point):
    def blas_threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    during = set()
    Interface(tf.reduce_sum(tf.square(point))).minimize(session, loss_callback=lambda: during.update(blas_threads()))
    assert during <= {1}


def test_an_interrupted_search_keeps_its_progress(session, point):
    def stop(_):
        raise KeyboardInterrupt

    loss = tf.reduce_sum(tf.square(point))
    with pytest.raises(KeyboardInterrupt):
        Interface(loss).minimize(session, step_callback=stop)
    assert session.run(loss) < 98


@pytest.mark.parametrize(
    "build, error, words",
    [
        (lambda v: Interface(v), ValueError, "scalar"),
        (lambda v: Interface(v[0], []), ValueError, "at least one"),
        (lambda v: Interface(v[0], [tf.Variable(1)]), TypeError, "floating"),
        (lambda v: Interface(v[0], bounds=[(0, 1)]), ValueError, "var_to_bounds"),
        (lambda v: Interface(v[0], [v], var_to_bounds={tf.Variable(1.0): (0, 1)}), ValueError, "not among"),
    ],
)
def test_what_cannot_be_minimised_is_refused(point, build, error, words):
    with pytest.raises(error, match=words):
        build(point)
