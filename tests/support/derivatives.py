"""Checking an op's value against NumPy, and its derivatives against finite differences in double precision."""

import importlib
import zlib
from pathlib import Path

import numpy as np

import graphdiff as tf
from graphdiff.autodiff.sweep import gradient_calls
from graphdiff.graph.nest import as_list

STEP = 1e-5


def uniform(shape, low=-1.0, high=1.0, seed=0):
    """Reproducible float64 values. Give two inputs of one shape and range different seeds."""
    return np.random.default_rng(zlib.crc32(repr((shape, low, high, seed)).encode())).uniform(low, high, shape)


def uniform_complex(shape, low=-1.0, high=1.0, seed=0):
    return uniform(shape, low, high, seed) + 1j * uniform(shape, low, high, f"imaginary {seed}")


class Case:
    """`build(*placeholders)` gives a tensor or a list of them, which `expect(*inputs)` gives in NumPy.

    The float and complex inputs are differentiated, up to `order`. With `unknown_batch`, the graph does not know their
    leading extents.
    """

    def __init__(self, name, build, *inputs, expect=None, order=3, unknown_batch=False):
        self.name, self.build, self.expect, self.order, self.unknown_batch = name, build, expect, order, unknown_batch
        self.inputs = [np.asarray(value) for value in inputs]

    def __repr__(self):
        return self.name

    def feeds(self):
        """A new placeholder for each input, with its value."""
        shapes = [(None, *v.shape[1:]) if self.unknown_batch and v.ndim else v.shape for v in self.inputs]
        return {tf.placeholder(v.dtype, shape): v for v, shape in zip(self.inputs, shapes, strict=True)}


def all_cases():
    """The `CASES` of each file in tests/ops/cases, by `file.name`."""
    cases = {}
    for path in sorted((Path(__file__).parents[1] / "ops" / "cases").glob("[a-z]*.py")):
        for case in importlib.import_module(f"tests.ops.cases.{path.stem}").CASES:
            assert cases.setdefault(f"{path.stem}.{case.name}", case) is case, f"two cases are named {case.name}"
    return cases


def random_like(array, seed):
    return (uniform_complex if array.dtype.kind == "c" else uniform)(array.shape, seed=seed).astype(array.dtype)


class Tower:
    """A graph of scalars: a cubic in the outputs, then the derivative of each along a new random direction.

    The cubic makes even a linear op's gradient depend on the inputs, so the ops that gradients emit are checked too.
    """

    def __init__(self, case):
        self.graph = tf.Graph()
        with self.graph.as_default():
            self.inputs = list(case.feeds())
            self.outputs = [tf.convert_to_tensor(y) for y in as_list(case.build(*self.inputs))]
            varied = {x: v for x, v in zip(self.inputs, case.inputs, strict=True) if v.dtype.kind in "fc"}
            assert all(x.dtype in (tf.float64, tf.complex128) for x in varied) or not case.order
            self.scalars = [self._cubic()] if case.order else []
            self.directions = []
            for order in range(case.order):
                direction = {x: random_like(v, (order, i)) for i, (x, v) in enumerate(varied.items())}
                grads = tf.gradients(self.scalars[-1], list(varied), unconnected_gradients="zero")
                terms = [tf.reduce_sum(tf.real(g * v.conj())) for g, v in zip(grads, direction.values(), strict=True)]
                self.scalars.append(tf.add_n(terms))
                self.directions.append(direction)

    def _cubic(self):
        terms = []
        for index, y in enumerate(self.outputs):
            if y.dtype.is_floating or y.dtype.is_complex:
                slope = 1 + 0.3 * index + (0.7j if y.dtype.is_complex else 0)
                terms.append(tf.cast(tf.reduce_sum(tf.real(y * (slope + y * (0.4 + 0.2 * y)))), tf.float64))
        return tf.add_n(terms)

    def twice_checked_types(self):
        """The op types whose gradient is checked, and is then differentiated and checked again."""
        return {op.gradient_type for call in gradient_calls(self.graph)[:-1] for op in call.differentiated}


def check(case):
    """Assert all that `case` claims. It compiles once."""
    tower = Tower(case)
    with tf.Session(graph=tower.graph) as session:
        run = session.make_callable([tower.outputs, tower.scalars], tower.inputs)
        outputs, scalars = run(*case.inputs)
        for y, value in zip(tower.outputs, outputs, strict=True):
            assert y.shape.is_compatible_with(np.shape(value)), f"{y} has a value of shape {np.shape(value)}"
        if case.expect:
            for value, expected in zip(outputs, as_list(case.expect(*case.inputs)), strict=True):
                assert np.shape(value) == np.shape(expected)
                np.testing.assert_allclose(value, expected, rtol=1e-11, atol=1e-13)
        assert np.isfinite(scalars).all()
        point = dict(zip(tower.inputs, case.inputs, strict=True))
        for order, direction in enumerate(tower.directions, 1):
            ahead, behind = (run(*_moved(point, direction, step))[1][order - 1] for step in (STEP, -STEP))
            noise = 1e-8 * (1 + abs(scalars[order - 1]))
            difference = (ahead - behind) / (2 * STEP)
            np.testing.assert_allclose(scalars[order], difference, rtol=1e-6, atol=noise, err_msg=f"order {order}")


def _moved(point, direction, step):
    return [value + step * direction[x] if x in direction else value for x, value in point.items()]
