import math

import numpy as np
import pytest

import graphdiff as tf

COUNT = 20_000
normal_cdf = np.vectorize(lambda x: (1 + math.erf(x / math.sqrt(2))) / 2)


def assert_uniform(values):
    """Kolmogorov and Smirnov's test, at a level of 0.001."""
    assert np.abs(np.sort(values) - (np.arange(len(values)) + 0.5) / len(values)).max() < 1.95 / math.sqrt(len(values))


@pytest.mark.parametrize("dtype", [tf.float16, tf.float32, tf.float64])
def test_distributions(session, dtype):
    tf.set_random_seed(1)
    made = [
        tf.random_uniform([COUNT], dtype=dtype),
        tf.random_normal([COUNT], 1, 2, dtype),
        tf.truncated_normal([COUNT], dtype=dtype),
    ]
    uniform, normal, truncated = results = session.run(made)
    assert all(x.dtype == dtype.as_numpy_dtype for x in results)
    assert uniform.min() >= 0 and uniform.max() < 1 and 1.99 < abs(truncated).max() <= 2
    assert_uniform(uniform)
    assert_uniform(normal_cdf((normal.astype(float) - 1) / 2))
    assert_uniform((normal_cdf(truncated.astype(float)) - normal_cdf(-2)) / (1 - 2 * normal_cdf(-2)))
    assert np.abs(np.corrcoef([*results, np.roll(normal, 1)]) - np.eye(4)).max() < 0.03


@pytest.mark.parametrize("dtype, tolerance", [(tf.float32, 3e-7), (tf.float64, 1e-15)])
def test_truncated_normal_inverts_its_distribution_function(session, dtype, tolerance):
    uniform, x = session.run(
        [tf.random_uniform([2000], dtype=dtype, seed=3), tf.truncated_normal([2000], dtype=dtype, seed=3)]
    )
    recovered = (normal_cdf(x.astype(float)) - normal_cdf(-2)) / (1 - 2 * normal_cdf(-2))
    np.testing.assert_allclose(recovered, uniform, rtol=0, atol=tolerance)


def test_integers_cover_their_range(session):
    high = tf.placeholder(tf.int32, [])
    x = tf.random_uniform([COUNT], -2, high, tf.int32, seed=1)
    np.testing.assert_allclose(np.bincount(session.run(x, {high: 3}) + 2) / COUNT, [0.2] * 5, atol=0.01)
    assert_uniform(session.run(tf.random_uniform([COUNT], tf.int64.min, tf.int64.max, tf.int64, seed=1)) / 2**64 + 0.5)
    with pytest.raises(tf.errors.InvalidArgumentError, match="less than maxval"):
        session.run(x, {high: -2})
    with pytest.raises(ValueError, match="needs a maxval"):
        tf.random_uniform([1], dtype=tf.int32)


@pytest.mark.parametrize("graph_seed, op_seed", [(None, None), (0, None), (None, 0), (0, 0), (-5, 2**40)])
def test_seeds_repeat_a_sequence_in_each_session(programs, graph_seed, op_seed):
    tf.set_random_seed(graph_seed)
    pair, sequences = [tf.random_uniform([4], seed=op_seed) for _ in range(2)], []
    for _ in range(2):
        with tf.Session() as session:
            sequences.append(np.array([session.run(pair) for _ in range(3)]))
    assert np.array_equal(*sequences) == ((graph_seed, op_seed) != (None, None))
    assert np.array_equal(sequences[0][:, 0], sequences[0][:, 1]) == (op_seed is not None)
    assert len(np.unique(sequences[0][:, 0])) == 12


def test_one_stream_serves_every_plan_and_shape(session):
    count = tf.placeholder(tf.int32, [])
    x = tf.random_uniform([count], seed=1)
    pieces = [session.run(x, {count: 3}), session.run(x, {count: 0}), session.run([x, -x], {count: 2})[0]]
    np.testing.assert_array_equal(np.concatenate(pieces), session.run(tf.random_uniform([5], seed=1)))


def test_stateless_values_depend_on_the_seed_alone(session):
    seed = tf.placeholder(tf.int32, [2])
    x = tf.random.stateless_uniform([COUNT], seed)
    first, again, swapped = (session.run(x, {seed: pair}) for pair in ([1, 2], [1, 2], [2, 1]))
    assert np.array_equal(first, again) and abs(np.corrcoef(first, swapped)[0, 1]) < 0.03
    assert_uniform(first)
    assert_uniform(normal_cdf(session.run(tf.random.stateless_normal([COUNT], [1, 2], dtype=tf.float64))))
    assert 1.99 < abs(session.run(tf.random.stateless_truncated_normal([COUNT], [1, 2]))).max() <= 2


def test_classes_follow_the_softmax(session):
    logits = [[1000, -np.inf, 1000 + np.log(3)], [-np.inf, 0, -np.inf]]
    drawn = session.run(tf.multinomial(np.array(logits), COUNT, seed=1))
    np.testing.assert_allclose(np.bincount(drawn[0]) / COUNT, [0.25, 0, 0.75], atol=0.01)
    assert drawn.dtype == np.int64 and (drawn[1] == 1).all() and (drawn[0] != 1).all()


def test_shuffle_permutes_rows_and_has_a_gradient(session):
    x, rows = tf.placeholder(tf.float32, [None, 2]), np.arange(40.0).reshape(20, 2)
    shuffled = tf.random_shuffle(x, seed=1)
    slope = tf.convert_to_tensor(tf.gradients(shuffled * shuffled, x)[0])
    (first, gradient), second = session.run([shuffled, slope], {x: rows}), session.run(shuffled, {x: rows})
    assert sorted(first.tolist()) == rows.tolist() != first.tolist() != second.tolist()
    np.testing.assert_array_equal(gradient, 2 * rows)


def test_seeds_may_be_floats_and_logits_integers(session):
    tf.set_random_seed(1.0e9)
    draws = session.run([tf.multinomial([[0, 0, -99]], 50, seed=seed) for seed in (7, 7.0)])
    assert draws[0].tolist() == draws[1].tolist() and set(draws[0].flat) == {0, 1}
