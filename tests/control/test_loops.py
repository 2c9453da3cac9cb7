import itertools
import os
import signal
import threading

import numpy as np
import pytest

import graphdiff as tf
from codegen import ir


@pytest.fixture
def n():
    return tf.placeholder(tf.int32, [])


def repeat(count, step, start, **options):
    return tf.while_loop(lambda i, _: i < count, lambda i, state: (i + 1, step(i, state)), (0, start), **options)[1]


def largest_value(program):
    return max(value.size for value in ir.topological_order(program.roots))


def test_counters_of_every_kind_make_the_right_trips(programs, session):
    start, end = tf.placeholder(tf.int64, []), tf.placeholder(tf.int64, [])
    rules = [
        (lambda i, end: i < end, lambda i: i + 3),
        (lambda i, end: i <= end - 1, lambda i: 2 + i),
        (lambda i, end: i > end, lambda i: i - 1),
        (lambda i, end: i <= 5, lambda i: i + 4),
        (lambda i, end: i > -2, lambda i: i - 2),
        (lambda i, end: (i >= end) & (i > -4), lambda i: i + -1),
    ]
    loops = [
        tf.while_loop(lambda i, _, go=go: go(i, end), lambda i, s, step=step: (step(i), 2 * s + i), (start, start))
        for go, step in rules
    ]
    for first, last in itertools.product([-3, 0, 7], [-6, 0, 1, 6]):
        for (go, step), found in zip(rules, session.run(loops, {start: first, end: last}), strict=True):
            i = total = first
            while go(i, last):
                i, total = step(i), 2 * total + i
            assert found == (i, total)


def test_a_counter_may_run_towards_the_largest_integer(session):
    def body(i, x):
        return i + 1, 2 * x

    start = (tf.constant(-2, tf.int64), 1)
    assert session.run(tf.while_loop(lambda i, x: (i <= tf.int64.max) & (x < 9), body, start)) == (2, 16)


def test_a_counter_that_overflows_goes_on(session, n):
    counted = tf.while_loop(lambda i, k: i < n, lambda i, k: (i + 2**30, k + 1), (1, 0), maximum_iterations=7)[1]
    assert [session.run(counted, {n: bound}) for bound in (5, 2**31 - 1)] == [1, 7]


def test_the_limit_and_the_shape_of_the_result(session, n):
    bare = tf.while_loop(lambda i: True, lambda i: i + 2, [0], maximum_iterations=n)
    listed = tf.while_loop(lambda i: i < 3, lambda i: [i + 1], [0], return_same_structure=True)
    assert [session.run([bare, listed], {n: limit}) for limit in (4, 0, -1)] == [[8, [3]], [0, [3]], [0, [3]]]


def test_a_limit_that_turns_out_not_to_be_a_scalar_is_refused(session):
    limit = tf.placeholder(tf.int32)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"\[2\]"):
        session.run(repeat(9, lambda i, h: h, 0, maximum_iterations=limit), {limit: [3, 4]})


def test_tapes_grow_to_any_number_of_trips(session, n):
    x = tf.placeholder(tf.float64, [])
    y = repeat(n, lambda i, h: repeat(i % 20, lambda j, g: g * x, h), tf.ones_like(x))
    (slope,) = tf.gradients(y, x)
    for trips in 3, 16, 17, 70, 0:
        power = sum(i % 20 for i in range(trips))
        np.testing.assert_allclose(session.run(slope, {n: trips, x: 1.001}), power * 1.001 ** (power - 1), rtol=1e-11)


def test_a_loop_is_differentiated_after_it_has_run_and_keeps_no_tape_it_does_not_need(programs, session):
    x = tf.placeholder(tf.float64, [])
    y = repeat(1000, lambda i, h: tf.sin(h) + 0.5, x)
    before = session.run(y, {x: 0.3})
    (slope,) = tf.gradients(y, x)
    assert session.run([y], {x: 0.3}) == [before]
    assert abs(session.run(slope, {x: 0.3})) < 1e-100
    assert list(map(largest_value, programs[-2:])) == [1, 1000]


def test_what_no_trip_changes_is_not_taped(programs, session):
    w, x = tf.Variable(np.eye(30)), tf.placeholder(tf.float64, [1, 30])
    y = repeat(5, lambda i, h: repeat(2, lambda j, g: tf.matmul(g, tf.transpose(2 * w)), h), x)
    session.run(w.initializer)
    np.testing.assert_allclose(session.run(tf.gradients(y, x)[0], {x: np.ones((1, 30))}), np.full((1, 30), 1024))
    assert largest_value(programs[-1]) == 900


def test_the_gradient_of_an_embedding_has_only_the_rows_read(session, n):
    table, ids = tf.Variable(np.ones((40_000, 2))), tf.constant([[7, 1], [1, 3]])
    y = repeat(n, lambda i, h: 2 * h + tf.nn.embedding_lookup(table, ids[i]), tf.zeros([2, 2], tf.float64))
    (grad,) = tf.gradients(y, table)
    session.run(table.initializer)
    rows = session.run(grad, {n: 2})
    assert (rows.indices.tolist(), rows.values[:, 0].tolist()) == ([1, 3, 7, 1], [1, 1, 2, 2])
    assert session.run(grad, {n: 0}).values.shape == (0, 2)


def test_each_trip_sees_the_writes_of_those_before(session):
    v, x = tf.Variable(2.0), tf.placeholder(tf.float32, [])

    def body(h):
        with tf.control_dependencies([v.assign_add(1.0)]):
            return h * (v - 1)

    y = tf.while_loop(lambda h: v < 5, body, [x])
    with tf.control_dependencies([y]):
        after = v.read_value()
    session.run(v.initializer)
    assert session.run([y, tf.gradients(y, x)[0], after], {x: 0.5}) == [12, 24, 5]


@pytest.mark.parametrize("on_host", [False, True])
def test_a_failure_on_a_late_trip_names_its_values_and_commits_nothing(session, n, on_host):
    v = tf.Variable(0)

    def body(i):
        waits = [v.assign_add(1), tf.Assert(i < 4, ["trip", i, v])]
        with tf.control_dependencies(waits + ([tf.py_func(lambda: None, [], [])] if on_host else [])):
            return i + 1

    loop = tf.while_loop(lambda i: tf.not_equal(i, n), body, [0])
    session.run(v.initializer)
    session.run(loop, {n: 3})
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"\[trip\] \[4\] \[7\]"):
        session.run(loop, {n: -1})
    assert session.run(v) == 3


def test_a_failed_check_keeps_an_endless_loop_from_starting(session, n):
    with tf.control_dependencies([tf.assert_non_negative(n)]):
        end = tf.cast(n, tf.float64)
    zero = tf.zeros_like(end, optimize=False)
    y = repeat(2, lambda i, h: tf.while_loop(lambda g: tf.not_equal(g, end), lambda g: g + 1, [h]), zero)
    assert session.run(y, {n: 3}) == 3
    with pytest.raises(tf.errors.InvalidArgumentError, match="x >= 0"):
        session.run(y, {n: -3})


def test_each_trip_draws_anew_and_its_gradient_sees_the_same_draws(session, n):
    x = tf.placeholder(tf.float64, [3])

    def step(i, h):
        return tf.cond(i > 0, lambda: h * tf.random_uniform([3], 1, 2, tf.float64), lambda: h)

    y, draws = repeat(n, step, x), tf.map_fn(lambda _: tf.random_normal([2]), tf.zeros([4]))
    runs = [session.run([y, tf.gradients(y, x)[0], draws], {x: [1, 1, 1], n: 40}) for _ in range(2)]
    for value, slope, _ in runs:
        np.testing.assert_allclose(value, slope, rtol=1e-12)
    assert len({*np.ravel([run[0] for run in runs]), *np.ravel([run[2] for run in runs])}) == 6 + 16


def test_a_tensor_grows_under_a_shape_invariant(session, n):
    x = tf.placeholder(tf.float64, [1])
    shapes = (tf.TensorShape([]), tf.TensorShape([None]))
    powers = repeat(n, lambda i, h: tf.concat([h, h[-1:] * x], 0), x, shape_invariants=shapes)
    values, slope = session.run([powers, tf.gradients(powers, x)[0]], {x: [2], n: 2})
    assert (values.tolist(), slope.tolist()) == ([2, 4, 8], [1 + 4 + 12])
    with pytest.raises(ValueError, match=r"enters the loop with shape \[1\], but has shape \[2\]"):
        repeat(n, lambda i, h: tf.concat([h, h], 0), x)


def test_a_sampler_makes_its_variables_in_the_body_and_grows_its_context(session):
    def body(tokens):
        with tf.variable_scope("model", reuse=tf.AUTO_REUSE):
            table = tf.get_variable("next", [4, 4], initializer=tf.constant_initializer(99 * np.eye(4)[[2, 0, 3, 1]]))
        return tf.concat([tokens, tf.multinomial(tf.gather(table, tokens[:, -1]), 1, output_dtype=tf.int32)], 1)

    prompt, shapes = tf.placeholder(tf.int32, [1, None]), [tf.TensorShape([1, None])]
    text = tf.while_loop(lambda _: True, body, [prompt], shapes, maximum_iterations=3, back_prop=False)
    session.run(tf.global_variables_initializer())
    assert session.run(text, {prompt: [[1, 0]]}).tolist() == [[1, 0, 2, 3, 1]]


def test_an_initial_value_may_be_a_loop_over_another_variable(session):
    base = tf.Variable(2.0)
    power = tf.Variable(repeat(3, lambda i, h: h * base, 1.0))
    session.run(power.initializer)
    alone = session.run(power)
    session.run(tf.global_variables_initializer())
    assert (alone, session.run(power)) == (8, 8)


def test_gradients_that_do_not_exist_are_none():
    x = tf.constant(2.0)
    apart = tf.while_loop(lambda i, h, k: i < 3, lambda i, h, k: (i + 1, h * x, 2 * k), (0, x, 1.0))[2]
    stopped = [repeat(3, lambda i, h: h * x, x, back_prop=False), tf.map_fn(tf.exp, x[None], back_prop=False)]
    assert [tf.gradients(y, x) for y in [apart, *stopped]] == [[None]] * 3


def test_a_custom_gradient_may_use_and_differentiate_what_its_trip_computed(session):
    @tf.custom_gradient
    def doubled_sine(x):
        return tf.sin(x), lambda dy: 2 * tf.gradients(tf.sin(x), x, dy)[0]

    x = tf.placeholder(tf.float64, [])
    slope = session.run(tf.gradients(repeat(2, lambda i, h: doubled_sine(h), x), x), {x: 0.4})
    np.testing.assert_allclose(slope, [4 * np.cos(0.4) * np.cos(np.sin(0.4))])


def test_the_gradient_of_a_custom_gradient_may_use_what_a_branch_or_a_trip_computed(session):
    @tf.custom_gradient
    def leaky(x):
        y = tf.maximum(x, x / 2)

        @tf.custom_gradient
        def grad(dy):
            return tf.where(y >= 0, dy, dy / 2), lambda ddx: tf.where(y >= 0, ddx, ddx / 2)

        return y, grad

    x = tf.placeholder(tf.float64, [])
    branched = tf.cond(x < 9, lambda: tf.cond(x < 8, lambda: leaky(x), lambda: x), lambda: x)
    looped = repeat(2, lambda i, h: leaky(2 * h + 3), x)
    curvatures = [tf.gradients(tf.gradients(y * y, x), x)[0] for y in (branched, looped)]
    assert session.run(curvatures, {x: -2}) == [2 * 0.5**2, 2 * 2**2]


def test_an_optimizer_steps_inside_a_loop(session):
    v = tf.Variable(1.0)

    def body(i):
        with tf.control_dependencies([tf.train.MomentumOptimizer(0.25, 0.5).minimize(v * v)]):
            return i + 1

    loop = tf.while_loop(lambda i: i < 2, body, [0])
    session.run(tf.global_variables_initializer())
    session.run(loop)
    assert session.run(v) == 0


def test_loops_over_rows(session):
    x = tf.placeholder(tf.int32, [None, None])
    fetches = [
        tf.map_fn(lambda pair: {"odd": pair[0] % 2 > 0}, (x, x), {"odd": tf.bool})["odd"],
        tf.scan(tf.add, x),
        tf.scan(lambda total, row: total * 2 + row[0], x, 1, reverse=True),
        tf.foldl(lambda total, row: total * 2 + row, x),
        tf.foldr(lambda total, row: total * 2 + row[1], x, 0),
    ]
    found = [value.tolist() for value in session.run(fetches, {x: [[1, 2], [3, 4]]})]
    assert found == [[[True, False]] * 2, [[1, 2], [4, 6]], [11, 5], [5, 8], 10]
    assert session.run(fetches[1], {x: [[1, 2]]}).tolist() == [[1, 2]]
    with pytest.raises(tf.errors.InvalidArgumentError, match="same number of rows"):
        session.run(tf.map_fn(lambda pair: pair[0], (x, x[1:]), tf.int32), {x: [[1, 2]]})


def test_the_state_of_a_scan_may_broadcast_from_its_initializer(session):
    rows, start = tf.placeholder(tf.float32), tf.placeholder(tf.float32)
    totals = tf.scan(tf.add, rows, start)
    found = session.run([totals, *tf.gradients(totals, [rows, start])], {rows: [[1, 2], [3, 4]], start: 10})
    assert [value.tolist() for value in found] == [[[11, 12], [14, 16]], [[2, 2], [1, 1]], 4]
    assert session.run(totals, {rows: np.zeros((0, 2)), start: [1, 2]}).shape == (0, 2)
    batch = tf.placeholder(tf.float32, [1, 2, None])
    mapped = tf.vectorized_map(lambda x: tf.scan(tf.add, x, tf.reshape(start, [-1])), batch)
    assert session.run(mapped, {batch: [[[1, 2], [3, 4]]], start: 10}).tolist() == [[[11, 12], [14, 16]]]


def test_a_scan_over_a_variable_has_a_dense_gradient():
    rows = tf.Variable(np.ones((3, 2)))
    assert isinstance(tf.gradients(tf.scan(tf.add, rows, rows[0]), rows)[0], tf.Tensor)
    assert isinstance(tf.gradients(tf.map_fn(tf.exp, rows), rows)[0], tf.Tensor)


def test_an_interrupt_ends_an_endless_loop_and_commits_nothing(session):
    v, x = tf.Variable(0.0), tf.placeholder(tf.float32, [])

    def body(h):
        with tf.control_dependencies([v.assign_add(1.0)]):
            return tf.sin(h)

    y = tf.while_loop(lambda h: h < 5, body, [x])
    session.run(v.initializer)
    session.run(y, {x: 6})
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        session.run(y, {x: 1})
    assert (session.run(v), session.run(y, {x: 7})) == (0, 7)


def test_hessians(session):
    x, values = tf.placeholder(tf.float64, [None]), np.array([2.0, 3.0, 5.0])
    (hessian,) = tf.hessians(tf.foldl(tf.multiply, x), x)
    assert session.run(hessian, {x: values}).tolist() == [[0, 5, 3], [5, 0, 2], [3, 2, 0]]


@pytest.mark.parametrize(
    ("body", "options", "error", "reason"),
    [
        (lambda i, x: (i + 1,), {}, ValueError, "structures differ"),
        (lambda i, x: (i + 1, i), {}, TypeError, "starts as float32, but the body makes it int32"),
        (lambda i, x: (i, x), {"maximum_iterations": [2]}, ValueError, "must be a scalar"),
        (lambda i, x: (i, x), {"shape_invariants": [tf.TensorShape([2])] * 2}, ValueError, "does not cover"),
    ],
)
def test_mistakes_are_named(body, options, error, reason):
    with pytest.raises(error, match=reason):
        tf.while_loop(lambda i, x: i < 3, body, (0, 1.0), **options)
