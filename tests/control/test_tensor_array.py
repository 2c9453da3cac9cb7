import numpy as np
import pytest

import graphdiff as tf
from graphdiff.ops.control.elements import Elements


def array(size, **options):
    return tf.TensorArray(tf.float32, size, **options)


def test_each_method(session):
    x = tf.placeholder(tf.float32, [3, 2])
    rows = array(4).unstack(x)
    grown = array(0, dynamic_size=True).scatter([3, 1], x[:2])
    pieces = array(2, infer_shape=False).split(x, [1, 2])
    fetches = [
        rows.stack(),
        rows.write(0, x[2]).identity().gather([0, 0, 3]),
        rows.read(0),
        grown.size(),
        grown.concat(),
        pieces.read(1),
        pieces.concat(),
        array(0, element_shape=[5]).stack(),
    ]
    assert [y.shape.as_list() for y in fetches[:3]] == [[4, 2], [3, 2], [2]]
    *found, empty = session.run(fetches, {x: [[1, 2], [3, 4], [5, 6]]})
    assert [value.tolist() for value in found] == [
        [[1, 2], [3, 4], [5, 6], [0, 0]],
        [[5, 6], [5, 6], [0, 0]],
        [1, 2],
        4,
        [0, 0, 3, 4, 0, 0, 1, 2],
        [[3, 4], [5, 6]],
        [[1, 2], [3, 4], [5, 6]],
    ]
    assert empty.shape == (0, 5)


def test_an_array_grows_in_a_branch_in_a_loop(session):
    x = tf.placeholder(tf.float32, [None])

    def body(i, kept):
        return i + 1, tf.cond(x[i] > 0, lambda: kept.write(kept.size(), x[i] * x[i]), lambda: kept)

    kept = tf.while_loop(lambda i, _: i < tf.size(x), body, (0, array(0, dynamic_size=True)))[1].stack()
    fetches = [kept, tf.gradients(kept, x)[0]]
    for values in np.float32([2, -1, 3]), np.float32([-1]), np.arange(-9, 70, dtype=np.float32):
        squares, slopes = session.run(fetches, {x: values})
        np.testing.assert_array_equal(squares, values[values > 0] ** 2)
        np.testing.assert_array_equal(slopes, 2 * np.maximum(values, 0))


def test_elements_may_differ_in_shape_in_a_loop(session):
    x = tf.placeholder(tf.float32, [3])
    start = (0, array(3, infer_shape=False))
    prefixes = tf.while_loop(lambda i, _: i < 3, lambda i, out: (i + 1, out.write(i, x[: i + 1] ** 2)), start)[1]
    joined, slope = session.run([prefixes.concat(), tf.gradients(prefixes.read(1), x)[0]], {x: [1, 2, 3]})
    assert (joined.tolist(), slope.tolist()) == ([1, 1, 4, 1, 4, 9], [2, 4, 0])
    with pytest.raises(tf.errors.InvalidArgumentError, match="different shapes cannot be stacked"):
        session.run(prefixes.stack(), {x: [1, 2, 3]})


def test_the_gradient_of_a_read_does_not_tape_the_array(programs, session):
    def body(i, powers):
        return i + 1, powers.write(i + 1, tf.cond(x > 0, lambda: powers.read(i) * x, lambda: x))

    x = tf.placeholder(tf.float32, [])
    powers = tf.while_loop(lambda i, _: i < 50, body, (0, array(1, dynamic_size=True).write(0, x)))[1].stack()
    assert session.run(tf.gradients(powers, x), {x: 1}) == [sum(range(52))]
    assert max(value.size for program in programs for value in (*program.feeds, *program.results)) == 64


def test_strings(session):
    words = tf.TensorArray(tf.string, 3).write(0, "a").write(2, "c")
    assert session.run(tf.map_fn(lambda word: word, words.stack())).tolist() == [b"a", b"", b"c"]


def test_mistakes_are_named(session):
    index = tf.placeholder(tf.int32, [])
    for y in array(2).write(index, 1.0).read(0), array(2).write(0, 1.0).read(index):
        for value in -1, 2:
            with pytest.raises(tf.errors.InvalidArgumentError, match="outside the TensorArray"):
                session.run(y, {index: value})
    with pytest.raises(tf.errors.InvalidArgumentError, match="nothing is written there"):
        session.run(array(2).read(1))
    with pytest.raises(ValueError, match=r"have shape \[2\], not \[1\]"):
        array(2).write(0, [1.0, 2.0]).write(1, [1.0])
    with pytest.raises(tf.errors.InvalidArgumentError, match="gives int32 to a TensorArray of float32"):
        array(2).write(0, tf.constant(1))


def test_every_version_of_a_list_on_the_host_keeps_its_elements():
    rng, versions = np.random.default_rng(0), [(Elements(), {})]
    for number in range(200):
        elements, expected = versions[rng.integers(len(versions))]
        changes = {int(rng.integers(6)): None if number % 5 == 0 else np.array(number)}
        versions.append((elements.changed(changes), {k: x for k, x in (expected | changes).items() if x is not None}))
    assert all(elements.rows == expected for elements, expected in versions)
