"""Summaries and event files, read back with TensorBoard's own reader."""

import io

import numpy as np
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import graphdiff as tf
from graphdiff.graph import OPS, HostOp, apply_op


def read(folder):
    return EventAccumulator(str(folder), {"histograms": 0, "images": 0}).Reload()


def test_tensorboard_reads_a_training_run(session, tmp_path):
    weight = tf.Variable([1.0, 2.0, 2.0, -3.0, 0.0], name="w")
    with tf.name_scope("train"):
        loss = tf.reduce_sum(weight**2)
        tf.summary.scalar("loss", loss), tf.summary.histogram("weights", weight)
    step, merged = tf.train.GradientDescentOptimizer(0.25).minimize(loss), tf.summary.merge_all()
    session.run(weight.initializer)
    writer = tf.summary.FileWriter(tmp_path / "a" / "b", session.graph)
    for number in np.arange(3):
        writer.add_summary(session.run([merged, step])[0], number)
    writer.add_summary(tf.Summary(value=[tf.Summary.Value(tag='"é"\n<b>', simple_value=0)]))

    events = read(tmp_path / "a" / "b")
    assert [(x.step, x.value) for x in events.Scalars("train/loss")] == [(0, 18), (1, 4.5), (2, 1.125)]
    assert events.Scalars('"é"\n<b>')[0].value == 0
    assert {op.name for op in session.graph.get_operations()} <= {node.name for node in events.Graph().node}
    found = events.Histograms("train/weights")[0].histogram_value
    assert (found.min, found.max, found.num, found.sum, found.sum_squares) == (-3, 2, 5, 2, 18)
    assert found.bucket == [0, 1, 0, 1, 0, 1, 0, 2, 0]
    np.testing.assert_array_less(found.bucket_limit[:-1:2], [-3, 1e-300, 1, 2])
    np.testing.assert_allclose(found.bucket_limit[1::2], [-3, 1e-12, 1, 2], rtol=0.1)


def test_tags_follow_tensorflow(session):
    with tf.name_scope("s"):
        summaries = [
            tf.summary.scalar("/l oss", 1),
            tf.summary.scalar("l_oss", 2.0),
            tf.summary.scalar("a", 3, ["c"], "f"),
        ]
    tags = [tf.summary.Summary.FromString(x).value[0].tag for x in session.run(summaries)]
    assert tags == ["s/l_oss", "s/l_oss_1", "f/s/f/a"]
    assert tf.summary.merge(summaries, name="m").name == "m/m:0"
    assert len(tf.summary.merge_all().op.inputs) == 2 and tf.summary.merge_all(scope="t") is None
    with pytest.raises(ValueError, match="not a valid name"):
        tf.summary.scalar("é", 1)


def test_images_are_png(session, tmp_path):
    pixels = np.arange(24, dtype=np.uint8).reshape(2, 2, 2, 3)
    tf.summary.image("colour", pixels), tf.summary.image("grey", [[[[-2.0], [0.0], [1.0]]]], max_outputs=1)
    with tf.summary.FileWriter(str(tmp_path)) as writer:
        writer.add_summary(session.run(tf.summary.merge_all()))
    for tag, expected in ("colour/image/1", pixels[1]), ("grey/image", [[1, 128, 191]]):
        png = read(tmp_path).Images(tag)[0].encoded_image_string
        np.testing.assert_array_equal(Image.open(io.BytesIO(png)), expected)


def test_a_bad_summary_fails_the_run_and_changes_nothing(session):
    x, count = tf.placeholder(tf.float32), tf.Variable(0)
    session.run(count.initializer)
    scalar = tf.summary.scalar("x", x)
    failures = [(scalar, [1, 2], "one number"), (tf.summary.histogram("h", x), np.nan, "NaN")]
    for summary, value, complaint in [*failures, (tf.summary.merge([scalar, scalar]), 1, "twice")]:
        with pytest.raises(tf.errors.InvalidArgumentError, match=complaint):
            session.run([summary, count.assign_add(1)], {x: value})
    assert session.run(count) == 0


def test_a_writer_draws_any_graph_and_can_be_reopened(graph, tmp_path, monkeypatch):
    monkeypatch.setitem(OPS, "Mystery", type("Mystery", (HostOp,), {"infer": lambda self, x: x}))
    apply_op("Mystery", [1.0])
    writer = tf.summary.FileWriter(tmp_path, graph, filename_suffix=".mine", session=None)
    with writer, pytest.raises(ValueError, match="not a serialised summary"):
        writer.add_summary(b"\xff")
    assert [node.op for node in read(tmp_path).Graph().node] == ["Const", "Mystery"]
    with pytest.warns(UserWarning, match="closed"):
        writer.add_summary(tf.Summary())
    writer.reopen()
    assert len(list(tmp_path.glob("events.out.tfevents.*.mine"))) == 2
