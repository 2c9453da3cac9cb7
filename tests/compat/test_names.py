"""The names that programs use, and what is said of those that are missing."""

import operator
import subprocess
import sys
from pathlib import Path

import pytest

import graphdiff as tf

NAMES = Path(__file__).with_name("names.txt").read_text().split()


def test_every_promised_name_resolves():
    assert len(NAMES) > 600
    for name in NAMES:
        operator.attrgetter(name)(tf)


def test_importing_graphdiff_neither_loads_layers_nor_installs_the_alias():
    check = "import sys, graphdiff; assert not {'tensorflow', 'graphdiff.compat.layers'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("data", "tf.placeholder"),
        ("GradientTape", "tf.gradients"),
        ("estimator", "tf.Session"),
        ("embedding_lookup", "tf.nn.embedding_lookup"),
        ("contrib.layerz", "tf.contrib.layers"),
    ],
)
def test_a_missing_name_points_to_the_nearest_thing(name, advice):
    with pytest.raises(AttributeError, match=f"graphdiff has no tf.{name}.*{advice}"):
        operator.attrgetter(name)(tf)


def test_options_for_tensorflows_runtime_change_nothing():
    config = tf.ConfigProto(use_per_session_threads=True)
    config.gpu_options.allocator_type = "BFC"
    config.graph_options.rewrite_options.layout_optimizer = 2
    config.graph_options.place_pruned_graph = True
    config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    tf.config.experimental.set_memory_growth(tf.config.experimental.list_physical_devices()[0], True)
    with tf.device("/cpu:0"):
        x = tf.constant(2)
    with tf.colocate_with(x):
        y = x + 1
    options = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE, report_tensor_allocations_upon_oom=True)
    with tf.Session(config=config) as session:
        assert session.run(y, options=options, run_metadata=tf.RunMetadata()) == 3
    assert y.device == x.device != ""
    with pytest.raises(TypeError, match="timeout_in_ms"):
        tf.RunOptions(timeout_in_ms=5)


def test_the_calls_around_a_training_loop(session):
    variable = tf.Variable([0, 0, 0, 1], dtype=tf.dtypes.float32)
    ready, coordinator = tf.assert_variables_initialized(), tf.train.Coordinator()
    with pytest.raises(tf.errors.FailedPreconditionError):
        session.run(ready)
    session.run([variable.initializer, tf.tables_initializer()])
    assert session.run([ready, tf.nn.zero_fraction(variable)])[1] == 0.75
    threads = tf.train.start_queue_runners(coord=coordinator)
    coordinator.request_stop(KeyError("lost"))
    assert coordinator.should_stop()
    with pytest.raises(KeyError, match="lost"):
        coordinator.join(threads)


def test_an_extent_can_be_raised_to_a_power_as_scripts_for_tensorflow_2_do():
    depth = tf.zeros([2, 16]).shape[-1]
    assert (depth**-0.5, depth**2, 2**depth) == (0.25, 256, 65536)
