import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import graphdiff as tf


def test_names_are_unique_whatever_their_case():
    names = [tf.no_op(name).name for name in ["a", "a_2", "A", "a", "a_1", None, None]]
    assert names == ["a", "a_2", "A_1", "a_3", "a_1_1", "NoOp", "NoOp_1"]


def test_name_scopes_nest_and_can_be_entered_again():
    with tf.name_scope("net") as net, tf.name_scope(None, "layer"):
        inner = tf.no_op("x")
        with tf.name_scope(net):
            again = tf.no_op("x")
        with tf.name_scope(""):
            root = tf.no_op("x")
    assert [inner.name, again.name, root.name] == ["net/layer/x", "net/x", "x"]


@pytest.mark.parametrize("name", ["_x", "a b", 'a"', "é", "a:0", "a\n"])
def test_odd_names_are_refused(name):
    with pytest.raises(ValueError, match="not a valid name"):
        tf.no_op(name)


def test_lookup_by_name(graph):
    x = tf.placeholder(tf.float32, name="x")
    assert graph.get_tensor_by_name("x:0") is x and graph.get_operation_by_name("x") is x.op
    for name, error in [("x", ValueError), ("x:-1", ValueError), ("x:1", KeyError), ("y:0", KeyError), (3, TypeError)]:
        with pytest.raises(error):
            graph.get_tensor_by_name(name)


def test_control_inputs_that_data_already_implies_are_dropped():
    x, gate = tf.placeholder(tf.float32), tf.no_op()
    with tf.control_dependencies([x, gate]):
        first = tf.exp(x)
        second = tf.exp(first)
        with tf.control_dependencies(None):
            free = tf.exp(x)
    assert [y.op.control_inputs for y in (first, second, free)] == [[gate], [], []]


def test_a_refused_op_names_itself_its_inputs_and_the_line(graph):
    a, b = tf.placeholder(tf.float32, [None, 20], "a"), tf.placeholder(tf.float32, [50, 20], "b")
    with pytest.raises(ValueError) as caught, tf.name_scope("layer"):
        tf.matmul(a, b)
    for part in ["MatMul 'layer/MatMul", "'a:0'  float32 [?, 20]", "[50, 20]", "test_graph.py:", "tf.matmul(a, b)"]:
        assert part in str(caught.value)
    assert graph.get_operations() == [a.op, b.op] and a.consumers() == []


def test_a_run_error_can_cross_processes(session):
    with pytest.raises(tf.errors.InvalidArgumentError) as caught:
        session.run(tf.placeholder(tf.int32, name="count"))
    copy = pickle.loads(pickle.dumps(caught.value))
    assert caught.value.op.name == "count" and type(copy) is type(caught.value) and "count" in copy.message


def test_gradient_ops_remember_their_forward_op():
    x = tf.placeholder(tf.float32, [2])
    y = tf.tanh(x)
    (slope,) = tf.gradients(y, x)
    assert (slope.op.forward_op, slope.op.source, slope.op.derivative_order) == (y.op, y.op.source, 1)
    assert (y.op.forward_op, y.op.derivative_order) == (None, 0)


def test_an_op_goes_into_the_graph_of_its_inputs(graph):
    with tf.Graph().as_default() as other:
        x = tf.placeholder(tf.float32, [2])
        v = tf.Variable([1.0, 2.0])
    made = [2 * x + v, tf.reduce_sum(x, 0), tf.group(x), tf.assign(v, [0, 1]), tf.Variable(x)]
    assert all(y.graph is other for y in made) and graph.get_operations() == []
    with pytest.raises(ValueError, match="another graph"):
        x + tf.constant(1.0)


@pytest.mark.parametrize("spelling", ["/gpu:1", "GPU:1", "/device:GPU:1", "/job:localhost/replica:0/task:0/gpu:1"])
def test_device_spellings(spelling):
    with tf.device(spelling):
        assert tf.no_op().device == "/device:GPU:1"


def test_device_blocks_nest():
    with tf.device("/gpu:1"):
        with tf.device("/cpu:0"):
            inner = tf.no_op()
        with tf.device(None):
            cleared = tf.no_op()
    with tf.device(lambda op: "/cpu:0" if op.type == "Const" else "/gpu:0"):
        chosen = tf.constant(1.0), tf.no_op()
    assert [x.device for x in (inner, cleared, *chosen)] == ["/device:CPU:0", "", "/device:CPU:0", "/device:GPU:0"]
    with pytest.raises(ValueError, match="not a device name"):
        tf.device("/gpu:first")


def test_a_device_function_can_read_an_ops_node_def():
    with tf.device(lambda op: "/cpu:0" if op.node_def.op == "VariableV2" else None):
        v = tf.Variable(1.0, name="v")
    with tf.control_dependencies([v.initializer]):
        node = v.read_value().op.node_def
    assert (v.op.node_def.device, node.device, list(node.input)) == ("/device:CPU:0", "", ["v", "^v/Assign"])
    assert tf.test.is_built_with_cuda() == bool(tf.config.list_physical_devices("GPU"))


def test_collections_are_copied_and_filtered():
    with tf.name_scope("net"):
        inside = tf.Variable(1.0)
    frozen, local = tf.Variable(1.0, trainable=False), tf.Variable(1, False, [tf.GraphKeys.LOCAL_VARIABLES])
    tf.global_variables().clear()
    assert tf.global_variables() == [inside, frozen] and tf.local_variables() == [local]
    assert tf.trainable_variables() == tf.global_variables("net/") == [inside]
    assert inside.graph.collections == ["variables", "trainable_variables", "local_variables"]


def test_a_finalized_graph_does_not_change(graph):
    graph.finalize()
    for change in [tf.no_op, lambda: tf.add_to_collection("key", 1)]:
        with pytest.raises(RuntimeError, match="finalized"):
            change()


def test_threads_have_their_own_scopes(graph):
    def build(scope):
        with graph.as_default(), tf.name_scope(scope):
            return [tf.no_op("x").name for _ in range(200)]

    with tf.name_scope("main"), ThreadPoolExecutor(2) as pool:
        for scope, names in zip("ab", pool.map(build, "ab"), strict=True):
            assert names == [f"{scope}/x"] + [f"{scope}/x_{n}" for n in range(1, 200)]
    assert [op.index for op in graph.get_operations()] == list(range(400))


def test_a_tensor_is_not_mistaken_for_its_value():
    x = tf.placeholder(tf.float32, [None, 2])
    for misuse in [bool, list, np.asarray, tf.constant]:
        with pytest.raises(TypeError):
            misuse(x)
    with pytest.raises(NotImplementedError, match="NumPy array"):
        np.array(x)
    assert [row.shape for row in tf.ones([2, 3])] == [[3], [3]]


def test_a_name_scope_object_can_be_used_twice():
    scope, names = tf.name_scope(None, "layer"), []
    for _ in range(2):
        with scope:
            names.append(tf.no_op().name)
    assert (scope.name, names) == ("layer", ["layer/NoOp", "layer_1/NoOp"])


def test_tensors_given_as_a_default_name_are_refused():
    with pytest.raises(TypeError, match="values="):
        tf.name_scope("layer", [tf.constant(1)])


def test_the_attr_t_is_the_type_of_the_data():
    ys = [tf.where([True], [1], [2]), tf.fill([1], 2.0), tf.split(np.ones(2), 2)[0], tf.less(np.int8(1), 2)]
    assert [y.op.get_attr("T") for y in ys] == [tf.int32, tf.float32, tf.float64, tf.int8]


def test_references_are_keys():
    x, v = tf.constant([1.0]), tf.Variable(1.0)
    assert {x.ref(): 1, v.ref(): 2}[v.ref()] == 2 and x.ref().deref() is x and x.ref() != v.ref()
    assert x.ndim == 1
