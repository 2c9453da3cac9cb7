"""A program as lines of Python, which graphdiff and TensorFlow can both build, and which a person can read."""

import re
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from tests.support.derivatives import all_cases

SPECIALS = (np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0)
NAME = re.compile(r"\bv\d+\b")

cases = cache(all_cases)


class Line(NamedTuple):
    """`name = text`. `shape` is `None` unless that is a tensor whose shape does not depend on data."""

    name: str
    text: str
    dtype: str = ""
    shape: tuple | None = None

    def __repr__(self):
        return self.name

    @property
    def kind(self):
        return np.dtype(self.dtype).kind

    @property
    def rank(self):
        return len(self.shape)


@dataclass(frozen=True)
class Program:
    lines: tuple[Line, ...]
    fetches: tuple[str, ...]

    def __str__(self):
        return "\n".join([*(f"{x.name} = {x.text}" for x in self.lines), f"fetches = [{', '.join(self.fetches)}]"])

    def pruned(self):
        needed = set(self.fetches)
        for line in reversed(self.lines):
            if line.name in needed:
                needed.update(NAME.findall(line.text))
        return replace(self, lines=tuple(line for line in self.lines if line.name in needed))


def array(dtype, shape, seed, style="plain"):
    """Floats are `plain`, `small` (as weights are), `ties` or `special`. A pair for `style` is a range of integers."""
    random, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if isinstance(style, tuple):
        return np.asarray(random.integers(*style, shape), dtype)
    if dtype.kind == "b":
        return np.asarray(random.random(shape) < 0.5)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        low, high = (limits.min, limits.max) if style == "special" else (max(limits.min, -9), 9)
        return np.asarray(random.integers(low, high, shape, dtype, endpoint=True))
    values = random.uniform(-2, 2, shape)
    if dtype.kind == "c":
        values = values / 2 + 1j * random.uniform(-1, 1, shape)
    if style == "small":
        values = values / np.sqrt(1 + np.prod(shape[:-1]))
    elif style == "ties":
        values = np.round(values * 2) / 2
    elif style == "special" and dtype.kind == "f":
        values = np.where(random.random(shape) < 0.15, random.choice(SPECIALS, shape), values)
    return np.asarray(values, dtype)


class Built:
    """A graph of `tf`, with the functions that a program's lines call."""

    def __init__(self, tf, frees_batches=True):
        self.tf, self.graph, self.frees_batches = tf, tf.Graph(), frees_batches
        self.feeds, self.derivatives, self.fetches, self.variables = {}, [], [], []
        functions = (array, self.feed, self.constant, self.variable, self.gradient, self.after, self.case)
        self.names = {"tf": tf, "np": np} | {function.__name__: function for function in functions}

    @classmethod
    def of(cls, program, tf):
        built = cls(tf)
        with built.graph.as_default():
            tf.set_random_seed(1)
            exec(str(program), built.names)
            built.fetches, built.variables = built.names["fetches"], tf.global_variables()
            built.start = tf.global_variables_initializer()
        return built

    def feed(self, dtype, shape, seed, style="plain", free=False):
        x = self.tf.placeholder(dtype, (None, *shape[1:]) if free and shape and self.frees_batches else shape)
        self.feeds[x] = array(dtype, shape, seed, style)
        return x

    def constant(self, *description):
        return self.tf.constant(array(*description))

    def variable(self, *description):
        return self.tf.Variable(array(*description), use_resource=True)

    def gradient(self, y, *xs):
        found = list(map(self.tf.convert_to_tensor, self.tf.gradients(y, list(xs), unconnected_gradients="zero")))
        self.derivatives += [(y, x, slope) for x, slope in zip(xs, found, strict=True)]
        return found

    def after(self, earlier, build):
        with self.tf.control_dependencies(earlier):
            return build()

    def case(self, name, *shifts):
        """A case of the op library, with its float inputs moved a little."""
        case, tf, shifts = cases()[name], self.tf, iter(shifts)
        inputs = [tf.constant(x) for x in case.inputs]
        inputs = [x + 0.01 * tf.cast(next(shifts), x.dtype) if x.dtype.is_floating else x for x in inputs]
        return [tf.convert_to_tensor(y) for y in tf.nest.flatten(case.build(*inputs))]

    def run(self, session):
        """The fetched tensors. With variables, those of two runs, and then the variables."""
        if self.variables:
            session.run(self.start)
        results = [x for _ in range(1 + bool(self.variables)) for x in session.run(self.fetches, self.feeds)]
        results += session.run(self.variables) if self.variables else []
        return [np.asarray(x) for x in results if x is not None]
