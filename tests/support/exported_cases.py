"""Graphs to export: the cases of the op library, and a network with its derivatives."""

from functools import partial
from itertools import pairwise
from types import SimpleNamespace
from unittest import mock

import numpy as np

import graphdiff as tf
from graphdiff.graph.nest import flatten
from graphdiff.session import placement
from tests.support.interpreter_backend import InterpreterBackend


class CaseGraph:
    """A case's outputs and its first two derivatives, as real functions of real placeholders.

    Its integer inputs become constants, since they may decide shapes.
    """

    def __init__(self, case, free_batch):
        self.graph, self.feeds = tf.Graph(), {}
        with self.graph.as_default():
            inputs = [self._input(value, free_batch) for value in case.inputs]
            self.outputs = ys = _real(flatten(case.build(*inputs)))
            for _ in range(min(case.order, 2) if self.feeds else 0):
                cubes = [tf.cast(tf.reduce_sum(y * y * y + y), tf.float64) for y in ys if y.dtype.is_floating]
                ys = _real(tf.gradients(tf.add_n(cubes), list(self.feeds), unconnected_gradients="zero"))
                self.outputs = self.outputs + ys

    def _input(self, value, free_batch):
        if value.dtype.kind == "c":
            return tf.complex(self._input(value.real, free_batch), self._input(value.imag, free_batch))
        if value.dtype.kind != "f":
            return tf.constant(value)
        x = tf.placeholder(value.dtype, (None, *value.shape[1:]) if free_batch and value.ndim else value.shape)
        self.feeds[x] = value.copy()
        return x


def _real(values):
    tensors = map(tf.convert_to_tensor, values)
    return [part for y in tensors for part in ([tf.real(y), tf.imag(y)] if y.dtype.is_complex else [y])]


def assert_same(actual, expected):
    """Two lists of arrays, to within rounding."""
    for number, (x, y) in enumerate(zip(map(np.asarray, actual), map(np.asarray, expected), strict=True)):
        assert (x.dtype, x.shape) == (y.dtype, y.shape), f"output {number} is {x.dtype} {x.shape}, not {y.shape}"
        if y.dtype.kind != "f":
            np.testing.assert_array_equal(x, y, f"output {number}")
            continue
        tolerance = {2: 2e-3, 4: 2e-5, 8: 1e-9}[y.dtype.itemsize]
        scale = np.abs(y[np.isfinite(y)]).max(initial=1)
        np.testing.assert_allclose(x, y, rtol=tolerance, atol=tolerance * 0.1 * scale, err_msg=f"output {number}")


def burgers(widths=(2, 20, 20, 20, 1), dtype=tf.float32):
    """A network `u(x, t)`, its residual in Burgers' equation, and the gradients of their loss for its variables."""
    random = np.random.default_rng(0)
    x, t = (tf.placeholder(dtype, [None, 1], name=name) for name in "xt")
    u, variables = tf.concat([x, t], 1), []
    for layer, shape in enumerate(pairwise(widths)):
        variables += [tf.Variable(random.normal(0, shape[0] ** -0.5, n), dtype=dtype) for n in (shape, shape[1])]
        u = (tf.tanh(u) if layer else u) @ variables[-2] + variables[-1]
    u_x, u_t = tf.gradients(u, [x, t])
    residual = u_t + u * u_x - 0.01 / np.pi * tf.gradients(u_x, x)[0]
    loss = tf.reduce_mean(tf.square(residual)) + tf.reduce_mean(tf.square(u))
    return SimpleNamespace(x=x, t=t, u=u, residual=residual, loss=loss, gradients=tf.gradients(loss, variables))


def training_steps():
    """Ops to run in turn, which use every optimizer and every kind of write, and then the variable that they change."""
    table = tf.Variable(np.linspace(-1, 2, 8).reshape(4, 2), name="table")
    losses = [tf.reduce_sum(table**4), tf.reduce_sum(tf.gather(table, [3, 0, 3]) ** 4)]
    kinds = [
        getattr(tf.train, f"{name}Optimizer") for name in ["GradientDescent", "Adam", "Adagrad", "Adadelta", "RMSProp"]
    ]
    kinds += [partial(tf.train.MomentumOptimizer, momentum=0.5, use_nesterov=True)]
    kinds += [partial(tf.train.RMSPropOptimizer, momentum=0.5, centered=True)]
    steps = [kind(0.01).minimize(loss) for kind in kinds for loss in losses]
    writes = [table[1, :1].assign([3.0]), tf.scatter_update(table, [0], [[1.0, 2.0]]), table.assign_sub(table / 3)]
    return [tf.global_variables_initializer(), *steps, *steps, *(write.op for write in writes)], table


def interpreted(graph, outputs, feeds):
    """What the interpreter gives for a graph with no variables. It is quicker than compiling, and independent of it."""
    with (
        mock.patch.object(placement, "open_cpu", lambda config: InterpreterBackend()),
        tf.Session(graph=graph, config=tf.ConfigProto(device_count={"GPU": 0})) as reference,
    ):
        return reference.run(outputs, feeds)
