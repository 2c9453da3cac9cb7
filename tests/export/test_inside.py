"""The compiler, opened: `explain`'s kernel table, `profile` and `find_nan`."""

import inspect
import json

import numpy as np
import pytest

import graphdiff as tf
from graphdiff.graph import apply_op


def line():
    return inspect.currentframe().f_back.f_lineno


@pytest.fixture(params=["/cpu:0", "/gpu:0"])
def placed(request, graph):
    """A session, with all ops on one device."""
    if request.param == "/gpu:0":
        request.getfixturevalue("device")
    with tf.device(request.param), tf.Session() as session:
        yield session


@pytest.mark.parametrize("target", [None, "sm_90"])
def test_explain_lists_kernels_with_their_ops_costs_and_boundaries(session, target):
    x, w = tf.placeholder(tf.float32, [300, 200]), tf.placeholder(tf.float32, [200, 400])
    hidden, product_line = tf.tanh(x @ w), line()
    total = tf.cumsum(hidden)
    explanation = session.explain(total, {x: np.ones((300, 200)), w: np.ones((200, 400))}, target=target)
    product, scan = explanation.kernels
    assert [op.type for op in product.ops] == ["MatMul", "Tanh"]
    assert (product.flops, product.bytes) == (300 * 400 * (2 * 200 + 1), 4 * (300 * 200 + 200 * 400 + 300 * 400))
    assert (scan.flops, scan.bytes, list(scan.not_fused)) == (120_000, 960_000, [1])
    text = str(explanation)
    assert f"MatMul Tanh  at test_inside.py:{product_line}:  hidden, product_line" in text
    assert "48.1M" in text and "arena" in text and "not fused with #1: row regions, scans" in text


def test_explain_says_why_a_softmax_is_several_kernels(session):
    x = tf.placeholder(tf.float32, [100])
    _, last = session.explain(x / tf.reduce_sum(x), {x: np.ones(100)}).kernels
    assert last.not_fused == {1: "it is read broadcast, shifted or in another order"}


def test_profile_accounts_for_every_kernel_and_changes_nothing(placed, tmp_path, capsys):
    x, weight = tf.placeholder(tf.float32, [None, 8]), tf.Variable(np.eye(8, dtype=np.float32))
    hidden, hidden_line = tf.tanh(x @ weight), line()  # "é" <b>
    noisy = hidden + tf.random_normal([8], seed=1)
    step = tf.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_sum(tf.gather(noisy, [0, 2]) ** 2))
    placed.run(weight.initializer)
    feeds = {x: np.ones((40, 8))}
    profile = placed.profile(step, feeds, trace=tmp_path / "trace.json")
    np.testing.assert_array_equal(placed.run(weight), np.eye(8))
    with tf.Session() as untouched:
        untouched.run(weight.initializer)
        np.testing.assert_array_equal(placed.run(noisy, feeds), untouched.run(noisy, feeds))

    assert [x.flops for x in profile.kernels] == [x.flops for x in placed.explain(step, feeds).kernels]
    assert sum(profile.lines.values()) == pytest.approx(profile.seconds)
    assert hidden_line in [source.line for source in profile.lines]
    assert capsys.readouterr().out == f"{profile}\n" and f"test_inside.py:{hidden_line}:" in str(profile)
    events = [x for x in json.loads((tmp_path / "trace.json").read_text())["traceEvents"] if x["ph"] == "X"]
    assert events[-1]["ts"] + events[-1]["dur"] == pytest.approx(profile.seconds * 1e6)
    assert any(text.endswith('# "é" <b>') for event in events for text in event["args"]["lines"])


def test_profile_times_host_steps_and_reports_failures(session):
    x, index = tf.placeholder(tf.float64, [2, 2]), tf.placeholder(tf.int32, [])
    y = tf.gather(tf.linalg.inv(x * 2, name="inverse") + 1, index)
    names = [kernel.name for kernel in session.profile(y, {x: np.eye(2), index: 1}).kernels]
    assert names[0].startswith("#1 ") and names[1] == "host step 'inverse'" and names[2].startswith("#2 ")
    with pytest.raises(tf.errors.InvalidArgumentError):
        session.profile(y, {x: np.eye(2), index: 2})
    assert session.profile(tf.no_op()).kernels == []


def test_find_nan_names_a_gradient_op_and_its_forward_op(placed):
    weight, x = tf.Variable([1.0, 2.0]), tf.placeholder(tf.float32, [2])
    length, length_line = tf.sqrt(tf.reduce_sum(tf.square(weight - x)), name="length"), line()
    step = tf.train.GradientDescentOptimizer(0.1).minimize(length)
    placed.run(weight.initializer)
    assert placed.find_nan(step, {x: [0, 0]}) is None
    culprit = placed.find_nan(step, {x: [1, 2]})
    assert (culprit.op.type, culprit.forward_op) == ("SqrtGrad", length.op)
    assert "turns finite inputs into infinity" in str(culprit)
    assert "y: 'length:0'  float32 [], from 0 to 0" in str(culprit)
    assert f"part of the gradient of Sqrt 'length'\n  created at test_inside.py:{length_line}" in str(culprit)
    np.testing.assert_array_equal(placed.run(weight), [1, 2])


@pytest.mark.parametrize("dtype", [tf.float16, tf.float64, tf.complex64])
def test_find_nan_names_the_first_op_even_if_a_later_one_hides_it(session, dtype):
    x = tf.placeholder(dtype, [None])
    logarithm = tf.log(x * 2)
    y = tf.exp(logarithm) + tf.reciprocal(x)
    assert session.find_nan(y, {x: [1, 0]}).tensor is logarithm
    assert session.find_nan(y, {x: []}) is None


def test_find_nan_tells_masks_feeds_and_variables_apart(session):
    x, weight = tf.placeholder(tf.float32, [2], name="x"), tf.Variable(np.nan, name="w")
    masked = x + [0, -np.inf]
    session.run(weight.initializer)
    assert "turns infinity into NaN" in str(session.find_nan(masked * 0, {x: [1, 1]}))
    assert str(session.find_nan(masked, {x: [np.nan, 1]})).startswith("Placeholder 'x' is fed NaN")
    assert str(session.find_nan(x * weight, {x: [1, 1]})).startswith("VariableV2 'w' already holds NaN")
    assert session.find_nan(tf.nn.softmax(masked), {x: [1, 1]}) is None


def test_find_nan_looks_through_host_steps_and_past_checks(session):
    x = tf.placeholder(tf.float32, [2, 2])
    root = tf.sqrt(x)
    assert session.find_nan(tf.linalg.cholesky(tf.check_numerics(root, "root")), {x: -np.eye(2)}).tensor is root
    determinant = apply_op("MatrixDeterminant", [x])
    assert session.find_nan(determinant + 1, {x: 1e30 * np.eye(2)}).tensor is determinant


def test_find_nan_looks_inside_loops_and_branches(session):
    x, count = tf.placeholder(tf.float32, [None]), tf.Variable(0)

    def body(total, term):
        with tf.control_dependencies([count.assign_add(1)]):
            return tf.cond(term < 5, lambda: total + tf.sqrt(term, name="root"), lambda: total)

    y = tf.scan(body, x, 0.0)
    session.run(count.initializer)
    assert session.find_nan(y, {x: [1, 0, 9]}) is None
    assert session.find_nan(y, {x: [1, -4, 9]}).op.name.endswith("/root")
    assert session.find_nan(tf.gradients(y, x), {x: [1, 0, 9]}).forward_op.name.endswith("/root")
    assert "is fed NaN" in str(session.find_nan(y, {x: [1, np.nan]}))
    assert session.profile(y, {x: [1, 0, 9]}).seconds > 0 and "Plan" in str(session.explain(y, {x: [1, 0, 9]}))
    assert session.run(count) == 0
