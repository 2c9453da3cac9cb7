"""How a run is cut into stages, and what each is compiled for."""

import numpy as np
import pytest

import graphdiff as tf
from graphdiff.session import session as session_module
from graphdiff.session.steps import KEPT_SPECIALISATIONS


def test_shape_arithmetic_stays_in_one_stage(programs, session):
    x = tf.placeholder(tf.float32, [None, None])
    y = tf.reshape(tf.exp(x), [tf.shape(tf.sin(x))[1] // 2, -1])
    assert session.run(y, {x: np.zeros((3, 4))}).shape == (2, 6) and len(programs) == 1


def test_only_integers_that_decide_a_shape_are_compiled_in(programs, session):
    length, value = tf.placeholder(tf.int32, []), tf.placeholder(tf.int32, [])
    y = tf.fill([length + 1], value * length)
    for n, k in [(1, 5), (1, 6), (2, 6), (1, 7)]:
        assert session.run(y, {length: n, value: k}).tolist() == [k * n] * (n + 1)
    assert len(programs) == 2


def test_a_shape_computed_from_data_cuts_the_run(programs, session):
    x = tf.placeholder(tf.float32, [3])
    y = tf.ones([tf.reduce_sum(tf.cast(x > 0, tf.int32))]) * tf.reduce_max(x)
    for value, expected in [([1, 2, -1], [2, 2]), ([-1, 3, 4], [4, 4]), ([0, 0, 0], [])]:
        assert session.run(y, {x: value}).tolist() == expected
    assert len(programs) == 3


def test_a_shape_may_come_from_a_variable(graph, session):
    length = tf.Variable(1)
    grown = tf.range(tf.assign_add(length, 1))
    session.run(length.initializer)
    for n in [1, 2]:
        before, *ranges = session.run(
            [length, tf.range(length), tf.range(graph.get_tensor_by_name(length.name)), grown]
        )
        assert [before, *map(len, ranges)] == [n, n, n, n + 1]


def test_host_steps_run_between_stages(session, on_host):
    x = tf.placeholder(tf.float32, [None])
    doubled = 2 * x
    y = on_host(lambda a: a[a > 0][::-1], doubled) + tf.reduce_sum(doubled)
    assert session.run(y, {x: [1, -2, 3]}).tolist() == [10, 6]
    assert session.run(y, {x: [-1]}).tolist() == []
    assert "2 native stages, 1 host step" in str(session.explain(y, {x: [1]}))


def test_variables_do_not_pass_between_stages(programs, session, on_host):
    v = tf.Variable([1.0, 2.0])
    y = on_host(np.negative, tf.reduce_sum(v)) * v
    session.run(v.initializer)
    assert session.run(y).tolist() == [-3, -6]
    assert [x.shape for x in programs[1].results + programs[2].feeds] == [(), ()]


def test_writes_wait_for_the_last_host_step(session, on_host):
    scale, x = tf.Variable(1.0), tf.placeholder(tf.float32, [1, 1])
    inverse = on_host(np.linalg.inv, x * tf.assign_add(scale, 1.0))
    session.run(scale.initializer)
    with pytest.raises(tf.errors.InvalidArgumentError, match="Singular"):
        session.run(inverse, {x: [[0]]})
    session.explain(inverse, {x: [[1]]})
    assert session.run([inverse, scale], {x: [[1]]}) == [0.5, 1] and session.run(scale) == 2


def test_a_host_step_waits_for_its_control_inputs(session, on_host):
    v, calls = tf.Variable([0.0]), []
    with tf.control_dependencies([tf.scatter_add(v, 5, 1.0)]):
        logged = on_host(lambda a: calls.append(a) or a, tf.constant(1.0))
    session.run(v.initializer)
    with pytest.raises(tf.errors.InvalidArgumentError):
        session.run(logged)
    assert calls == []


def test_a_host_step_may_run_the_session(session, on_host):
    x = tf.placeholder(tf.float32, [])
    square = x * x
    assert session.run(on_host(lambda a: session.run(square, {x: a}), square) + square, {x: 3}) == 90


def test_strings_stay_on_the_host(programs, session):
    words = tf.placeholder(tf.string, [None])
    joined = tf.concat([tf.identity(words), ["end"]], 0)
    assert session.run(joined, {words: ["é", b"\0"]}).tolist() == ["é".encode(), b"\0", b"end"]
    assert session.run(tf.constant("hello")) == b"hello" and programs == []
    assert session.run(tf.size(joined) * 2, {words: ["a"]}) == 4


def test_compiled_stages_are_reused_and_bounded(programs, session):
    x = tf.placeholder(tf.float32, [None])
    y = tf.reduce_sum(x)
    kept = KEPT_SPECIALISATIONS["CPU"]
    for size in range(2, kept + 2):
        assert [session.run(y, {x: np.ones(n)}) for n in (1, size)] == [1, size]
    assert len(programs) == kept + 1
    session.run(y, {x: np.ones(2)})
    assert len(programs) == kept + 2


def test_plans_are_bounded(programs, session, monkeypatch):
    monkeypatch.setattr(session_module, "KEPT_PLANS", 2)
    ys = [tf.constant(n) + 1 for n in range(3)]
    assert [session.run(y) for y in [*ys, ys[2], ys[0]]] == [1, 2, 3, 3, 1] and len(programs) == 4


def test_a_deep_chain_of_writes(programs, session):
    v = tf.Variable(0)
    step = v.initializer
    for _ in range(1500):
        with tf.control_dependencies([step]):
            step = tf.assign(v, v + 1)
    assert session.run(step) == 1500
