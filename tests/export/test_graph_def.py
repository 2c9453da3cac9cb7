"""GraphDefs: those that TensorFlow wrote, and ours read back.

tools/run_in_tensorflow.py runs ours in TensorFlow itself.
"""

import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
from google.protobuf import text_format
from tensorboard.compat.proto import graph_pb2

import graphdiff as tf
from graphdiff.formats import messages
from graphdiff.graph import OPS, HostOp, apply_op
from tests.support.exported_cases import assert_same, burgers, interpreted, training_steps

FROZEN = Path(__file__).parent / "frozen"


def parsed(text):
    return text_format.Parse(text, tf.GraphDef())


def placeholder(name, dtype="DT_FLOAT"):
    return f'node {{ name: "{name}" op: "Placeholder" attr {{ key: "dtype" value {{ type: {dtype} }} }} }}'


@pytest.mark.parametrize("name", ["residual.pb", "classifier.pb", "assorted.pb", "function.pbtxt"])
def test_a_graph_that_tensorflow_froze_runs_and_differentiates(session, name):
    value, *expected = np.load((FROZEN / name).with_suffix(".npz")).values()
    x, y = tf.import_graph_def(FROZEN / name, return_elements=["x:0", "y:0"])
    results = [y]
    while len(results) < len(expected):
        results += tf.gradients(tf.square(results[-1]), x)
    assert_same(session.run(results, {x: value}), expected)
    assert tf.import_graph_def(pickle.loads(pickle.dumps(session.graph_def)), name="again") is None


def test_tensorflows_resource_variables_import(session):
    theirs = tf.GraphDef.FromString((FROZEN / "resource.pb").read_bytes())
    tf.import_graph_def(theirs, name="")
    for name in "count/Assign", "AssignAddVariableOp":
        session.run(name)
    assert session.run("count/Read/ReadVariableOp:0") == 3.5
    freeze, names = tf.graph_util.convert_variables_to_constants, ["count/Read/ReadVariableOp"]
    with pytest.raises(ValueError, match="freeze sess.graph instead"):
        freeze(session, theirs, names)
    (frozen,) = tf.import_graph_def(freeze(session, session.graph, names), return_elements=[f"{names[0]}:0"])
    assert tf.get_static_value(frozen) == 3.5


@pytest.mark.parametrize("as_text", [False, True])
def test_a_trained_network_is_frozen_written_and_read(session, tmp_path, as_text):
    net = burgers()
    step, feeds = tf.train.AdamOptimizer(0.1).minimize(net.loss), {net.x: [[0.3], [-0.5]], net.t: [[0.1], [0.9]]}
    session.run(tf.global_variables_initializer())
    session.run(step, feeds)
    frozen = tf.graph_util.convert_variables_to_constants(session, session.graph_def, [net.residual.op.name])
    path = tf.train.write_graph(frozen, tmp_path / "new", "model", as_text)
    content = Path(path).read_bytes()
    theirs = text_format.Parse(content, graph_pb2.GraphDef()) if as_text else graph_pb2.GraphDef.FromString(content)
    assert {node.op for node in theirs.node}.isdisjoint(["VariableV2", "Assign", "Snapshot"])

    expected = session.run([net.residual, *tf.gradients(net.residual, net.x)], feeds)
    for source in theirs, path:
        with tf.Graph().as_default() as graph:
            x = tf.constant([[0.3], [-0.5]])
            inputs = {"x": x, "t:0": [[0.1], [0.9]]}
            residual, op = tf.import_graph_def(source, inputs, [net.residual.name, "concat"], name="net")
            assert (op.name, op.inputs[0]) == ("net/concat", x)
            assert_same(interpreted(graph, [residual, *tf.gradients(residual, x)], {}), expected)


@pytest.mark.usefixtures("programs")
def test_training_and_sampling_come_back(session):
    steps, table = training_steps()
    samples = [tf.random_uniform([3], 0, 9, dtype, seed=1) for dtype in (tf.int32, tf.float32)]
    samples += [tf.truncated_normal([3], seed=2), tf.multinomial([[0.0, 1.0]], 5, seed=3)]
    with tf.Session(graph=tf.Graph()) as other:
        tf.import_graph_def(session.graph_def, name="")
        for step in steps:
            session.run(step), other.run(step.name)
        assert_same(other.run([x.name for x in [table, *samples]]), session.run([table, *samples]))


def test_assertions_and_prints_come_back(session, capsys):
    x = tf.placeholder(tf.float32, [], name="x")
    with tf.control_dependencies([tf.Assert(x > -1, ["too low:", x])]):
        tf.check_numerics(tf.log(tf.Print(x, [x], "x is ")), "log", name="y")
    (y,) = tf.import_graph_def(session.graph_def, return_elements=["y:0"])
    assert session.run(y, {"import/x:0": 1}) == 0 and "x is [1]" in capsys.readouterr().err
    for value, complaint in (-2, r"\[too low:\] \[-2\]"), (0, "had Inf"):
        with pytest.raises(tf.errors.InvalidArgumentError, match=complaint):
            session.run(y, {"import/x:0": value})


def test_freezing_follows_its_lists(session):
    first, second = tf.Variable(1.0, name="first"), tf.Variable([2, 3], name="second")
    tf.group(first * tf.cast(second, tf.float32), name="out"), tf.assign(first, 2.0, name="change")
    session.run(tf.global_variables_initializer())
    freeze = tf.graph_util.convert_variables_to_constants
    for lists in [["first"]], [None, ["second"]]:
        ops = {node.name: node.op for node in freeze(session, session.graph, ["out"], *lists).node}
        assert (ops["first"], ops["second"]) == ("Const", "VariableV2")
    with pytest.raises(ValueError, match="'first' cannot be frozen, since Assign 'change'"):
        freeze(session, session.graph_def, ["change"])
    with pytest.raises(AssertionError, match="out:0 is not in graph"):
        freeze(session, session.graph_def, ["out:0"])


def test_constants_of_every_dtype_and_awkward_text_survive(session, tmp_path):
    values = [np.array([1, 0, 3]).astype(dtype) for dtype in "? i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8 c8 c16".split()]  # noqa: SIM905
    values += [value[2] for value in values] + [np.float64([np.nan, -np.inf]), np.zeros((0, 2)), np.float32(1e-40)]
    text = ['"}\n<é>'.encode(), b"\xff\0"]
    names = [tf.constant(x, name="a\\b>c").name for x in [*values, text]] + [tf.constant(7, shape=[10**5, 10**5]).name]
    path = tf.train.write_graph(session.graph, tmp_path, "all.pbtxt")
    *imported, strings, huge = tf.import_graph_def(path, return_elements=names)
    for actual, expected in zip(map(tf.get_static_value, imported), values, strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)
    assert list(session.run(strings)) == text and huge.shape == [10**5, 10**5]


def test_names_control_edges_devices_and_gradient_overrides_survive(graph):
    x = tf.placeholder(tf.float32, [None, 2], name="x")
    with (
        tf.control_dependencies([tf.no_op("gate")]),
        tf.device("/cpu:0"),
        graph.gradient_override_map({"Floor": "Identity"}),
    ):
        tf.floor(x, name="y")
    graph_def = graph.as_graph_def(add_shapes=True)
    assert [dim.size for dim in graph_def.node[-1].attr["_output_shapes"].list.shape[0].dim] == [-1, 2]
    graph_def.node.reverse()
    for prefix, expected in (None, "import/y"), (None, "import_1/y"), ("", "y_1"):
        (y,) = tf.import_graph_def(graph_def, return_elements=["y"], name=prefix)
        assert (y.name, y.device, y.control_inputs[0].type) == (expected, "/device:CPU:0", "NoOp")
        assert y.inputs[0].shape.as_list() == [None, 2] and tf.gradients(y.outputs, y.inputs) != [None]
    both = tf.import_graph_def(parsed(placeholder("a") + placeholder("A")), return_elements=["a", "A"], name="")
    assert [op.name for op in both] == ["a", "A"]


def test_ops_that_cannot_cross_are_all_listed(graph, monkeypatch):
    monkeypatch.setitem(OPS, "Mystery", type("Mystery", (HostOp,), {"infer": lambda self, x: x}))
    x = tf.placeholder(tf.float64, [1, 2, 2, 1])
    apply_op("Mystery", [apply_op("Mystery", [tf.nn.lrn(x)])])
    with pytest.raises(ValueError, match=r"(?s)LRN: .* not take float64.*Mystery: .*test_graph_def.py.*and 1 more"):
        graph.as_graph_def()
    assert len(tf.graph_util.extract_sub_graph(graph, [x.op.name]).node) == 1

    size = graph.version
    foreign = 'node { name: "a" op: "DecodeJpeg" } node { name: "b" op: "Switch" }' + placeholder("c", "DT_BFLOAT16")
    with pytest.raises(ValueError, match=r"(?s)DecodeJpeg: .*'a'.*Placeholder: 'bfloat16'.*Switch"):
        tf.import_graph_def(parsed(placeholder("x") + foreign))
    assert graph.version == size


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('node { name: "y" op: "Neg" input: "z" }', "truncated or damaged: node 'y' reads 'z'"),
        ('node { name: "y" op: "Neg" input: "y" }', "cycle"),
        ('node { name: "y" op: "Neg" input: "x:1" }', "no output 1"),
        ('node { name: "y" op: "Neg" input: "x" input: "x" }', "takes 1 inputs, not 2"),
        ('node { name: "y" op: "Neg" input: "x" attr { key: "T" value { type: DT_INT32 } } }', "attr T is tf.int32"),
        ('node { name: "y" op: "Cast" input: "x" }', "lacks the attr 'DstT'"),
        ('node { name: "y" op: "LeakyRelu" input: "x" attr { key: "alpha" value { s: "a" } } }', "kind float"),
        ('node { name: "<é>" op: "NoOp" }', "not a valid name"),
        (placeholder("x"), "a name of its own"),
        (
            'node { name: "y" op: "Const" attr { key: "dtype" value { type: DT_FLOAT } } attr { key: "value" value {'
            ' tensor { dtype: DT_FLOAT tensor_shape { dim { size: 9 } } tensor_content: "abcd" } } } }',
            "4 bytes are not a constant",
        ),
    ],
)
def test_a_damaged_graph_is_refused(text, complaint):
    with pytest.raises(ValueError, match=complaint):
        tf.import_graph_def(parsed(placeholder("x") + text))


def test_mapped_tensors_and_an_empty_name_follow_tensorflow():
    graph_def, one = parsed(placeholder("x") + 'node { name: "y" op: "Neg" input: "x" }'), tf.constant(1.0)
    with tf.name_scope("outer"):
        x, y = tf.import_graph_def(graph_def, {"x:0": one}, ["x:0", "y"], "", op_dict=None, producer_op_list=None)
    assert x is one and y.name == "y"


def test_bad_arguments_are_refused():
    graph_def = parsed(placeholder("x") + 'node { name: "y" op: "Neg" input: "x" }')
    with pytest.raises(ValueError, match=r"input_map names \['z:0'\]"):
        tf.import_graph_def(graph_def, {"z:0": 1.0})
    with pytest.raises(ValueError, match="expected float32"):
        tf.import_graph_def(graph_def, {"x:0": tf.constant(1)})
    with pytest.raises(ValueError, match="has no output 3"):
        tf.import_graph_def(graph_def, {"x:3": 1.0})
    for name in "z", "^y":
        with pytest.raises(ValueError, match="return_elements names"):
            tf.import_graph_def(graph_def, return_elements=[name])
    with pytest.raises(TypeError, match="expected a GraphDef"):
        tf.import_graph_def(tf.Graph())


def test_a_missing_library_is_named(graph, monkeypatch):
    monkeypatch.setitem(sys.modules, "google.protobuf.message_factory", None)
    monkeypatch.setattr("graphdiff.export.graphdef.writing.message_class", messages.message_class.__wrapped__)
    with pytest.raises(ModuleNotFoundError, match=r"pip install 'graphdiff\[formats\]'"):
        graph.as_graph_def()
