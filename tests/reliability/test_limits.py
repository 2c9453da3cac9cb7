"""What is within a stated limit works, and what is past it is refused by name."""

import tracemalloc

import numpy as np
import pytest

import graphdiff as tf
from codegen.cpu import memory
from codegen.cpu.rows import chunks, emit
from codegen.cpu.task import MOST_CHUNK_CYCLES
from tests.support.fed import evaluate


def test_rank_32_works_and_33_is_refused(session):
    x = np.arange(6, dtype=np.float32).reshape(2, *[1] * 30, 3)
    (slope,) = evaluate(session, lambda x: tf.gradients(tf.reduce_sum(tf.transpose(x) ** 2, 0), x), x)
    np.testing.assert_array_equal(slope, 2 * x)
    with pytest.raises(ValueError, match="ExpandDims.*rank 33, and the limit is 32"):
        tf.expand_dims(x, 0)
    anything = tf.placeholder(tf.float32)
    with pytest.raises(tf.errors.InvalidArgumentError, match="rank 33, and the limit is 32"):
        session.run(tf.expand_dims(anything, 0), {anything: x})
    with pytest.raises(ValueError, match="rank 33, and the limit is 32"):
        session.run(-anything, {anything: x[None]})


def test_a_few_bytes_cannot_ask_for_endless_work():
    with pytest.raises(ValueError, match="Sum.*may have 1,048,576 elements at most"):
        tf.reduce_sum([1.0], tf.zeros([2**31 - 1], tf.int32))
    assert tf.get_static_value(tf.constant(0, shape=[2**28, 2**28])) is None
    for cut in lambda x: tf.split(x, 2**31 - 1), lambda x: tf.unstack(x, 2**31 - 1):
        with pytest.raises(ValueError, match="1,048,576"):
            cut(tf.placeholder(tf.float32))


def test_a_position_that_may_not_fit_its_dtype_is_refused():
    with pytest.raises(ValueError, match="ArgMax.*may not fit int32"):
        tf.argmax(tf.placeholder(tf.int8, [2**31 + 1]), output_type=tf.int32)


def test_bodies_nest_32_deep_and_no_deeper(session):
    def nested(depth, x):
        if depth % 8:
            return tf.cond(x > 0, lambda: nested(depth - 1, 2 * x), lambda: x)
        return tf.foldl(lambda x, y: nested(depth - 1, x * y), tf.constant([2.0]), x) if depth else x

    assert evaluate(session, lambda x: [y := nested(32, x), *tf.gradients(y, x)], np.float32(3)) == [3 * 2**32, 2**32]
    with pytest.raises(ValueError, match="may nest 32 deep"):
        nested(33, tf.constant(1.0))
    assert session.run(tf.constant(1) + 1) == 2


def test_a_plan_that_cannot_fit_names_its_largest_tensors_and_takes_no_memory(monkeypatch):
    x, count = tf.placeholder(tf.float32, [None, 1]), tf.Variable(0)
    totals = tf.cumsum(x * tf.transpose(x), name="totals")
    fetches = [tf.reduce_sum(totals * totals[::-1]), count.assign_add(1)]
    monkeypatch.setattr(memory, "usable_memory", lambda: 1 << 30)
    with tf.Session(config=tf.ConfigProto(device_count={"GPU": 0})) as session:
        session.run(count.initializer)
        with monkeypatch.context() as patch, pytest.raises(tf.errors.ResourceExhaustedError) as raised:
            patch.delattr(memory, "aligned_bytes")
            session.run(fetches, {x: np.ones((20_000, 1))})
        assert "1,600,000,000 bytes from Cumsum 'totals', created at test_limits.py" in raised.value.message
        assert raised.value.op in (totals.op, totals.op.inputs[0].op)
        assert session.run(fetches, {x: np.ones((2, 1))}) == [8, 1]


def test_what_is_too_large_is_refused_under_a_memory_cap(run_script, tmp_path):
    for name in "graph.pb", "model.index":
        with open(tmp_path / name, "wb") as sparse:
            sparse.truncate(2**31 + 1)
    script = f"""
import resource
session, n = tf.Session(config=tf.ConfigProto(device_count={{"GPU": 0}})), 2**15
session.run(tf.random_normal([3]))
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (1 << 30),) * 2)
for y in [
    tf.random_normal([n, n], name="large"),
    tf.Variable(tf.zeros([n, n]), name="large").initializer,
    tf.signal.rfft(tf.ones([4]), [2**30], name="large"),
]:
    try:
        session.run(y)
    except tf.errors.ResourceExhaustedError as error:
        print("large" in error.op.name)
for read, name in (tf.import_graph_def, "graph.pb"), (tf.train.NewCheckpointReader, "model"):
    try:
        read({str(tmp_path)!r} + "/" + name)
    except (ValueError, tf.errors.DataLossError) as error:
        print("the limit is 2,147,483,648" in str(error))
print(session.run(tf.reduce_sum(tf.range(5))))
"""
    assert run_script(script) == ["True"] * 5 + ["10"]


def test_no_chunk_of_a_wide_network_on_a_huge_batch_is_long():
    tile_cycles, partial_bytes = 4e7, 100 << 20
    passes = chunks.cut_passes(100_000, tile_cycles, partial_bytes)
    assert [tile for tiles in passes for tile in tiles] == list(range(100_000))
    for tiles in passes:
        bounds = chunks.cut_chunks(len(tiles), tile_cycles, 1e7, partial_bytes, 16)
        assert np.diff(bounds).max() * tile_cycles <= MOST_CHUNK_CYCLES


@pytest.mark.parametrize("rows", [1000, 4099])
def test_a_region_that_runs_in_passes_adds_up_every_row(monkeypatch, rows):
    passes = []
    monkeypatch.setattr(chunks, "MOST_CHUNKS", 3)
    monkeypatch.setattr(chunks, "MOST_TILES", 2)
    monkeypatch.setattr(emit, "cut_passes", lambda *sizes: passes.extend(chunks.cut_passes(*sizes)) or passes)
    x, a, b = (np.random.default_rng(0).normal(size=shape) for shape in [(rows, 40), (40, 50), (50, 1)])
    with tf.Session(config=tf.ConfigProto(device_count={"GPU": 0})) as session:
        slopes = evaluate(session, lambda x, a, b: tf.gradients(tf.tanh(x @ a) @ b, [a, b]), x, a, b)
    assert len(passes) > 2
    np.testing.assert_allclose(slopes[0], x.T @ (b.T / np.cosh(x @ a) ** 2), atol=1e-10)
    np.testing.assert_allclose(slopes[1][:, 0], np.tanh(x @ a).sum(0), atol=1e-10)


def test_growing_batches_do_not_add_up_to_more_than_the_memory(monkeypatch):
    x = tf.placeholder(tf.float32, [None, 1])
    totals = tf.cumsum(x * tf.transpose(x))
    corner = tf.reduce_max(totals * totals[::-1])
    monkeypatch.setattr(memory, "usable_memory", lambda: 16 << 20)
    tracemalloc.start()
    try:
        with tf.Session(config=tf.ConfigProto(device_count={"GPU": 0})) as session:
            for rows in range(901, 941, 4):
                assert session.run(corner, {x: np.ones((rows, 1))}) == ((rows + 1) // 2) ** 2
            arrays = tracemalloc.take_snapshot().filter_traces(
                [tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)]
            )
    finally:
        tracemalloc.stop()
    assert 3 << 20 < sum(trace.size for trace in arrays.traces) < 16 << 20
