from collections import namedtuple

import numpy as np
import pytest

import graphdiff as tf

Pair = namedtuple("Pair", "first second")


@pytest.fixture
def flag():
    return tf.placeholder(tf.bool, [])


def test_results_keep_their_structure_and_may_differ_in_shape(session, flag):
    x = tf.placeholder(tf.float32, [2])
    out = tf.cond(
        flag, lambda: {"a": Pair(x, 1), "b": "yes"}, lambda: {"b": "no", "a": Pair(tf.concat([x, x], 0), tf.size(x))}
    )
    assert out["a"].first.shape.as_list() == [None]
    taken, other = (session.run(out, {flag: value, x: [1, 2]}) for value in (True, False))
    assert (taken["a"].first.tolist(), taken["a"].second, taken["b"]) == ([1, 2], 1, b"yes")
    assert (other["a"].first.tolist(), other["a"].second, other["b"]) == ([1, 2, 1, 2], 2, b"no")


def test_a_list_of_one_is_unpacked_unless_strict(flag):
    assert isinstance(tf.cond(flag, lambda: [1], lambda: 2), tf.Tensor)
    assert isinstance(tf.cond(flag, lambda: [1], lambda: [2], strict=True), list)
    with pytest.raises(ValueError, match="structures differ"):
        tf.cond(flag, lambda: [1], lambda: 2, strict=True)


def test_only_the_branch_taken_writes_and_an_op_becomes_the_predicate(session, flag):
    yes, no = tf.Variable(0), tf.Variable(0)
    step = tf.cond(flag, lambda: yes.assign_add(1).op, lambda: no.assign_add(10).op)
    session.run(tf.global_variables_initializer())
    assert [session.run(step, {flag: value}) for value in (True, False, True)] == [True, False, True]
    assert session.run([yes, no]) == [2, 10]


def test_an_output_that_is_not_needed_has_no_effect(session, flag):
    count = tf.Variable(0)
    plain, _ = tf.cond(flag, lambda: (1, count.assign_add(1)), lambda: (2, 0))
    session.run(count.initializer)
    session.run(tf.group(plain), {flag: True})
    assert session.run(count) == 0


def test_a_branch_fails_only_if_it_is_taken(session, flag):
    x, index = tf.placeholder(tf.float32, [None]), tf.placeholder(tf.int32, [])
    by_value = tf.cond(flag, lambda: tf.gather(x, index), lambda: -1.0)
    by_shape = tf.cond(flag, lambda: tf.reshape(x, []), lambda: -1.0)
    for y, reason in (by_value, "an index is not in"), (by_shape, "Reshape"):
        assert session.run(y, {flag: False, x: [1, 2], index: 7}) == -1
        with pytest.raises(tf.errors.InvalidArgumentError, match=reason):
            session.run(y, {flag: True, x: [1, 2], index: 7})


def test_a_branch_may_initialise_a_variable(session):
    v = tf.Variable(3.0)
    y = tf.cond(tf.is_variable_initialized(v), lambda: v + 1, lambda: v.assign(7.0))
    assert [session.run(y) for _ in range(2)] == [7, 8]


def test_a_variable_made_in_a_branch_lives_outside_it(session, flag):
    tf.cond(flag, lambda: tf.Variable(lambda: tf.ones([2]) * 3, name="v") + 1, lambda: tf.zeros([2]))
    (v,) = tf.global_variables()
    session.run(v.initializer)
    assert (v.name, session.run(v).tolist()) == ("cond/v:0", [3, 3])


def test_case_and_switch_case(session):
    n = tf.placeholder(tf.int32, [])
    pairs = [(n > k, lambda k=k: k) for k in (20, 10, 0)]
    functions = [lambda k=k: k * k for k in range(5)]
    fetches = [
        tf.case(pairs, lambda: -1),
        tf.case(pairs),
        tf.switch_case(n, functions),
        tf.switch_case(n, dict(enumerate(functions)), lambda: -1),
        tf.switch_case(n, functions[3:4]),
    ]
    found = [session.run(fetches, {n: value}) for value in (25, 15, 3, 0, -2)]
    assert found == [[20, 20, 16, -1, 9], [10, 10, 16, -1, 9], [0, 0, 9, 9, 9], [-1, 0, 0, 0, 9], [-1, 0, 16, -1, 9]]
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"more than one predicate is true:\] \[0 1 1\]"):
        session.run(tf.case(pairs, lambda: -1, exclusive=True), {n: 15})


def test_the_gradient_of_a_gather_stays_sparse(session, flag):
    table = tf.Variable(np.ones((4, 2)))
    y = tf.cond(flag, lambda: 3 * tf.gather(table, [2]), lambda: tf.zeros([1, 2], tf.float64))
    (grad,) = tf.gradients(y, table)
    session.run(table.initializer)
    taken, other = (session.run(grad, {flag: value}) for value in (True, False))
    assert (taken.indices.tolist(), taken.values.tolist(), other.values.shape) == ([2], [[3, 3]], (0, 2))


def test_an_unconnected_output_has_no_gradient(flag):
    x = tf.constant(2.0)
    assert tf.gradients(tf.cond(flag, lambda: (x, 1.0), lambda: (-x, 2.0))[1], x) == [None]


def test_what_a_branch_makes_stays_inside_it(session, flag):
    inside = []
    tf.cond(flag, lambda: inside.append(tf.exp(1.0)) or 1, lambda: 2)
    with pytest.raises(ValueError, match="Exp 'cond/Exp' was made inside a conditional"):
        inside[0] + 1
    with pytest.raises(ValueError, match="cannot fetch"):
        session.run(inside[0])
    with pytest.raises(ValueError, match="cannot feed"):
        session.run(flag, {inside[0]: 1})


@pytest.mark.parametrize(
    ("build", "error", "reason"),
    [
        (lambda p: tf.cond(True, lambda: 1, lambda: 2), TypeError, "Python bool"),
        (lambda p: tf.cond(tf.constant(1), lambda: 1, lambda: 2), TypeError, "must be a bool"),
        (lambda p: tf.cond([p, p], lambda: 1, lambda: 2), ValueError, "must be a scalar"),
        (lambda p: tf.cond(p, lambda: 1), TypeError, "false_fn must be a function"),
        (lambda p: tf.cond(p, lambda: 1, lambda: 2.0), ValueError, "int32 where the other gives float32"),
        (lambda p: tf.case([[p, lambda: 1]]), TypeError, "must be a tuple"),
        (lambda p: tf.switch_case(tf.constant(0), {0: int, 2: int}), ValueError, r"not \[0, 2\]"),
    ],
)
def test_mistakes_are_named(flag, build, error, reason):
    with pytest.raises(error, match=reason):
        build(flag)
