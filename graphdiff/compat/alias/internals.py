"""The modules under `tensorflow.python` and `tensorflow.core` that programs import."""

from collections.abc import Callable
from functools import partial, wraps
from itertools import starmap
from types import SimpleNamespace
from typing import Any

import graphdiff as tf
from graphdiff.compat.alias import jacobians, mnist
from graphdiff.compat.alias.legacy import legacy_names
from graphdiff.compat.extras import assign_moving_average
from graphdiff.compat.namespaces import Namespace
from graphdiff.graph import OPS, apply_op, convert_matching, get_gradient_function

_VIEWS = {
    "framework": "constant_op dtypes random_seed tensor_shape",
    "ops": """array_ops check_ops clip_ops control_flow_ops custom_gradient functional_ops gen_array_ops gradients
        linalg_ops random_ops standard_ops state_ops template tensor_array_ops variable_scope variables""",
}
"""Modules whose functions all have the same names at the top level."""


class RewriterConfig(SimpleNamespace):
    """Settings for TensorFlow's rewrites of a graph, which have no effect."""

    DEFAULT, ON, OFF, AGGRESSIVE = range(4)
    NO_MEM_OPT, MANUAL = 1, 2


def _backward(op_type: str) -> Callable[..., tf.Tensor]:
    def function(*args: Any, name: str | None = None, **kwargs: Any) -> tf.Tensor:
        inputs = dict(zip(OPS[op_type].input_names, args, strict=False))
        if len(inputs) < len(args):
            raise TypeError(f"{op_type} takes {len(inputs)} inputs; give name and any other argument by keyword")
        return getattr(tf.raw_ops, op_type)(**inputs, **kwargs, name=name)

    return function


def max_pool_grad(
    orig_input: Any,
    orig_output: Any,
    grad: Any,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: Any = "NHWC",
    name: str | None = None,
) -> tf.Tensor:
    """The gradient of `tf.nn.max_pool`."""
    forward = tf.nn.max_pool(orig_input, ksize, strides, padding, data_format).op
    return apply_op("MaxPoolGrad", convert_matching(orig_input, orig_output, grad), name, **forward.attrs)


def avg_pool_grad(
    orig_input_shape: Any,
    grad: Any,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: Any = "NHWC",
    name: str | None = None,
) -> tf.Tensor:
    """The gradient of `tf.nn.avg_pool`."""
    forward = tf.nn.avg_pool(tf.zeros(orig_input_shape), ksize, strides, padding, data_format).op
    return apply_op("AvgPoolGrad", [orig_input_shape, grad], name, **forward.attrs)


def _generated(forward_types: str, **others: Any) -> dict[str, Any]:
    """Gradient ops as functions. They gained and lost a leading underscore from one release to the next."""
    functions = {f"{name.lower()}_grad": _backward(f"{name}Grad") for name in forward_types.split()} | others
    return functions | {f"_{name}": function for name, function in functions.items()}


def Defun(*input_types: Any, python_grad_func: Any = None, shape_func: Any = None, func_name: Any = None) -> Any:
    """A decorator. The function's ops are built at each call, so their shapes are known without `shape_func`.

    `python_grad_func(op, *grads)` replaces their gradient. Its `op` has only `inputs` and `outputs`.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @tf.custom_gradient
        def with_gradient(*inputs: tf.Tensor) -> Any:
            results = function(*inputs)
            return results, partial(python_grad_func, SimpleNamespace(inputs=inputs, outputs=tf.nest.flatten(results)))

        @wraps(function)
        def call(*arguments: Any, name: str | None = None) -> Any:
            with tf.name_scope(name or func_name, function.__name__, arguments):
                typed = zip(arguments, input_types or [None] * len(arguments), strict=True)
                return (with_gradient if python_grad_func else function)(*starmap(tf.convert_to_tensor, typed))

        return call

    return decorate


def all_sum(tensors: list[tf.Tensor]) -> list[tf.Tensor]:
    """The sum of the tensors, once on the device of each."""
    total, sums = tf.add_n(tensors), []
    for tensor in tensors:
        with tf.device(tensor.device):
            sums.append(tf.identity(total))
    return sums


def list_local_devices(session_config: tf.ConfigProto | None = None) -> list[Any]:
    """The devices that a session would have."""
    with tf.Session(graph=tf.Graph(), config=session_config) as session:
        return session.list_devices()


def _package(name: str, **modules: Any) -> Namespace:
    views = {view: Namespace(f"python.{name}.{view}", legacy_names(), tf) for view in _VIEWS.get(name, "").split()}
    return Namespace(f"python.{name}", **views, **modules)


def internal_packages() -> Namespace:
    """`tensorflow.python`, `tensorflow.core` and `tensorflow.examples`, and second paths under `contrib`."""
    math_ops = Namespace("math", tf.math, tf, **_generated("Tanh Sigmoid Sqrt Rsqrt Reciprocal"))
    pools = {"max_pool_grad": max_pool_grad, "avg_pool_grad": avg_pool_grad}
    nn_ops = Namespace("nn", tf.nn, **_generated("Relu Relu6 Elu Selu Softplus Softsign", **pools))
    framework_ops = Namespace("ops", tf, get_gradient_function=get_gradient_function, NoGradient=tf.NotDifferentiable)
    gradients = Namespace("gradients", tf, _hessian_vector_product=_hessian_vector_product)
    nccl = Namespace("nccl_ops", all_sum=all_sum)
    python = Namespace(
        "python",
        framework=_package(
            "framework",
            ops=framework_ops,
            errors=tf.errors,
            function=Namespace("function", Defun=Defun),
            graph_util=tf.graph_util,
            tensor_util=Namespace("tensor_util", constant_value=tf.get_static_value, is_tensor=tf.is_tensor),
        ),
        ops=_package(
            "ops",
            **dict.fromkeys(["math_ops", "gen_math_ops"], math_ops),
            **dict.fromkeys(["nn", "nn_ops", "nn_impl", "gen_nn_ops", "embedding_ops", "rnn"], nn_ops),
            **dict.fromkeys(["rnn_cell", "rnn_cell_impl"], tf.nn.rnn_cell),
            gradients_impl=gradients,
            nccl_ops=nccl,
            parallel_for=Namespace("parallel_for", jacobians, control_flow_ops=jacobians, gradients=jacobians),
            init_ops=Namespace("init_ops", tf, tf.keras.initializers),
        ),
        platform=_package("platform", app=tf.app, flags=tf.flags, gfile=tf.gfile, tf_logging=tf.logging),
        client=_package(
            "client",
            session=Namespace("session", tf),
            device_lib=Namespace("device_lib", list_local_devices=list_local_devices),
        ),
        training=_package(
            "training",
            **dict.fromkeys(["adam", "gradient_descent", "optimizer", "saver", "training_util"], tf.train),
            moving_averages=Namespace("moving_averages", tf.train, assign_moving_average=assign_moving_average),
        ),
        layers=_package("layers", **dict.fromkeys(["base", "convolutional", "core", "normalization"], tf.layers)),
        util=_package(
            "util",
            compat=tf.compat,
            deprecation=Namespace("deprecation"),  # Programs import it to switch off its warnings.
            nest=Namespace("nest", tf.nest, is_sequence=tf.nest.is_nested),
        ),
        pywrap_tensorflow=Namespace("pywrap_tensorflow", NewCheckpointReader=tf.train.NewCheckpointReader),
        keras=tf.keras,
        lib=_package("lib", io=_package("lib.io", file_io=Namespace("file_io", FileIO=tf.gfile.GFile))),
    )
    protobuf = Namespace(
        "core.protobuf",
        config_pb2=Namespace("config_pb2", tf),
        rewriter_config_pb2=Namespace("rewriter_config_pb2", RewriterConfig=RewriterConfig),
    )
    tutorials = Namespace("examples.tutorials", mnist=Namespace("examples.tutorials.mnist", input_data=mnist))
    examples = Namespace("examples", tutorials=tutorials)
    core, contrib = Namespace("core", protobuf=protobuf), Namespace("contrib", keras=tf.keras, nccl=nccl)
    return Namespace("internals", python=python, core=core, examples=examples, contrib=contrib)


def _hessian_vector_product(ys: Any, xs: list[Any], v: list[Any]) -> list[Any]:
    """The Hessian of `ys` with respect to `xs`, times `v`."""
    pairs = zip(tf.gradients(ys, xs), v, strict=True)
    return tf.gradients([grad * tf.stop_gradient(part) for grad, part in pairs if grad is not None], xs)
