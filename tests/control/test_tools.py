"""What the tools and the exports make of conditionals and loops."""

import networkx
import pytest

import graphdiff as tf


@pytest.fixture
def model():
    x = tf.placeholder(tf.float32, [2], "x")

    def body(h):
        return tf.cond(h[0] > 1, lambda: tf.add(h, 1.0, "grow"), lambda: tf.exp(h, "jump"))

    return x, tf.while_loop(lambda h: h[0] < 40, body, [x])


def test_pictures_show_the_bodies(model):
    x, y = model
    digraph = tf.export.to_networkx(tf.gradients(y, x))
    assert networkx.is_directed_acyclic_graph(digraph)
    assert networkx.has_path(digraph, "x", "while/cond/jump")
    assert networkx.has_path(digraph, "while/cond/jump", "while/While")
    assert "jump" in tf.export.to_dot(y)


def test_tensorboard_gets_the_bodies(model, graph, tmp_path):
    tf.gradients(*model[::-1])
    tf.summary.FileWriter(tmp_path, graph).close()
    assert b"while/cond/grow" in next(tmp_path.iterdir()).read_bytes()


def test_exports_refuse_them_by_name(model, graph, session, tmp_path):
    with pytest.raises(ValueError, match="While: conditionals and loops are not exported. 'while/While' at test_tools"):
        graph.as_graph_def()
    with pytest.raises(ValueError, match="While: conditionals, loops and TensorArrays are not exported"):
        tf.export.to_onnx(session, *model, tmp_path / "model")


def test_explain_and_profile_follow_a_run(model, session):
    x, y = model
    (slope,) = tf.gradients(y, x)
    assert "1 native stage, 0 host steps" in str(session.explain(slope, {x: [0, 0]}))
    ragged = tf.cond(slope[0] > 0, lambda: slope, lambda: slope[:1])
    assert "Host step: If 'cond/If'" in str(session.explain(ragged, {x: [0, 0]}))
    assert "test_tools.py" in str(session.profile(slope, {x: [0, 0]}))
