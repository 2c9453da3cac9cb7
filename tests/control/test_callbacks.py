import sys

import numpy as np
import pytest

import graphdiff as tf


def test_py_func_gets_arrays_of_its_own_and_gives_any_number(session):
    def spoil(values, word):
        values += 1
        return values.T, word + b"!"

    x, fed = tf.placeholder(tf.float32, [1, 2]), np.zeros((1, 2), np.float32)
    column, word = tf.py_func(spoil, [x, "hi"], [tf.float32, tf.string])
    doubled, word, nothing = session.run([2 * column, word, tf.numpy_function(lambda: None, [], [])], {x: fed})
    assert (doubled.tolist(), word, nothing, fed.tolist()) == ([[2], [2]], b"hi!", None, [[0, 0]])


@pytest.mark.parametrize(
    ("function", "error", "reason"),
    [
        (lambda: int("x"), tf.errors.InvalidArgumentError, "ValueError: invalid literal"),
        (lambda: next(iter([])), tf.errors.OutOfRangeError, "StopIteration"),
        (lambda: 1 / 0, tf.errors.UnknownError, "ZeroDivisionError"),
        (lambda: 1.0, tf.errors.InvalidArgumentError, "is float64, not float32"),
        (lambda: None, tf.errors.InvalidArgumentError, "returned 0 values"),
    ],
)
def test_py_func_fails_as_in_tensorflow(session, function, error, reason):
    with pytest.raises(error, match=reason):
        session.run(tf.py_func(function, [], tf.float32))


def test_a_callback_in_a_loop_runs_once_a_trip_and_may_use_the_session(session):
    x, calls = tf.placeholder(tf.float32, []), []
    square = x * x

    def call(value):
        calls.append(value)
        return session.run(square, {x: value})

    rows = tf.constant([1.0, 2.0, 3.0])
    y = tf.map_fn(lambda row: row * tf.reshape(tf.py_func(call, [row], tf.float32), []), rows)
    values, slopes = session.run([y, tf.gradients(y, rows)[0]])
    assert (values.tolist(), slopes.tolist(), calls) == ([1, 8, 27], [1, 4, 9], [1, 2, 3])


def test_an_interrupt_in_a_driven_loop_commits_nothing(session):
    def interrupt(i):
        if i == 3:
            raise KeyboardInterrupt

    v = tf.Variable(0)

    def body(i):
        with tf.control_dependencies([v.assign_add(1), tf.py_func(interrupt, [i], [])]):
            return i + 1

    session.run(v.initializer)
    with pytest.raises(KeyboardInterrupt):
        session.run(tf.while_loop(lambda i: True, body, [0]))
    assert session.run(v) == 0


def test_print_shows_its_first_few_runs(session, capsys):
    loop = tf.while_loop(lambda i: i < 5, lambda i: tf.Print(i + 1, [i, [[1.5, 2], [3, 4]]], "at ", first_n=2), [0])
    assert session.run(loop) == 5
    assert capsys.readouterr().err == "at [0][[1.5 2][3...]...]\nat [1][[1.5 2][3...]...]\n"


def test_the_newer_print_abridges_each_axis(session, capsys, tmp_path):
    table, log = tf.reshape(tf.range(9), [3, 3]), tmp_path / "log"
    session.run(tf.print("%s {}", table, {"k": tf.constant("v")}, summarize=1, sep="|", output_stream=sys.stdout))
    session.run(tf.print(tf.constant("alone"), output_stream=f"file://{log}", end="."))
    assert capsys.readouterr().out == """%s {}|[[0 ... 2]\n ...\n [6 ... 8]]|{'k': "v"}\n"""
    assert log.read_text() == "alone."
