"""Every case of the op library, with two derivatives, through ONNX and through a GraphDef and back."""

import re

import pytest

import graphdiff as tf
from tests.support.derivatives import all_cases
from tests.support.exported_cases import CaseGraph, assert_same, interpreted

CASES = all_cases()
CONTROL_FLOW = r"\w+: (conditionals|TensorArrays)|TensorArrayIndex"
NOT_IN_ONNX = rf"\w+: (it runs in Python|its shape depends on the values)|{CONTROL_FLOW}"
NOT_IN_TENSORFLOW = rf"\w+: .* does not take float64|Resize|Dilation2DGradGrad|Batched|BatchSum|{CONTROL_FLOW}"


def assert_refuses_only(error, pattern):
    _, *lines = str(error).splitlines()
    assert lines and all(re.match(pattern, line.strip()) for line in lines), error


@pytest.mark.parametrize("name", CASES)
def test_exports_agree_or_are_refused_for_a_known_reason(export, graph, name):
    case = CaseGraph(CASES[name], free_batch=False)
    expected = interpreted(case.graph, case.outputs, case.feeds)
    with tf.Session(graph=case.graph) as session:
        try:
            model = export(session, list(case.feeds), case.outputs)
        except ValueError as error:
            assert_refuses_only(error, NOT_IN_ONNX)
        else:
            assert_same(model(*case.feeds.values()), expected)
    try:
        graph_def = case.graph.as_graph_def()
    except ValueError as error:
        assert_refuses_only(error, NOT_IN_TENSORFLOW)
    else:
        tf.import_graph_def(graph_def, name="")
        feeds = {x.name: value for x, value in case.feeds.items()}
        assert_same(interpreted(graph, [y.name for y in case.outputs], feeds), expected)
        graph.as_graph_def()  # Imported ops have TensorFlow's attrs besides ours, and must still be exported.
