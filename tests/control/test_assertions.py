import numpy as np
import pytest

import graphdiff as tf

VALUES = [[1, 1], [0, 0.5], [0.5, 1.5], -2, []]
PASSES = {
    "equal": (lambda x: tf.assert_equal(x, 1), "10001"),
    "none_equal": (lambda x: tf.assert_none_equal(x, 1), "01111"),
    "less": (lambda x: tf.assert_less(x, 1), "01011"),
    "less_equal": (lambda x: tf.assert_less_equal(x, 1), "11011"),
    "greater": (lambda x: tf.assert_greater(x, 0.5), "10001"),
    "greater_equal": (lambda x: tf.assert_greater_equal(x, 0.5), "10101"),
    "positive": (tf.assert_positive, "10101"),
    "non_negative": (tf.assert_non_negative, "11101"),
    "negative": (tf.assert_negative, "00011"),
    "non_positive": (lambda x: tf.assert_non_positive(x - 1), "11011"),
    "near": (lambda x: tf.assert_near(x, 1, rtol=0, atol=1), "10101"),
    "rank": (lambda x: tf.assert_rank(x, 1), "11101"),
    "rank_at_least": (lambda x: tf.assert_rank_at_least(x, 1), "11101"),
    "rank_in": (lambda x: tf.assert_rank_in(x, [0, 2]), "00010"),
    "shapes": (lambda x: tf.debugging.assert_shapes([(tf.ones([3, 2]), (3, "N")), (x, ("N",))]), "11100"),
    "last_axes": (lambda x: tf.debugging.assert_shapes([(x[None], ("*", 1, ".")), (x, (..., "2"))]), "11100"),
    "increasing": (lambda x: tf.Assert(tf.is_strictly_increasing(x), [x]), "01111"),
    "non_decreasing": (lambda x: tf.Assert(tf.is_non_decreasing(-x), [x]), "10011"),
}


@pytest.mark.parametrize("name", PASSES)
def test_the_family(programs, session, name):
    build, expected = PASSES[name]
    x, found = tf.placeholder(tf.float32), ""
    check = build(x)
    for value in VALUES:
        try:
            session.run(check, {x: value})
            found += "1"
        except tf.errors.InvalidArgumentError:
            found += "0"
    assert found == expected


@pytest.mark.parametrize("label", ["words", ["words"]])
def test_the_message_shows_the_first_values(session, label):
    x = tf.placeholder(tf.float32, [None, 2])
    with pytest.raises(tf.errors.InvalidArgumentError) as failure:
        session.run(tf.Assert(x[0, 0] < 0, [tf.constant(label), x, tf.size(x)]), {x: [[0.5, 1 / 3], [2, 3]]})
    assert "assertion failed: [words] [[0.5 0.333333343][2...]...] [4]" in failure.value.message


def test_what_is_known_to_be_wrong_fails_while_the_graph_is_built():
    x = tf.zeros([2, 3])
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"\[careful\] \[Condition x == y"):
        tf.assert_equal(tf.shape(x), [2, 4], message="careful")
    with pytest.raises(ValueError, match="must have rank 1"):
        tf.assert_rank(x, 1)
    with pytest.raises(ValueError, match="must have the extent N"):
        tf.debugging.assert_shapes({x: ("N", "N")})
    with pytest.raises(ValueError, match="must be a scalar"):
        tf.assert_scalar(x)
    with pytest.raises(ValueError, match="one floating type"):
        tf.assert_same_float_dtype([x], tf.float64)
    for check in tf.assert_integer, tf.assert_proper_iterable, lambda x: tf.assert_type(x, tf.int32):
        with pytest.raises(TypeError):
            check(x)


def test_check_numerics_says_what_it_found(session):
    x = tf.placeholder(tf.float32, [2])
    checked = tf.check_numerics(x, "watch")
    for value, found in ([1, np.nan], "NaN"), ([-np.inf, 1], "Inf"), ([np.inf, np.nan], "Inf and NaN"):
        with pytest.raises(tf.errors.InvalidArgumentError, match=f"watch : Tensor had {found} values"):
            session.run(checked, {x: value})
    with pytest.raises(tf.errors.InvalidArgumentError, match="gradient is not finite"):
        session.run(tf.gradients(tf.sqrt(checked), x), {x: [1, 0]})


def test_add_check_numerics_ops_names_the_tensor(session):
    x = tf.placeholder(tf.float32, [])
    tf.log(tf.verify_tensor_all_finite(x, "x"), name="culprit")
    with pytest.raises(tf.errors.InvalidArgumentError, match="culprit:0 : Tensor had NaN"):
        session.run(tf.add_check_numerics_ops(), {x: -1})
