"""GraphDefs on disk: those of earlier releases, those that people type, and files that are neither."""

import errno
import os
from pathlib import Path

import numpy as np
import pytest
from google.protobuf import text_format
from tensorboard.compat.proto import graph_pb2, types_pb2

import graphdiff as tf

FROZEN, RELEASED = (Path(__file__).parent / name for name in ["frozen", "released"])
TYPED = """
# Twice the input.
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
node {
  name: "two" op: "Const"
  attr { key: "dtype" value { type: DT_FLOAT } }
  attr { key: "value" value { tensor { dtype: DT_FLOAT float_val: 2 } } }
}
node { name: "y" op: "Mul" input: ["x", "two"] }
"""
FUNCTION = 'library { function { signature { name: "unused" } } }'


@pytest.fixture
def load(tmp_path):
    def imported(content):
        (tmp_path / "file").write_bytes(content.encode() if isinstance(content, str) else content)
        return tf.import_graph_def(tmp_path / "file", return_elements=["x:0", "y:0"])

    return imported


@pytest.mark.parametrize("name", ["frozen.pb", "frozen.pbtxt", "saved_model"])
@pytest.mark.parametrize("release", sorted({tf.__version__, *(path.name for path in RELEASED.glob("[0-9]*"))}))
def test_what_each_release_saved_still_opens(session, release, name):
    """`released/record.py` adds the files of a new release."""
    if name == "saved_model":
        tf.saved_model.loader.load(session, ["serve"], RELEASED / release / name)
    else:
        tf.import_graph_def(RELEASED / release / name, name="")
    x, w = np.array([[0.5, -0.25], [0.0, 1.0], [-1.0, 0.75]]), np.array([[1, 2], [-1, 0.5]])
    y, slope = session.run(["y:0", "slope:0"], {"x:0": x})
    np.testing.assert_allclose(y, np.tanh(x @ w).mean(), rtol=1e-5)
    np.testing.assert_allclose(slope, np.cosh(x @ w) ** -2 @ w.T / 6, rtol=1e-5)


def test_a_graph_def_has_the_version_and_the_attrs_of_tensorflow_1_15(graph):
    x = tf.placeholder(tf.float32, [1, 2, 2, 1])
    tf.matmul(x[0, 0], x[0, 0], True, name="product"), tf.nn.max_pool(x, 2, 2, "SAME", name="pool")
    for graph_def in graph.as_graph_def(), tf.graph_util.extract_sub_graph(graph.as_graph_def(), ["product", "pool"]):
        attrs = {node.name: set(node.attr) for node in graph_def.node}
        assert graph_def.versions.producer == 134
        assert attrs["product"] == {"T", "transpose_a", "transpose_b"}
        assert attrs["pool"] == {"T", "ksize", "strides", "padding", "data_format"}


def test_the_gradient_of_a_slice_pads_with_int32_as_tensorflow_1_15_needs(graph):
    x = tf.placeholder(tf.float32, [None, 3])
    tf.gradients(tf.slice(x, [0, 1], [-1, 2]), x)
    (pad,) = (node for node in graph.as_graph_def().node if node.op == "Pad")
    assert pad.attr["Tpaddings"].type == types_pb2.DT_INT32


def test_a_later_version_opens_unless_it_needs_a_later_reader(load):
    load(TYPED + "versions { producer: 9999 min_consumer: 12 }")
    with pytest.raises(ValueError, match="version 9999, needs a later reader.*upgrade graphdiff"):
        load(TYPED + "versions { producer: 9999 min_consumer: 9000 }")


@pytest.mark.parametrize("text", [TYPED, "\ufeff" + TYPED.replace("\n", "\r\n"), FUNCTION + TYPED])
def test_text_is_read_as_editors_and_tensorflow_save_it(session, load, text):
    x, y = load(text)
    assert session.run(y, {x: 4}) == 8


@pytest.mark.parametrize(
    ("wrong", "complaint"),
    [
        ("flaot_val: 2", '7:.*no field named "flaot_val"'),
        ("float_val: 2,5", "As text: 7:"),
        ("double_val: 2", "in float_val, not in double_val"),
        ("dtype: DT_UINT8 int_val: 300", "does not fit uint8"),
    ],
)
def test_a_slip_in_a_typed_constant_is_not_read_as_zero(load, wrong, complaint):
    right = "dtype: DT_FLOAT float_val: 2" if "dtype" in wrong else "float_val: 2"
    with pytest.raises(ValueError, match=complaint):
        load(TYPED.replace(right, wrong))


def test_truncated_and_foreign_files_are_refused(session, load, tmp_path):
    tf.export.to_onnx(session, [], tf.constant(1.0), tmp_path / "model.onnx")
    foreign = [tmp_path / "model.onnx", FROZEN / "residual.npz", RELEASED / "0.1.0" / "saved_model" / "saved_model.pb"]
    binary, text = (FROZEN / "residual.pb").read_bytes(), (FROZEN / "function.pbtxt").read_bytes()
    for content in [binary[:7], binary[:5001], text[:1000], "", "hello", '{"node": 1}', *map(Path.read_bytes, foreign)]:
        with pytest.raises(ValueError, match="file is truncated, or is not a GraphDef"):
            load(content)
    with pytest.raises(ValueError, match="another format"):
        tf.import_graph_def(tf.GraphDef.FromString(tf.HistogramProto(num=3).SerializeToString()))


def test_functions_are_never_dropped(tmp_path):
    theirs = text_format.Parse(TYPED + FUNCTION, graph_pb2.GraphDef())
    path = tf.train.write_graph(tf.graph_util.extract_sub_graph(theirs, ["y"]), tmp_path, "model.pb", as_text=False)
    assert graph_pb2.GraphDef.FromString(Path(path).read_bytes()).library == theirs.library
    with pytest.raises(ValueError, match="as_text=False"):
        tf.train.write_graph(theirs, tmp_path, "model.pbtxt")


def test_a_failed_write_leaves_the_old_file(graph, tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "model.pb").write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(tf.errors.ResourceExhaustedError, match="model.pb"):
        tf.train.write_graph(graph, tmp_path, "model.pb")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
