"""A program under construction. Each line is built as it is written, which gives its dtype and shape."""

import math
import random
from itertools import count

import numpy as np

import graphdiff as tf
from tests.reliability.fuzzing.programs import NAME, Built, Line, Program

FLOATS = ("float32", "float64")
COMMON_DTYPES = (*FLOATS * 6, "int32", "int32", "int64", "bool", "complex64", "complex128")
RARE_DTYPES = ("float16", "int8", "int16", "uint8", "uint16", "uint32", "uint64")
SMALL_EXTENTS = (1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9)
VECTOR_EXTENTS = (15, 16, 17, 31, 32, 33, 48, 65, 100)
CHUNK_EXTENTS = (257, 1025, 4099)
MOST_ELEMENTS = 60_000
SOURCES = ("feed(", "constant(", "variable(")


class Unsuitable(Exception):
    """A move does not apply to the values that it picked."""


def require(condition):
    if not condition:
        raise Unsuitable


class Writer(random.Random):
    """A `portable` program avoids what TensorFlow leaves undefined or lacks, and the documented differences from it."""

    def __init__(self, seed, portable=False):
        super().__init__(seed)
        self.portable, self.built, self.numbers = portable, Built(tf, frees_batches=False), count()
        self.lines, self.values, self.effects, self.variables, self.orders = [], [], [], [], {}
        self.depth = 0
        """How many bodies enclose the next line."""
        self.dtype = self.choice(COMMON_DTYPES + RARE_DTYPES * (not portable))
        self.extents = SMALL_EXTENTS + self.choice([()] * 4 + [VECTOR_EXTENTS] * 3 + [VECTOR_EXTENTS + CHUNK_EXTENTS])
        self.extents += (0, 0) * self.chance(0.08)
        self.styles = self.choice([["plain"]] * 4 + [["plain", "ties"], ["plain", "special"]])
        self.frees_batches = self.chance(0.3)

    def chance(self, probability):
        return self.random() < probability

    def let(self, text, keep=True):
        """Adds a line. Unless `keep` is false, later moves may pick its value."""
        name = f"v{next(self.numbers)}"
        try:
            with self.built.graph.as_default():
                value = self.built.names[name] = eval(text, self.built.names)
        except (TypeError, ValueError, tf.errors.InvalidArgumentError):  # The last is an assertion on constants.
            if text.startswith("gradient("):
                raise
            raise Unsuitable from None
        line = Line(name, text)
        if isinstance(value, tf.Tensor | tf.Variable):
            shape = tuple(value.shape.as_list()) if value.shape.is_fully_defined() else None
            line = Line(name, text, value.dtype.base_dtype.name, shape)
            require(shape is None or (math.prod(shape) <= MOST_ELEMENTS and len(shape) <= 5))
        earlier = [self.orders.get(x, 0) for x in NAME.findall(text)]
        self.orders[name] = max(earlier, default=0) + text.startswith("gradient(")
        self.lines.append(line)
        if keep and line.dtype:
            (self.effects if line.shape is None else self.values).append(line)
        return line

    def each(self, text):
        """Adds a line that gives several tensors, and a line for each of them."""
        group = self.let(text)
        return [self.let(f"{group}[{i}]") for i in range(len(self.built.names[group.name]))]

    def shape(self, rank=None):
        rank = self.choice([0, 1, 1, 2, 2, 2, 2, 3, 3, 4]) if rank is None else rank
        while True:
            shape = tuple(self.choice(self.extents) for _ in range(rank))
            if math.prod(max(n, 1) for n in shape) <= MOST_ELEMENTS // 3:
                return shape

    def fresh(self, dtype, shape, style=None, keep=True):
        """A feed, a constant, or the value of a new variable."""
        require(math.prod(shape) <= MOST_ELEMENTS)
        description = f"{dtype!r}, {tuple(shape)}, {self.randrange(1000)}, {style or self.choice(self.styles)!r}"
        if self.chance(0.15):
            return self.let(f"constant({description})", keep)
        if keep and not self.depth and self.chance(0.15):
            self.variables.append(self.let(f"variable({description})", keep=False))
            return self.let(f"{self.variables[-1]}.read_value()")
        return self.let(f"feed({description}{', free=True' * (self.frees_batches and self.chance(0.7))})", keep)

    def indices(self, shape, limit, low=0):
        require(limit > low)
        return self.fresh(self.choice(["int32", "int64"]), shape, (low, limit), keep=False)

    def pick(self, kinds="biufc", ranks=range(6)):
        """Mostly a recent value, so that programs are deep, and sometimes any, so that they fan out."""
        fitting = [x for x in self.values if x.kind in kinds and x.rank in ranks]
        require(fitting)
        return self.choice(fitting[-2:] if self.chance(0.7) else fitting)

    def partner(self, x, shape=None):
        """A value of `x`'s dtype with this shape, or else with one that broadcasts with `x`'s."""
        fitting = [y for y in self.values if y.dtype == x.dtype and (y is not x or self.chance(0.2))]
        fitting = [y for y in fitting if (_broadcast(x.shape, y.shape) if shape is None else y.shape == tuple(shape))]
        if fitting and self.chance(0.7):
            return self.choice(fitting)
        if shape is None:
            shape = [n if self.chance(0.7) else 1 if n != 1 else self.choice(SMALL_EXTENTS) for n in x.shape]
            shape = shape[self.choice([0, 0, self.randint(0, x.rank)]) :]
        return self.fresh(x.dtype, shape)

    def sources_of(self, y):
        """The inputs that `y` depends on, of the dtypes that have gradients."""
        lines = Program(tuple(self.lines), (y.name,)).pruned().lines
        inputs = [x for x in lines if x.text.startswith(SOURCES[:2]) or x.text.endswith(".read_value()")]
        return [x for x in inputs if x.kind in ("f" if self.portable else "fc")]

    def axis(self, x):
        require(x.rank)
        return self.randrange(-x.rank, x.rank)

    def axes(self, x):
        return sorted(self.sample(range(x.rank), self.randint(min(1, x.rank), x.rank)))

    def attempt(self, move):
        """Whether the move applied. If not, it leaves nothing behind."""
        lists = (self.lines, self.values, self.effects, self.variables)
        lengths = [len(items) for items in lists]
        try:
            move(self)
        except Unsuitable:
            for items, length in zip(lists, lengths, strict=True):
                del items[length:]
            return False
        return True

    def program(self):
        """It fetches what nothing uses, and now and then something more."""
        used = {name for line in self.lines for name in NAME.findall(line.text)}
        fetches = [x for x in self.values if x.name not in used or self.chance(0.05)] + self.effects
        return Program(tuple(self.lines), tuple(x.name for x in fetches or self.values[-1:])).pruned()


def _broadcast(first, second):
    try:
        return math.prod(np.broadcast_shapes(first, second)) <= MOST_ELEMENTS
    except ValueError:
        return False
