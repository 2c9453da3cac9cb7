"""Saving a model to a folder, and loading it into another graph."""

import numpy as np
import pytest

import graphdiff as tf


def test_a_loaded_model_has_the_trained_values_and_trains_on(session, tmp_path):
    x, w = tf.placeholder(tf.float32, [None], "x"), tf.Variable(1.0, name="w")
    tf.train.get_or_create_global_step()
    y = tf.multiply(x, w, "y")
    session.run(tf.global_variables_initializer())
    w.load(3)
    tf.saved_model.simple_save(session, tmp_path, {"in": x}, {"out": y})
    with pytest.raises(AssertionError, match="already exists"):
        tf.saved_model.simple_save(session, tmp_path, {"in": x}, {"out": y})

    with tf.Session(graph=tf.Graph()) as other:
        with pytest.raises(RuntimeError, match="tags"):
            tf.saved_model.loader.load(other, ["train"], tmp_path)
        meta = tf.saved_model.loader.load(other, [tf.saved_model.tag_constants.SERVING], tmp_path)
        y = other.graph.get_tensor_by_name(meta.signature_def["serving_default"].outputs["out"].name)
        assert [variable.name for variable in tf.trainable_variables()] == ["w:0"]
        np.testing.assert_array_equal(other.run(y, {"x:0": [1, 2]}), [3, 6])
        other.run(tf.train.GradientDescentOptimizer(1.0).minimize(y), {"x:0": [2]})
        assert other.run("w:0") == 1


@pytest.mark.parametrize(("content", "reason"), [(b"\xff" * 9, "not a SavedModel"), (b"\x08\x02", "version 2")])
def test_a_damaged_or_later_model_is_refused(session, tmp_path, content, reason):
    (tmp_path / "saved_model.pb").write_bytes(content)
    with pytest.raises(OSError, match=reason):
        tf.saved_model.loader.load(session, ["serve"], tmp_path)
