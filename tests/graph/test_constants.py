import numpy as np
import pytest

import graphdiff as tf


@pytest.mark.parametrize(
    "value, dtype",
    [
        (1, tf.int32),
        (2**40, tf.int64),
        ([1, 2.5], tf.float32),
        (1j, tf.complex128),
        ([True], tf.bool),
        ([], tf.float32),
        ("é", tf.string),
        (np.float64(1), tf.float64),
        ([np.float64(1), 2], tf.float32),
        ([np.int64(1)], tf.int32),
        ([np.ones(2, "uint8")], tf.uint8),
        (range(3), tf.int32),
        (np.arange(3), tf.int64),
        (tf.TensorShape([2, 3]), tf.int32),
    ],
)
def test_default_dtypes(value, dtype):
    assert tf.constant(value).dtype is dtype


@pytest.mark.parametrize(
    "value, dtype",
    [
        (1.5, tf.int32),
        (1j, tf.float32),
        (1, tf.bool),
        ("a", tf.float32),
        (1, tf.string),
        (300, tf.uint8),
        (object(), None),
    ],
)
def test_values_that_would_be_mangled_are_refused(value, dtype):
    with pytest.raises(TypeError):
        tf.constant(value, dtype)


@pytest.mark.parametrize(
    ("value", "error"),
    [(None, ValueError), ([1, None], TypeError), ([[1], [1, 2]], ValueError), (tf.TensorShape([None]), ValueError)],
)
def test_values_with_holes_are_refused(value, error):
    with pytest.raises(error):
        tf.constant(value)


def test_bools_are_numbers(session):
    assert session.run(tf.constant([True, False], tf.float32) + True).tolist() == [2, 1]


def test_a_shape_reshapes_or_fills(session):
    assert session.run(tf.constant([1, 2], shape=[2, 2])).tolist() == [[1, 2], [2, 2]]
    assert session.run(tf.constant(7.0, shape=[2, 1]) + 1).tolist() == [[8], [8]]
    assert session.run(tf.constant([], tf.string, [2])).tolist() == [b"", b""]
    with pytest.raises(ValueError, match="does not fit"):
        tf.constant([1, 2, 3], shape=[2])
    with pytest.raises(TypeError):
        tf.constant([1, 2], shape=[2, 1], verify_shape=True)


def test_a_constant_shares_no_memory(session):
    source = np.arange(6.0).reshape(2, 3)
    constant = tf.constant(source.T)
    source[:] = -1
    session.run(constant)[:] = -2
    assert session.run(constant).tolist() == [[0, 3], [1, 4], [2, 5]]


def test_lists_that_hold_tensors_are_stacked(session):
    x = tf.placeholder(tf.float64, [])
    assert session.run(tf.convert_to_tensor([[x, 0.1], [2, x]]), {x: 5}).tolist() == [[5, 0.1], [2, 5]]


def test_the_tensors_in_a_list_are_cast_to_the_dtype_that_is_wanted(session):
    n, x = tf.placeholder(tf.int32, []), tf.constant([0.5, 0.25])
    fetches = [x * [n, 8], tf.multiply([[n, 8]], x), tf.reshape(x, [tf.constant(1, tf.int64), n])]
    assert [y.tolist() for y in session.run(fetches, {n: 2})] == [[1, 2], [[1, 2]], [[0.5, 0.25]]]
    with pytest.raises(TypeError, match="dtypes differ"):
        tf.convert_to_tensor([x[0], n])


def test_a_known_integer_serves_as_an_int(graph):
    extents = tf.shape(tf.placeholder(tf.float32, [None, 3]))
    width = extents[1]
    assert tf.get_variable("v", [width, 2]).shape == [3, 2] and list(range(width)) == [0, 1, 2]
    assert not graph.is_feedable(width)
    for other in extents[0], tf.constant(3.0), tf.constant([3]):
        with pytest.raises(TypeError, match="not an integer that is known"):
            int(other)


def test_dtype_is_required_but_preferred_dtype_is_not():
    assert tf.convert_to_tensor(1, preferred_dtype=tf.float64).dtype is tf.float64
    assert tf.convert_to_tensor(1.5, preferred_dtype=tf.int32).dtype is tf.float32
    with pytest.raises(ValueError, match="tf.cast"):
        tf.convert_to_tensor(tf.constant(1), tf.float32)


def test_shape_rules_see_partly_known_vectors():
    x = tf.placeholder(tf.float32, [None, 4, 6])
    shape = tf.shape(x)
    assert tf.reshape(x, [shape[0], shape[1] * 2, 3]).shape.as_list() == [None, 8, 3]
    assert tf.zeros(tf.concat([shape[::-1], [5]], 0)).shape.as_list() == [6, 4, None, 5]
    assert tf.get_static_value(shape) is None
    assert tf.get_static_value(shape, partial=True).tolist() == [None, 4, 6]
    assert tf.get_static_value(tf.reduce_prod(shape[1:])) == 24
    assert tf.get_static_value(tf.reduce_prod(shape)) is None


def test_what_changes_between_runs_has_no_static_value():
    changing = [tf.Variable(3) + 0, tf.placeholder_with_default(3, []), tf.random_uniform([], 0, 3, tf.int32)]
    assert [tf.get_static_value(x) for x in changing] == [None] * 3


def test_static_values_do_not_recurse():
    count = tf.constant(0)
    for _ in range(1500):
        count += 1
    assert tf.zeros([count]).shape == [1500]


def test_a_value_that_was_relied_on_cannot_be_fed(session):
    constant = tf.constant(3)
    assert tf.get_static_value(constant) == 3
    with pytest.raises(ValueError, match="static value"):
        session.run(constant, {constant: 4})


def test_a_constants_shape_may_hold_floats():
    assert tf.constant(0.1, shape=[5 / 2, 3]).shape == [2, 3]
