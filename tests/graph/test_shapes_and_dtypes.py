import itertools
import pickle

import numpy as np
import pytest

import graphdiff as tf
from graphdiff.graph import broadcast_dims


@pytest.mark.parametrize("spelling", ["float32", "float", np.float32, np.dtype(">f4"), float, tf.float32])
def test_a_dtype_has_many_spellings(spelling):
    assert tf.as_dtype(spelling) is tf.float32
    assert tf.float32 == spelling and tf.float64 != spelling


@pytest.mark.parametrize("spelling", [None, "float99", 1.5, np.dtype("datetime64[s]")])
def test_other_things_are_not_dtypes(spelling):
    assert tf.float32 != spelling
    with pytest.raises(TypeError, match="not a dtype"):
        tf.as_dtype(spelling)


def test_dtype_properties():
    assert (tf.int8.min, tf.uint16.max, tf.float16.max) == (-128, 65535, 65504)
    assert tf.complex128.real_dtype is tf.float64 and not tf.complex64.is_floating
    assert tf.as_dtype(str) is tf.string and tf.int64.as_numpy_dtype is np.int64
    assert pickle.loads(pickle.dumps(tf.half)) is tf.float16


def test_shapes_merge_and_compare():
    shape = tf.TensorShape([None, 3])
    assert shape.merge_with([2, None]) == [2, 3] and shape.merge_with(None) == shape
    assert shape.concatenate([4])[1:].num_elements() == 12 and shape.num_elements() is None
    assert shape.most_specific_compatible_shape([2, 4]).as_list() == [None, None]
    assert tf.TensorShape(None).with_rank(2) == [None, None] and tf.TensorShape([]) and not tf.TensorShape(None)
    assert [str(shape), str(shape[1:]), str(tf.TensorShape(None))] == ["(?, 3)", "(3,)", "<unknown>"]
    for bad in [lambda: shape.merge_with([2, 4]), lambda: shape.with_rank(1), lambda: tf.TensorShape([-1])]:
        with pytest.raises(ValueError):
            bad()
    with pytest.raises(TypeError):
        tf.TensorShape([2.5])


def test_an_unknown_rank_is_sliced_and_compared():
    unknown = tf.TensorShape(None)
    assert [unknown[key].ndims for key in np.s_[:2, 1:4, 1:, -2:1, :-1]] == [2, 3, None, None, None]
    unknown.assert_same_rank([1])
    with pytest.raises(ValueError, match="rank 2"):
        unknown[:1].assert_same_rank([1, 2])


def test_dimensions_act_as_integers():
    unknown, six = tf.TensorShape([None, 6])
    assert (six.value, unknown.value) == (6, None)
    assert (2 * six + 1, six // 4, 1.5 * six, 3 / six, six - 7) == (13, 1, 9.0, 0.5, -1)
    assert (six * unknown).value is None and (unknown < 3) is None
    assert np.zeros([six, 2]).shape == (6, 2) and tf.constant([six, 2]).dtype is tf.int32
    assert np.sqrt(np.prod(tf.TensorShape([six, six]))) == np.asarray(six) == 6
    with pytest.raises(TypeError, match="tf.shape"):
        int(unknown)


def test_extents_can_be_plain(request):
    request.addfinalizer(tf.disable_v2_tensorshape)
    tf.enable_v2_tensorshape()
    assert [type(extent) for extent in tf.TensorShape([None, 6])] == [type(None), int]


def test_broadcasting_partial_shapes_never_contradicts_numpy():
    shapes = [shape for rank in range(3) for shape in itertools.product([0, 1, 3], repeat=rank)]
    for a, b in itertools.product(shapes, shapes):
        try:
            expected = np.broadcast_shapes(a, b)
        except ValueError:
            with pytest.raises(ValueError):
                broadcast_dims(a, b)
            continue
        assert broadcast_dims(a, b) == expected
        assert tf.TensorShape(broadcast_dims((None,) * len(a), b)).is_compatible_with(expected)
