"""Seeded random programs that write variables and fail inside nested blocks, against the same programs in Python."""

import random
from functools import partial

import pytest

import graphdiff as tf

VARIABLES = 3


class Failed(Exception):
    pass


def statements(rng, depth):
    kinds = ["add", "add", "set", "check", "host"] + ["if", "repeat", "until"] * 2 * (depth > 0)
    return [
        (kind, rng.randrange(VARIABLES), rng.randrange(VARIABLES), rng.randrange(1000))
        + ((statements(rng, depth - 1), statements(rng, depth - 1)) if kind in ("if", "repeat", "until") else ())
        for kind in rng.choices(kinds, k=rng.randint(1, 3))
    ]


def in_python(program, state):
    for kind, a, b, number, *blocks in program:
        if kind == "add":
            state[a] += state[b] % 7 + 1
        elif kind in ("set", "host"):
            state[a] = (state[b] + number) % 11
        elif kind == "check" and (state[a] + number) % 9 == 0:
            raise Failed(f"[check {number}] [{state[b]}]")
        elif kind == "if":
            in_python(blocks[state[a] % 2], state)
        elif kind == "repeat":
            for _ in range(number % 4):
                in_python(blocks[0], state)
        elif kind == "until":
            trips = 0
            while state[a] % 3 and trips < 5:
                in_python(blocks[0], state)
                trips += 1


def in_graph(program, state):
    """An op that waits for the statements, each of which waits for the one before."""
    done = tf.no_op()
    for statement in program:
        with tf.control_dependencies([done]):
            done = tf.group(statement_in_graph(state, *statement))
    return done


def statement_in_graph(state, kind, a, b, number, *blocks):
    def body(i):
        with tf.control_dependencies([in_graph(blocks[0], state)]):
            return i + 1

    match kind:
        case "add":
            return state[a].assign_add(state[b] % 7 + 1)
        case "set":
            return state[a].assign((state[b] + number) % 11)
        case "host":
            return state[a].assign(tf.py_func(lambda x: x, [(state[b] + number) % 11], tf.int32))
        case "check":
            return tf.Assert(tf.not_equal((state[a] + number) % 9, 0), [f"check {number}", state[b]])
        case "if":
            return tf.cond(tf.equal(state[a] % 2, 0), *(partial(in_graph, block, state) for block in blocks))
        case "repeat":
            return tf.while_loop(lambda i: i < number % 4, body, [0])
        case "until":
            return tf.while_loop(lambda i: state[a] % 3 > 0, body, [0], maximum_iterations=5)


def assert_same_effects(session, seed):
    program, expected = statements(random.Random(seed), 2), [1, 2, 4]
    state = [tf.Variable(value) for value in expected]
    step = in_graph(program, state)
    session.run(tf.variables_initializer(state))
    for _ in range(4):
        changed = list(expected)
        try:
            in_python(program, changed)
        except Failed as failure:
            with pytest.raises(tf.errors.InvalidArgumentError) as raised:
                session.run(step)
            assert str(failure) in raised.value.message
        else:
            session.run(step)
            expected = changed
        assert session.run(state) == expected


def test_lowering(programs, session):
    for seed in range(40):
        assert_same_effects(session, seed)


def test_compiled_code(session):
    for seed in range(40, 44):
        assert_same_effects(session, seed)
