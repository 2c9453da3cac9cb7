"""ONNX models, checked by ONNX's checker and run by onnxruntime."""

import sys

import numpy as np
import pytest

import graphdiff as tf
from graphdiff.export import to_onnx
from tests.support.exported_cases import assert_same, burgers, interpreted

RANDOM = np.random.default_rng(0)


def assert_agrees(export, session, inputs, outputs, *batches):
    """Each batch gives the free extents of the inputs, in order."""
    model = export(session, inputs, outputs)
    for batch in batches:
        sizes = iter(batch)
        shapes = [[next(sizes) if n is None else n for n in x.shape.as_list()] for x in inputs]
        arrays = [
            RANDOM.uniform(0.1, 2, shape).astype(x.dtype.as_numpy_dtype)
            for x, shape in zip(inputs, shapes, strict=True)
        ]
        assert_same(model(*arrays), interpreted(session.graph, outputs, dict(zip(inputs, arrays, strict=True))))
    return model


def test_a_trained_network_and_its_gradients_take_any_batch(export, session):
    net = burgers()
    session.run(tf.global_variables_initializer())
    session.run(tf.trainable_variables()[0].assign_add(np.ones((2, 20))))
    model = export(session, [net.x, net.t], {"u": net.u, "f": net.residual, "loss": net.loss, "dw": net.gradients[0]})
    assert model.inputs == {"x": ["batch", 1], "t": ["batch", 1]}
    assert model.outputs == {"u": ["batch", 1], "f": ["batch", 1], "loss": [], "dw": [2, 20]}
    for rows in 1, 20, 777:
        x, t = RANDOM.uniform(-1, 1, (2, rows, 1)).astype(np.float32)
        expected = session.run([net.u, net.residual, net.loss, net.gradients[0]], {net.x: x, net.t: t})
        assert_same(model(x, t), expected)


def test_arithmetic_on_the_batch_size(export, session):
    x = tf.placeholder(tf.float64, [None, 6])
    rows = tf.shape(x)[0]
    ys = [x[1:] - x[:-1], x[::-1], x[-1], tf.reshape(x, [-1, 2]), tf.concat([x, x[:1]], 0), tf.tile(x, [2, 1])]
    ys += [x @ tf.transpose(x), tf.reshape(x @ tf.transpose(x), [-1]), tf.reduce_mean(x), tf.cumsum(x, reverse=True)]
    ys += [x / tf.cast(rows - 1, tf.float64), tf.pad(x, [[1, 2], [0, 0]]), *tf.nn.moments(x, [0])]
    slopes = tf.gradients([y * y for y in ys], x)
    ys += [x[::2], x[::-3], tf.range(rows), tf.shape(x), tf.argmax(x)]
    assert_agrees(export, session, [x], ys + slopes, [2], [9], [50])


def test_a_convolutional_network(export, session):
    images, kernel = (
        tf.placeholder(tf.float32, [None, 7, 6, 2]),
        tf.constant(RANDOM.normal(size=(3, 3, 2, 4)), "float32"),
    )
    pooled = tf.nn.max_pool(tf.nn.relu(tf.nn.conv2d(images, kernel, [1, 2, 1, 1], "SAME")), 2, 2, "SAME")
    logits = tf.reshape(pooled, [-1, 24])
    loss = tf.losses.sparse_softmax_cross_entropy(tf.argmin(logits, 1), logits)
    assert_agrees(export, session, [images], [loss, *tf.gradients(loss, [images, kernel])], [1], [3])


def test_inputs_share_a_batch_only_where_they_must(export, session):
    x, t, other = (tf.placeholder(tf.float64, [None, 1], name=name) for name in ["x", "t", "other"])
    text = tf.placeholder(tf.float64, [None, None, 3], name="text")
    loss = tf.reduce_mean(tf.concat([x, t], 1) ** 2) + tf.reduce_mean(tf.concat([other, x], 0) ** 3)
    attention = tf.nn.softmax(tf.matmul(text, text, transpose_b=True))
    outputs = [loss, attention, *tf.gradients([loss, tf.reduce_mean(attention**2)], [x, other, text])]
    model = assert_agrees(export, session, [x, t, other, text], outputs, [3, 3, 8, 2, 5], [9, 9, 1, 1, 2])
    assert model.inputs == {
        "x": ["batch", 1],
        "t": ["batch", 1],
        "other": ["batch_1", 1],
        "text": ["batch_2", "length_3", 3],
    }


def test_a_batch_that_is_split_in_two(export, session):
    x = tf.placeholder(tf.float32, [None, 2])
    assert_agrees(export, session, [x], [tf.subtract(*tf.split(x, 2))], [2], [10])


@pytest.mark.parametrize("rows", [6, 1000])
def test_a_size_with_no_formula_is_refused_until_the_batch_is_fixed(export, session, rows):
    x = tf.placeholder(tf.float32, [None])
    mean = tf.reduce_mean(x[:rows])
    with pytest.raises(ValueError, match="StridedSlice: it depends on a free extent.*batch_size"):
        export(session, x, mean)
    assert export(session, x, mean, batch_size=3)(np.float32([1, 2, 6])) == [3]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_functions_that_onnx_lacks_hold_in_their_tails(export, session, dtype):
    points = np.array([-np.inf, -30, -4, -1, -0.7, -1e-4, -0.0, 0, 1e-12, 0.4, 1, 3, 9, np.inf, np.nan], dtype)
    x = tf.placeholder(dtype, [None])
    ys = [f(x) for f in (tf.expm1, tf.log1p, tf.erf, tf.erfc, tf.sigmoid, tf.atan, tf.nn.softplus, tf.round)]
    ys.append(tf.atan2(x[:, None], x))
    for actual, expected in zip(
        export(session, x, ys)(points), interpreted(session.graph, ys, {x: points}), strict=True
    ):
        np.testing.assert_allclose(actual, expected, rtol=16 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.int32, np.uint32, np.int64])
def test_integers_and_booleans(export, session, dtype):
    x = tf.placeholder(dtype, [None, 2])
    ys = [x * x - 9, x // 3, x % 5, x**3, tf.where(x > 2, x, x + 1), tf.reduce_max(x, 0), tf.cumprod(x, 1)]
    ys += [tf.matmul(x, x, True), tf.reduce_any(x > 50, 1), tf.pad(tf.equal(x, 3) ^ (x < 4), [[1, 0], [0, 1]])]
    values = np.array([[-7, 3], [100, 0], [1, 5]]).astype(dtype)
    assert_same(export(session, x, ys)(values), interpreted(session.graph, ys, {x: values}))


def test_the_lowest_integer_over_minus_one_wraps(export, session):
    x, y = tf.placeholder(tf.int32, [3]), tf.placeholder(tf.int32, [3])
    quotient, remainder = export(session, [x, y], [x // y, x % y])(np.int32([-(2**31), 7, 7]), np.int32([-1, -1, -2]))
    assert (quotient.tolist(), remainder.tolist()) == ([-(2**31), -7, -4], [0, 0, -1])


def test_extremes_keep_nan(export, session):
    x = tf.placeholder(tf.float32, [None, 3])
    ys = [tf.reduce_max(x, 1), [tf.reduce_min(x, 1), tf.unsorted_segment_max(x[0], [0, 0, 1], 2)]]
    actual = export(session, x, ys)(np.float32([[1, np.nan, 3], [-np.inf, 0, np.inf]]))
    np.testing.assert_array_equal(actual, [[np.nan, np.inf], [np.nan, -np.inf], [np.nan, 3]])


def test_stateless_random_ops_draw_the_same_numbers(export, session):
    seed = tf.placeholder(tf.int32, [2])
    ys = [tf.random.stateless_normal([5], seed), tf.random.stateless_uniform([5], seed, -3, 9, tf.int32)]
    assert_same(export(session, seed, ys)(np.int32([3, -4])), interpreted(session.graph, ys, {seed: [3, -4]}))


def test_names_stay_text_and_never_collide(export, session):
    x = tf.placeholder(tf.float32, [2], name="x")
    assert list(export(session, x, [x, x]).outputs) == ["x_", "x__"]
    model = export(session, {'"é"\n<b>': "x:0"}, {"x": -x, "Neg/Neg_3": x + 1})
    assert list(model.inputs) == ['"é"\n<b>']
    assert_same(model(np.float32([1, 2])), np.float32([[-1, -2], [2, 3]]))


def test_refusals_list_every_op(export, session, tmp_path):
    x = tf.placeholder(tf.float32, [None])
    with pytest.raises(ValueError, match=r"(?s)RandomUniform: it is random.*test_onnx.py.*Where: it runs in Python"):
        export(session, x, [tf.nn.dropout(x, rate=0.5), tf.where(x > 0)])
    with pytest.raises(ValueError, match="Complex: ONNX has no arithmetic on complex"):
        export(session, x, tf.complex(x, x))
    assert not list(tmp_path.iterdir())


def test_a_missing_library_is_named(session, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ModuleNotFoundError, match=r"pip install 'graphdiff\[onnx\]'"):
        to_onnx(session, [], tf.constant(1), tmp_path / "model.onnx")
