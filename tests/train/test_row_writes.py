"""Writes of a few rows are committed in place."""

import numpy as np
import pytest

import graphdiff as tf
from codegen import ir, kernels
from codegen.passes.pipeline import schedule
from graphdiff.session import steps
from tests.support.run_schedule import run_schedule

ROWS = 100_003


@pytest.mark.parametrize("make", [tf.train.GradientDescentOptimizer, tf.train.AdagradOptimizer])
def test_an_embeddings_step_has_no_loop_over_the_table(session, monkeypatch, make):
    table, bias = tf.Variable(tf.ones([ROWS, 2])), tf.Variable(tf.zeros([ROWS]))
    ids, w = tf.placeholder(tf.int64, [None, 3]), tf.Variable([1.0, 2.0])
    products = tf.nn.embedding_lookup(table, ids) * tf.gather(table, ids[:, :1]) * w
    scores = tf.reduce_sum(products, 2) + tf.gather(bias, ids)
    grads, _ = tf.clip_by_global_norm(tf.gradients(tf.square(scores), [table, bias, w]), 1.0)
    step = make(0.1).apply_gradients(zip(grads, [table, bias, w], strict=True), tf.train.get_or_create_global_step())
    session.run(tf.global_variables_initializer())

    stages, lower = [], steps.lower_stage
    monkeypatch.setattr(steps, "lower_stage", lambda *arguments: stages.append(lower(*arguments)) or stages[-1])
    for batch in [[[5, 7, 5], [ROWS - 1, 0, 7]], [[9] * 3] * 2]:
        session.run(step, {ids: batch})
    assert np.flatnonzero(session.run(bias)).tolist() == [0, 5, 7, 9, ROWS - 1]
    (stage,) = stages  # However many of the rows are distinct.
    plan = schedule(stage.program, kernels.Tuning())
    for kernel in plan.kernels + plan.commit:
        if isinstance(kernel, kernels.Scatter):
            assert kernel.updates.size < 100
        else:
            assert np.prod(kernel.extents if isinstance(kernel, kernels.Map) else kernel.kept + kernel.reduced) < 100


def test_rows_are_written_in_order_from_the_values_before_the_run(session):
    table, other, rows = tf.Variable([1, 2, 3, 4]), tf.Variable([10, 20]), tf.Variable([3, 0], dtype=tf.int64)
    added = tf.scatter_add(table, rows, other)
    writes = [
        tf.scatter_mul(tf.scatter_update(added, [1], [7]), [1, 3, 1], [2, 2, 3]).op,
        other.assign(other + tf.gather(table, rows)).op,
        tf.scatter_max(tf.scatter_min(rows, [0], [1]), [1], [2]).op,
    ]
    session.run(tf.global_variables_initializer())
    before, between, _ = session.run([table, added, writes])
    assert (before.tolist(), between.tolist()) == ([1, 2, 3, 4], [21, 2, 3, 14])
    assert [x.tolist() for x in session.run([table, other, rows])] == [[21, 42, 3, 28], [14, 21], [1, 2]]


def test_extremes_pass_over_an_update_of_nan_and_keep_one_that_is_there(session):
    scatters = [f(tf.Variable([1, np.nan]), [0, 0, 1], [np.nan, 2, 2]) for f in (tf.scatter_min, tf.scatter_max)]
    session.run(tf.global_variables_initializer())
    np.testing.assert_array_equal(session.run(scatters), [[1, np.nan], [2, np.nan]])


def test_a_value_broadcasts_to_the_part_that_it_is_assigned_to(session):
    table = tf.Variable(np.zeros((2, 3)))
    session.run(table.initializer)
    session.run(table[:, 1:].assign([1, 2]))
    assert session.run(table[1].assign(5)).tolist() == [[0, 1, 2], [5, 5, 5]]


@pytest.mark.parametrize("row", [(), (3,)])
def test_a_gather_of_the_rows_just_set_keeps_the_ends_that_it_clamps_to(row):
    base, indices = ir.placeholder("int32", (9, *row)), ir.placeholder("int64", (5,))
    updates = ir.placeholder("int32", (5, *row))
    program = ir.Program((base, indices, updates), (ir.gather(ir.scatter(None, base * 2, indices, updates), indices),))
    feeds = [np.arange(x.size, dtype=x.dtype).reshape(x.shape) + 100 * (x is updates) + 1 for x in program.feeds]
    feeds[1] = np.array([4, -2, 4, 11, 6])
    actual, _ = run_schedule(schedule(program, kernels.Tuning()), feeds, [])
    np.testing.assert_array_equal(actual, ir.interpret(program, feeds)[0])
