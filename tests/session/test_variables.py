import numpy as np
import pytest

import graphdiff as tf


def test_reads_see_only_the_writes_that_they_wait_for(session):
    v = tf.Variable(1)
    first, second = tf.assign_add(v, 10), tf.assign_add(v, 100)
    with tf.control_dependencies([first]):
        between = v + 0
    with tf.control_dependencies([tf.group(second, first)]):
        last = v.read_value()
    session.run(v.initializer)
    assert session.run([last, second, between, first, v + 0, v]) == [111, 111, 11, 11, 1, 1]
    assert session.run(v) == 111


def test_a_gradient_uses_the_value_that_the_forward_pass_read(session):
    v, x = tf.Variable(3.0), tf.constant(2.0)
    product = x * v
    with tf.control_dependencies([product]):
        replaced = tf.assign(v, 10.0)
    session.run(v.initializer)
    assert session.run(tf.gradients(tf.square(product * replaced), x)) == [2 * 2 * 30**2]


def test_a_gradient_sums_over_all_reads(session):
    v = tf.Variable(3.0)
    session.run(v.initializer)
    assert session.run(tf.gradients(v * v.read_value(), v)) == [6]


def test_variables_swap(session):
    a, b = tf.Variable([1, 2]), tf.Variable([3, 4])
    session.run(tf.global_variables_initializer())
    session.run([tf.assign(a, b), tf.assign(b, a)])
    assert np.array_equal(session.run([a, b]), [[3, 4], [1, 2]])


def test_initial_values_follow_a_chain_of_variables(session):
    a = tf.Variable(tf.random_normal([3]))
    b = tf.Variable(a * 2)
    c = tf.Variable(b.initialized_value() + a)
    for _ in range(2):
        session.run(tf.global_variables_initializer())
        np.testing.assert_allclose(session.run(c), 3 * session.run(a), rtol=1e-6)
    a.load([1, 2, 3])
    session.run(b.initializer)
    assert b.eval().tolist() == [2, 4, 6]


def test_a_variable_has_a_shape_before_it_has_a_value(session):
    like = tf.Variable(tf.ones_like(tf.Variable([3, 4])))
    session.run(like.initializer)
    assert session.run(like).tolist() == [1, 1]


def test_an_uninitialised_variable_is_named(session):
    ready, late = tf.Variable(1.0, name="ready"), tf.Variable(2.0, name="late")
    session.run(ready.initializer)
    step, report = [tf.assign_add(ready, 1), tf.assign_add(late, 1)], tf.report_uninitialized_variables()
    for fetch in [late, step]:
        with pytest.raises(tf.errors.FailedPreconditionError, match="'late'"):
            session.run(fetch)
    assert session.run(report).tolist() == [b"late"]
    session.run(late.assign(5))
    assert session.run(step) == [2, 6] and session.run(report).size == 0


def test_a_failed_run_writes_nothing(session):
    count, table, fresh = tf.Variable(0), tf.Variable([0.0, 0.0]), tf.Variable(0)
    row = tf.placeholder(tf.int32, [])
    step = [tf.assign_add(count, 1), tf.assign(fresh, 1), tf.scatter_add(table, row, 1.0)]
    session.run([count.initializer, table.initializer])
    for bad in [2, -1]:
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"(?s)ScatterAdd.*out of range.*tf.scatter_add"):
            session.run(step, {row: bad})
    assert session.run([count, tf.is_variable_initialized(fresh)]) == [0, False]
    assert session.run(step, {row: 1})[2].tolist() == [0, 1]


def test_scatters_with_repeated_and_no_indices(session):
    v = tf.Variable(np.zeros((3, 2)))
    session.run(v.initializer)
    assert session.run(tf.scatter_update(v, [2, 2], [[1, 2], [3, 4]])).tolist() == [[0, 0], [0, 0], [3, 4]]
    assert session.run(tf.scatter_sub(v, [[0], [0]], 1)).tolist() == [[-2, -2], [0, 0], [3, 4]]
    assert session.run(tf.scatter_nd_add(v, [[1, 1], [2, 0], [1, 1]], [1, 2, 4])).tolist() == [[-2, -2], [0, 5], [5, 4]]
    assert session.run(tf.scatter_nd_update(v, [[0]], [[7, 8]])).tolist() == [[7, 8], [0, 5], [5, 4]]
    assert session.run(tf.scatter_add(v, [], np.zeros((0, 2)))).tolist() == [[7, 8], [0, 5], [5, 4]]
    with pytest.raises(tf.errors.InvalidArgumentError, match="out of range"):
        session.run(tf.scatter_nd_sub(v, [[0, 2]], [1]))


def test_a_variable_keeps_its_shape_and_dtype(session):
    v, anything = tf.Variable([1.0, 2.0]), tf.placeholder(tf.float32)
    with pytest.raises(ValueError, match="must be equal"):
        v.assign_add(1.0)
    with pytest.raises(TypeError, match="dtypes differ"):
        v.assign(tf.constant([1, 2]))
    with pytest.raises(TypeError, match="expected a variable"):
        tf.assign(anything, 1.0)
    with pytest.raises(ValueError, match="validate_shape"):
        tf.Variable(anything, validate_shape=False)
    with pytest.raises(tf.errors.InvalidArgumentError, match="must be equal"):
        session.run(v.assign(anything), {anything: [1, 2, 3]})


@pytest.mark.parametrize(
    "value", [np.float16([1.5, -2]), np.complex64([1j]), np.array(True), np.zeros((0, 3)), np.uint8([255])]
)
def test_variables_hold_every_numeric_dtype(session, value):
    v = tf.Variable(value)
    session.run(v.initializer)
    np.testing.assert_array_equal(session.run(v), value, strict=True)


def test_sessions_do_not_share_variables(session):
    v = tf.Variable(1)
    session.run(v.initializer)
    with tf.Session() as other, pytest.raises(tf.errors.FailedPreconditionError):
        other.run(v)


def test_tuple_waits_for_everything(session):
    count = tf.Variable(0)
    first, gap = tf.tuple([tf.constant(7), None], control_inputs=[tf.assign_add(count, 1)])
    session.run(count.initializer)
    assert (session.run(first), gap, session.run(count)) == (7, None, 1)


def test_an_initial_value_sees_an_empty_variable_as_its_own_initial_value(session):
    first = tf.Variable(1.0)
    second = tf.Variable(first + 1)
    third = tf.Variable(second.initialized_value() * 3)
    initialise = session.make_callable(third.initializer)
    session.run(third.initializer)
    assert session.run([third, tf.is_variable_initialized(second)]) == [6, False]
    first.load(4.0)
    session.run(third.initializer)
    assert session.run(third) == 15
    second.load(10.0)
    initialise()
    assert session.run(third) == 30


def test_the_result_of_a_write_can_be_written(session):
    v = tf.Variable([1.0, 2.0])
    chained = tf.scatter_add(tf.assign_add(tf.assign(v, [5.0, 6.0]), [1.0, 1.0]), [0], [10.0])
    assert session.run(chained).tolist() == session.run(v).tolist() == [16, 7]


def test_parts_of_a_variable_are_assigned(session):
    want = np.arange(12.0).reshape(3, 4)
    v, row = tf.Variable(want), tf.placeholder(tf.int32, [])
    writes = [
        v[row].assign([-1, -2, -3, -4]),
        tf.assign(v[::-2, None, 1], [[20], [30]]),
        v.scatter_sub(tf.IndexedSlices(tf.ones([1, 4], tf.float64), tf.constant([2]))),
        v.scatter_nd_update([[0, 0]], [9]),
    ]
    session.run(v.initializer)
    session.run(writes, {row: -2})
    want[1], want[::-2, 1], want[0, 0] = [-1, -2, -3, -4], [20, 30], 9
    want[2] -= 1
    np.testing.assert_array_equal(session.run(v), want)
    with pytest.raises(ValueError, match="cannot be broadcast"):
        v[0].assign([1, 2])
    with pytest.raises(tf.errors.InvalidArgumentError):
        session.run(writes[0], {row: 3})


def test_tuple_keeps_slices_sparse(session):
    count = tf.Variable(0)
    rows = tf.IndexedSlices(tf.constant([2.0]), tf.constant([1]))
    gated, nothing = tf.tuple([rows, None], control_inputs=[count.assign(1)])
    assert session.run(gated).values.tolist() == [2] and nothing is None and session.run(count) == 1
