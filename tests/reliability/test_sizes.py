"""Huge tensors and huge graphs. Zeros that are never written take no memory, so these need about 5 GiB."""

import numpy as np
import pytest

import graphdiff as tf
from tests.support.fed import evaluate

pytestmark = pytest.mark.heavy

SIZE = 2**31 + 2**20
PLACES = np.array([5, 2**31 - 1, 2**31, SIZE - 1])


@pytest.fixture
def session(graph):
    with tf.Session(config=tf.ConfigProto(device_count={"GPU": 0})) as opened:
        yield opened


def marked(dtype, *shape):
    """Zeros, but for 1, 2, 3 and 4 at `PLACES`."""
    x = np.zeros(SIZE, dtype)
    x[PLACES] = 1, 2, 3, 4
    return x.reshape(shape or -1)


def marks(x):
    places = np.flatnonzero(x)
    return dict(zip(places.tolist(), x.ravel()[places].tolist(), strict=True))


@pytest.mark.parametrize(
    ("function", "places"),
    [
        (lambda x: x * x // tf.maximum(x, 1), PLACES),
        (lambda x: x[::-1], SIZE - 1 - PLACES),
        (lambda x: tf.transpose(tf.reshape(x, [-1, 4])), PLACES % 4 * (SIZE // 4) + PLACES // 4),
        (lambda x: tf.concat([x[:3], x], 0), PLACES + 3),
        (lambda x: tf.pad(x, [[2, 2]]), PLACES + 2),
        (lambda x: tf.roll(x, 2, 0), (PLACES + 2) % SIZE),
        (lambda x: tf.reduce_max(tf.reshape(x, [-1, 2]), 1), PLACES // 2),
        (lambda x: tf.scatter_nd(PLACES[:, None], tf.gather(x, PLACES), np.int64([SIZE])), PLACES),
    ],
)
def test_results_past_2_to_the_31(session, function, places):
    assert marks(evaluate(session, function, marked(np.int8))) == dict(zip(places.tolist(), [1, 2, 3, 4], strict=True))


def test_positions_and_counts_past_2_to_the_31(session):
    def measures(x, at):
        sizes = tf.size(x, out_type=tf.int64), tf.shape(x, out_type=tf.int64)[0]
        return *sizes, tf.argmax(x), tf.count_nonzero(x + 1), x[2**31], x[at], x[-1], tf.cumsum(x)[2**31]

    assert evaluate(session, measures, marked(np.int8), PLACES[2]) == (SIZE, SIZE, SIZE - 1, SIZE, 3, 3, 4, 6)
    for narrow in tf.size, tf.shape, lambda x: tf.argmax(x, output_type=tf.int32):
        with pytest.raises((TypeError, ValueError), match="int32"):
            evaluate(session, narrow, marked(np.int8))


def test_a_variable_past_2_to_the_31(session):
    table = tf.Variable(tf.zeros([SIZE // 4, 4], tf.int8))
    session.run(table.initializer)
    session.run(tf.scatter_add(table, np.int32(PLACES // 4), np.ones([4, 4], np.int8)).op)
    assert session.run([tf.count_nonzero(table), tf.reshape(table, [-1])[2**31]]) == [16, 1]


def test_products_regions_and_convolutions_past_2_to_the_31(session):
    x, w = marked(np.float32, -1, 64), np.arange(1, 129, dtype=np.float32).reshape(64, 2) / 128
    rows, totals = x[PLACES // 64], x[PLACES // 64].sum(0)
    np.testing.assert_allclose(evaluate(session, tf.matmul, x, w)[PLACES // 64], rows @ w)
    (slope,) = evaluate(session, lambda x, w: tf.gradients(tf.reduce_mean(tf.tanh(x @ w)), w), x, w)
    np.testing.assert_allclose(slope * 2 * len(x), rows.T @ np.cosh(rows @ w) ** -2, atol=1e-5)
    square = evaluate(session, lambda x: tf.matmul(x, x[:, -2:], transpose_a=True), x)
    np.testing.assert_allclose(square, rows.T @ rows[:, -2:])
    images, weights = x.reshape(-1, 32, 32, 64), w.reshape(1, 1, 64, 2)
    pooled = evaluate(
        session, lambda x, w: tf.nn.max_pool(tf.nn.conv2d(x, w, 1, "SAME"), 2, 2, "SAME"), images, weights
    )
    np.testing.assert_allclose(pooled.sum((0, 1, 2)), totals @ w, rtol=1e-6)
    (spread,) = evaluate(session, lambda x: [tf.gradients(tf.reduce_mean(x * x), x)[0][-1]], x)
    np.testing.assert_allclose(spread, 2 * x[-1] / SIZE, rtol=1e-6)


GRAPHS = """
def peak():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])

def chain(count):
    y = x
    for step in range(count // 4):
        y = tf.sin(y * (1 + step % 5 / 64)) + x
    return [y]

def recurrence(count, rows=16):
    y, w = x[:rows], tf.constant(np.eye(8, dtype="f") / 2)
    while len(x.graph.get_operations()) < count / 2:
        for _ in range(50):
            y = tf.tanh(y @ w + x[0, 0])
    return tf.gradients(y, [x, w])

def thin_recurrence(count):
    # Too few rows for a region.
    return recurrence(count, 4)

def fan(count):
    return [tf.add_n([tf.reduce_sum(tf.cos(x[k % 16] * float(k))) for k in range(count // 9)])]

tf.Session().run(tf.random_normal([3]))
start, before = time.process_time(), peak()
x = tf.placeholder(tf.float32, [16, 8])
results = tf.Session().run({shape}({count}), {{x: np.full([16, 8], 0.25)}})
assert all(np.isfinite(y).all() for y in results)
print(len(x.graph.get_operations()), time.process_time() - start, peak() - before)
"""


@pytest.mark.parametrize("shape", ["chain", "recurrence", "thin_recurrence", "fan"])
def test_time_and_memory_grow_in_proportion_up_to_200000_ops(run_script, shape):
    small, large = (np.float64(run_script(GRAPHS.format(shape=shape, count=n), 900)) for n in (25_000, 200_000))
    print(shape, "ops, seconds of CPU, KiB:", small, large)
    assert large[0] >= 200_000 and (large / small < 2 * large[0] / small[0]).all()
