"""Pictures, read back with Graphviz and an XML parser."""

import json
import subprocess
from xml.etree import ElementTree

import networkx
import pytest

import graphdiff as tf
from graphdiff.export import to_dot, to_networkx, to_svg


def second_derivative():
    x = tf.placeholder(tf.float32, [None, 3], name="x")
    with tf.name_scope("layer"), tf.name_scope("inner"):
        y = tf.tanh(x)
    (slope,) = tf.gradients(y, x, name="first")
    return tf.gradients(slope, x, name="second")[0]


def laid_out(dot):
    """The nodes by their first lines, the clusters' labels and the edges, as Graphviz understood them."""
    result = subprocess.run(["dot", "-Tjson"], input=dot, capture_output=True, encoding="utf-8", check=True)
    assert result.stderr == ""
    layout = json.loads(result.stdout)
    nodes = {x["label"].split("\\n")[0]: x for x in reversed(layout["objects"]) if "pos" in x}
    return nodes, [x["label"] for x in layout.get("objects", []) if "pos" not in x], layout.get("edges", [])


def test_networkx_has_every_op_and_edge():
    curvature = second_derivative()
    with tf.control_dependencies([curvature]):
        tf.square(tf.constant(2.0), name="later")
    digraph, ops = to_networkx(curvature.graph), curvature.graph.get_operations()
    assert list(digraph) == [op.name for op in ops]
    assert digraph.number_of_edges() == sum(len(op.inputs) + len(op.control_inputs) for op in ops)
    assert networkx.is_directed_acyclic_graph(digraph)
    edge = {"control": False, "input": 0, "tensor": "x:0", "dtype": "float32", "shape": (None, 3)}
    assert digraph["x"]["layer/inner/Tanh"][0] == edge
    assert digraph[curvature.op.name]["Const"][0] == {"control": True}
    node = digraph.nodes[curvature.op.name]
    assert (node["type"], node["derivative_order"], node["forward_op"]) == ("TanhGrad", 2, "layer/inner/Tanh")


def test_fetches_select_what_they_need():
    x = tf.placeholder(tf.float32, name="x")
    weight = tf.Variable(1.0, name="w")
    y = tf.exp(x, name="y")
    tf.sin(y)
    assert set(to_networkx({"a": [y, None], "b": weight})) == {"x", "y", "w"}
    assert set(to_networkx(["y:0"])) == {"x", "y"}
    with pytest.raises(TypeError, match="expected a tensor"):
        to_dot([y, 3])
    with pytest.raises(ValueError, match="depth"):
        to_dot(y, depth=-1)


@pytest.mark.needs("dot")
def test_orders_have_colours_and_edges_have_types():
    with tf.control_dependencies([second_derivative()]):
        done = tf.no_op("done")
    nodes, clusters, edges = laid_out(to_dot(done))
    assert {"layer/inner", "first", "second"} <= set(clusters)
    assert len({nodes[name]["fillcolor"] for name in ("Tanh", "TanhGrad", "mul")}) == 3
    assert nodes["TanhGrad"]["label"] == "TanhGrad\\nfrom layer/inner/Tanh"
    assert edges[0]["label"] == " float32[?, 3]"
    assert nodes["done"]["_gvid"] in [edge["head"] for edge in edges if edge.get("style") == "dashed"]


@pytest.mark.needs("dot")
def test_depth_collapses_scopes():
    curvature = second_derivative()
    nodes, clusters, _ = laid_out(to_dot(curvature, depth=0))
    assert (set(nodes), clusters) == ({"x", "layer", "first", "second"}, [])
    nodes, clusters, _ = laid_out(to_dot(curvature, depth=1))
    assert "inner" in nodes and "Tanh" not in nodes and "layer" in clusters


@pytest.mark.needs("dot")
def test_a_large_graph_with_no_scopes_is_drawn_by_line():
    x = y = tf.placeholder(tf.float32, [2])
    for _ in range(5000):
        y = tf.tanh(y)
    tf.gradients(y, x)
    nodes, _, _ = laid_out(to_dot(x.graph))
    assert sorted(node["label"].split("\\n")[1] for node in nodes.values()) == ["1 op", "5,000 ops", "5,001 ops"]


@pytest.mark.needs("dot")
def test_awkward_text_stays_text(tmp_path):
    text = tf.constant('"]; <b>&amp; \\N é\n\x00', name="a\\N>b")
    assert to_svg(text, tmp_path / "text.svg") == (tmp_path / "text.svg").read_text(encoding="utf-8")
    picture = ElementTree.parse(tmp_path / "text.svg")
    assert [x.text for x in picture.iterfind(".//{*}text")] == ["a\\N>b", '"]; <b>&amp; \\N é\\n\\x00']
    tooltips = [x.get("{http://www.w3.org/1999/xlink}title") for x in picture.iterfind(".//{*}a")]
    assert r"""tf.constant('"]; <b>&amp; \\N é\n\x00', name="a\\N>b")""" in tooltips[-1]


@pytest.mark.parametrize("name", ['a"b', "<b>", "a\nb", "a\n", "é"])
def test_names_that_tensorflow_refuses_are_refused(name):
    with pytest.raises(ValueError, match="not a valid name"):
        tf.constant(1, name=name)


@pytest.mark.needs("dot")
def test_a_graph_shows_as_its_picture_in_a_notebook():
    assert tf.Graph()._repr_svg_() is None
    assert ">Tanh</text>" in second_derivative().graph._repr_svg_()


def test_missing_graphviz_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(FileNotFoundError, match="apt install graphviz"):
        to_svg(second_derivative(), tmp_path / "graph.svg")
    assert not list(tmp_path.iterdir())
