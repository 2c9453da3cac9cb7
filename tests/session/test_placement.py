import numpy as np
import pytest

import graphdiff as tf
from codegen.backend import OutOfMemory
from codegen.ptx.simulator import SimulatedDevice
from graphdiff.session import placement
from tests.support.interpreter_backend import InterpreterBackend


@pytest.fixture
def cards(programs, monkeypatch):
    """Two stand-ins for GPUs."""
    backends = [InterpreterBackend(), InterpreterBackend()]
    monkeypatch.setattr(placement, "find_gpus", lambda: backends)
    monkeypatch.setattr(placement, "open_gpu", lambda config, card: card)
    return backends


def pinned(*devices):
    y = tf.constant(0)
    for device in devices:
        with tf.device(device):
            y = y + 1
    return y


@pytest.mark.parametrize(
    "devices, options, expected",
    [
        ([None], {}, "GPU:0"),
        (["/cpu:0", "/cpu:0"], {}, "CPU:0"),
        (["/cpu:0", None], {}, "GPU:0"),
        (["/cpu:0", "/gpu:1", "/gpu:0"], {}, "GPU:1"),
        ([None], {"device_count": {"GPU": 0}}, "CPU:0"),
        (["/gpu:0"], {"device_count": {"GPU": 0}, "allow_soft_placement": True}, "CPU:0"),
        (["/gpu:7"], {"allow_soft_placement": True}, "GPU:0"),
    ],
)
def test_where_a_plan_runs(cards, programs, capsys, devices, options, expected):
    with tf.Session(config=tf.ConfigProto(log_device_placement=True, **options)) as session:
        assert session.run(pinned(*devices)) == len(devices)
    compiled = {"CPU:0": programs, "GPU:0": cards[0].programs, "GPU:1": cards[1].programs}
    assert [name for name in compiled if compiled[name]] == [expected]
    assert f"(AddV2): /device:{expected}" in capsys.readouterr().out


def test_visible_device_list_renumbers(cards):
    config = tf.ConfigProto()
    config.gpu_options.visible_device_list = "1"
    with tf.Session(config=config) as session:
        assert session.run(pinned("/gpu:0")) == 1 and cards[1].programs
        with pytest.raises(tf.errors.InvalidArgumentError, match="the devices are /device:CPU:0, /device:GPU:0"):
            session.run(pinned("/gpu:1"))


def test_a_missing_gpu_is_explained(session, monkeypatch):
    monkeypatch.setenv("GRAPHDIFF_GPU", "off")
    assert not tf.test.is_gpu_available() and [d.device_type for d in tf.config.list_physical_devices()] == ["CPU"]
    with pytest.raises(tf.errors.InvalidArgumentError, match="(?s)GPU:0.*GRAPHDIFF_GPU.*allow_soft_placement"):
        session.run(pinned("/gpu:0"))


def test_running_out_of_memory_leaves_the_session_usable(cards, session, monkeypatch):
    def refuse(*args):
        raise OutOfMemory("needs 1 TiB")

    v = tf.Variable(1)
    step = tf.assign_add(v, 1)
    session.run(v.initializer)
    with monkeypatch.context() as patch, pytest.raises(tf.errors.ResourceExhaustedError, match="GPU:0.*1 TiB"):
        patch.setattr(cards[0], "compile", refuse)
        session.run(step)
    assert session.run(step) == 2


def test_variables_follow_the_plans_that_use_them(device, session):
    v, steps, reads = tf.Variable([0.0, 1.0]), {}, {}
    for name in ["/cpu:0", "/gpu:0"]:
        with tf.device(name):
            steps[name], reads[name] = tf.assign_add(v, [1.0, 1.0]), -v
    session.run(v.initializer)
    for count, name in enumerate(["/cpu:0", "/cpu:0", "/gpu:0", "/gpu:0", "/cpu:0", "/gpu:0"], 1):
        assert session.run(steps[name])[0] == session.run(v)[0] == count
        assert [session.run(read)[1] for read in reads.values()] == [-count - 1] * 2
    assert "CPU" in str(session.explain(steps["/cpu:0"])) and ".entry" in session.explain(steps["/gpu:0"]).ptx
    assert tf.test.is_gpu_available() and tf.config.list_physical_devices("GPU")[0].name == "/physical_device:GPU:0"


def test_an_embedding_pinned_to_the_cpu_trains_with_the_rest_on_the_gpu(device, session):
    with tf.device("/cpu:0"):
        table = tf.Variable(np.arange(6.0).reshape(3, 2))
        rows = tf.gather(table, [2, 0, 2])
    with tf.device("/gpu:0"):
        step = tf.train.GradientDescentOptimizer(0.125).minimize(tf.reduce_sum(rows * rows))
    session.run(table.initializer)
    session.run(step)
    assert session.run(rows).tolist() == [[2, 2.5], [0, 0.75], [2, 2.5]]


def test_both_devices_draw_the_same_random_values(device):
    x, drawn = tf.random_uniform([37], seed=1), []
    for gpus in [0, 1]:
        with tf.Session(config=tf.ConfigProto(device_count={"GPU": gpus})) as session:
            drawn.append([session.run(x), session.run(x)])
    np.testing.assert_array_equal(*drawn)


def test_further_cpus_are_names_for_the_one(programs):
    config = tf.ConfigProto(device_count={"CPU": 2}, gpu_options={"allow_growth": True})
    with tf.Session(config=config) as session:
        assert session.run(pinned("/cpu:0", "/cpu:1")) == 2 and len(programs) == 1


def test_a_least_compute_capability(device):
    assert tf.test.is_gpu_available(min_cuda_compute_capability=(7, 5))
    assert not tf.test.is_gpu_available(min_cuda_compute_capability=(99, 0))


def test_a_full_device_drops_other_shapes_before_it_gives_up(monkeypatch):
    small = SimulatedDevice(capacity=1 << 20)
    monkeypatch.setattr(placement, "find_gpus", lambda: [small])
    x, total = tf.placeholder(tf.float32, [None]), tf.Variable(0.0)
    step = total.assign_add(tf.reduce_max(x))
    with tf.Session() as session:
        session.run(total.initializer)
        for count in range(1, 5):
            assert session.run(step, {x: np.ones(100_000 + count)}) == count
        with pytest.raises(tf.errors.ResourceExhaustedError, match="GPU:0"):
            session.run(step, {x: np.ones(1 << 20)})
        assert session.run(step, {x: [1]}) == 5
