"""Programs as people write them become row regions, with as few products as nested reverse mode needs."""

from functools import cache
from unittest import mock

import numpy as np
import pytest

import graphdiff as tf
from codegen import ir
from codegen.cpu import backend
from codegen.kernels import Contraction, RowMap, RowRegion, RowSum, Tuning
from codegen.passes.pipeline import schedule
from tests.support import physics
from tests.support.networks import arrays_for
from tests.support.run_schedule import run_schedule

ROWS, WIDTH, DEPTH = 203, 12, 3


class Lowered(Exception):
    pass


@cache
def lowered(build, rows=ROWS, **settings):
    """The program that gives a loss and its gradients."""

    def stop(program, _):
        raise Lowered(program)

    with tf.Graph().as_default(), tf.device("/cpu:0"), tf.Session() as sess:
        model = physics.Model(**{"width": WIDTH, "depth": DEPTH, "dtype": "float64", **settings})
        loss = build(rows, model)
        slopes = tf.gradients(loss, tf.trainable_variables(), unconnected_gradients="zero")
        sess.run(tf.global_variables_initializer())
        with mock.patch.object(backend, "schedule", stop), pytest.raises(Lowered) as raised:
            sess.run([loss, slopes], model.feeds)
    return raised.value.args[0]


def checked(program, tuning=None):
    """Its schedule, once that has given the interpreter's results."""
    plan = schedule(program, tuning or Tuning())
    feeds, state = arrays_for(program.feeds), [3 * array for array in arrays_for(program.state, seed=1)]
    actual, expected = run_schedule(plan, feeds, state)[0], ir.interpret(program, feeds, state)[0]
    for result, reference in zip(actual, expected, strict=True):
        np.testing.assert_allclose(result, reference, rtol=1e-9, atol=1e-11 * abs(reference).max())
    return plan


def regions(plan):
    return [kernel for kernel in plan.kernels if isinstance(kernel, RowRegion)]


def work(region):
    """For each hidden layer: the products by its weights, and the terms of their gradient."""
    maps = [step for step in region.steps if isinstance(step, RowMap) and step.product]
    sums = [step for step in region.steps if isinstance(step, RowSum) and step.width == step.height == WIDTH]
    products = sum(step.width == step.product.depth == WIDTH for step in maps)
    return products / (DEPTH - 1), sum(len(step.terms) for step in sums) / (DEPTH - 1)


# The network and each distinct derivative take a sweep each way, and one term.
WORK = {
    physics.burgers: [(2, 1), (6, 3)],
    physics.equal_batches: [(2, 1), (6, 3)],
    physics.skip_connections: [(2, 1), (6, 3)],
    physics.constant_batch: [(6, 3)],
    physics.learned_points: [(6, 3)],
    physics.one_batch_in_parts: [(6, 3)],
    physics.third_derivative: [(8, 4)],
    physics.schrodinger: [(8, 4)],
    physics.navier_stokes: [(20, 10)],
    physics.fourier_features: [(6, 3)],
    physics.operator_network: [(6, 3)],
    physics.deformation: [(6, 3)],
    physics.joined_batches: [(4, 2)],
    physics.vectors: [(6, 3)],
    physics.jacobian: [(6, 3)],
    physics.eikonal: [(4, 2)],
    physics.columns: [(4, 2)],
    physics.normalised_weights: [(4, 2)],
    physics.logarithm_of_mean: [(4, 0), (6, 3)],
}


@pytest.mark.parametrize("build", WORK, ids=lambda build: build.__name__)
def test_each_batch_is_one_region_with_the_least_work(build):
    plan = checked(lowered(build))
    assert sorted(map(work, regions(plan))) == WORK[build]
    products = [kernel for kernel in plan.kernels if isinstance(kernel, Contraction)]
    assert all(extent < ROWS for kernel in products for extent in kernel.rows + kernel.columns + kernel.depth)


ACTIVATIONS = {
    "sin": tf.sin,
    "sigmoid": tf.sigmoid,
    "softplus": tf.nn.softplus,
    "elu": tf.nn.elu,
    "adaptive": lambda x: tf.tanh(10 * tf.Variable(0.1, dtype=x.dtype) * x),
    "softsign": tf.nn.softsign,
    "swish": lambda x: x * tf.sigmoid(x),
    "cubed relu": lambda x: tf.nn.relu(x) ** 3,
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_any_activation_will_do(name):
    plan = checked(lowered(physics.constant_batch, activation=ACTIVATIONS[name]))
    # No scale is moved through a choice, which may be there to keep an infinity out.
    assert list(map(work, regions(plan))) == [{"elu": (8, 4), "cubed relu": (7, 3)}.get(name, (6, 3))]


@pytest.mark.parametrize("build", [physics.skip_connections, physics.eikonal, physics.columns, physics.jacobian])
def test_a_batch_may_be_as_long_as_a_layer_is_wide(build):
    assert sorted(map(work, regions(checked(lowered(build, rows=WIDTH))))) == WORK[build]


def test_batch_statistics_leave_no_region_that_pays():
    plan = checked(lowered(physics.batch_norm))
    assert not regions(plan)
    assert any("No row region of 203 rows" in note and "and save only" in note for note in plan.notes)


def test_a_region_after_a_mean_computes_its_layers_again():
    plan = checked(lowered(physics.logarithm_of_mean))
    assert all(buffer.size < ROWS for region in regions(plan) for buffer in region.writes)


def test_terms_are_added_apart_if_that_is_asked():
    (region,) = regions(checked(lowered(physics.constant_batch), Tuning(merge_row_sums=False)))
    steps = [step for step in region.steps if isinstance(step, RowSum) and step.width == step.height == WIDTH]
    assert len(steps) > len({step.target for step in steps}) == DEPTH - 1


def peak_features(region):
    last = {tile: time for time, step in enumerate(region.steps) for tile in step.reads}
    alive, peak = set(), 0
    for time, step in enumerate(region.steps):
        alive = {tile for tile in alive if last[tile] >= time}.union(step.writes)
        peak = max(peak, sum(tile.width for tile in alive))
    return peak


@pytest.mark.parametrize(("merge", "tiles"), [(True, 7), (False, 6)])
def test_each_layer_keeps_few_tiles_alive(merge, tiles):
    plans = (checked(lowered(physics.constant_batch, depth=depth), Tuning(merge_row_sums=merge)) for depth in (5, 8))
    shallow, deep = (peak_features(*regions(plan)) for plan in plans)
    assert deep - shallow <= 3 * tiles * WIDTH


def test_like_layers_have_equal_bodies():
    def bodies(depth):
        (region,) = regions(schedule(lowered(physics.constant_batch, depth=depth), Tuning()))
        return {step.body for step in region.steps if isinstance(step, RowMap)}

    assert bodies(5) == bodies(8)


def test_a_new_batch_size_has_the_same_bodies():
    def bodies(rows):
        plan = schedule(lowered(physics.one_batch_in_parts, rows=rows), Tuning())
        return [step.body for region in regions(plan) for step in region.steps if isinstance(step, RowMap)]

    assert bodies(ROWS) == bodies(1000)


@pytest.mark.parametrize(
    ("tuning", "reason"),
    [(Tuning(most_live_bytes=100), "bytes alive, and the limit is 100"), (Tuning(most_region_steps=5), "limit is 5")],
)
def test_a_region_past_a_limit_is_refused(tuning, reason):
    plan = checked(lowered(physics.logarithm_of_mean), tuning)
    assert not regions(plan)
    assert any(reason in note for note in plan.notes)


@pytest.mark.parametrize(
    "tuning", [Tuning(widest_row_product=0), Tuning(widest_tile=WIDTH - 1), Tuning(fewest_rows=999)]
)
def test_wide_layers_and_short_batches_stay_whole(tuning):
    assert not any(work(region)[0] for region in regions(checked(lowered(physics.eikonal), tuning)))


def test_explain_names_the_op_that_ended_a_region():
    with tf.Graph().as_default(), tf.device("/cpu:0"), tf.Session() as sess:
        model = physics.Model()
        u = model.network(2, 1)(model.input(ROWS, 2))
        running = tf.cumsum(u, name="running")
        sess.run(tf.global_variables_initializer())
        text = str(sess.explain([running, tf.reduce_sum(u, name="total")], model.feeds))
    assert f"Row region of {ROWS} rows" in text
    assert "Ended by Sum 'total': a sum over the rows." in text
    assert "Ended by Cumsum 'running': it cannot run on a tile." in text
