"""Seeded random programs in which rows never mix until the last sums, and programs that only look that way."""

import numpy as np

from codegen import ir
from tests.support.drafts import Draft, loose_ends

BATCHES = (1, 5, 8, 9, 16, 20, 31, 32, 33, 50, 64, 100, 129, 257, 300, 1030, 4100)
WIDTHS = (1, 1, 2, 2, 3, 4, 5, 7, 8, 12, 17, 20, 20, 33, 50)
ACTIVATIONS = (
    ir.tanh,
    ir.tanh,
    ir.sigmoid,
    ir.sin,
    ir.cos,
    lambda x: -x,
    lambda x: 1 - x * x,
    lambda x: ir.maximum(x, 0),
    lambda x: ir.select(x > 0, x, 0.2 * x),
    lambda x: ir.exp(-abs(x)),
    lambda x: ir.sqrt(x * x + 1),
    lambda x: ir.log1p(x * x),
    lambda x: x * ir.cast(x < 0.5, x.dtype),
    lambda x: ir.cast(ir.cast(x, np.float64) / 3, x.dtype),
)


def random_row_program(seed, mixes_rows=False, steps=14, rows=None, dtype=None):
    """One or two batches through shared weights, with row results, sums over rows and weight updates.

    With `mixes_rows`, some steps make a row depend on other rows, or on its place in the batch.
    """
    return RowDraft(seed, dtype).write(steps, mixes_rows, rows)


class RowDraft(Draft):
    def __init__(self, seed, dtype):
        super().__init__(seed)
        self.dtype = np.dtype(dtype or self.pick(["f4", "f8"]))
        self.values, self.weights, self.gradients = [], [], {}

    def write(self, steps, mixes_rows, rows):
        moves = [*[self.dense] * 5, self.activate, self.activate, *[self.combine] * 3, self.columns, self.concat]
        moves += [self.pad, self.rescale, self.reduce_row, self.regroup_features]
        results = []
        for batch in [rows or self.pick(BATCHES), self.pick(BATCHES[:12])][: self.pick([1, 1, 2])]:
            self.values = [self.rows(batch, self.pick(WIDTHS)) for _ in range(self.integer(1, 2))]
            for step in range(steps):
                mixes = mixes_rows and (step == steps // 2 or self.chance(0.1))
                with ir.originating_from(f"step {step}"):
                    value = (self.mix_rows if mixes else self.pick(moves))(self.pick_recent(self.values))
                if self.is_tame(value):
                    self.values.append(value)
            results += [self.finish(x) for x in [*loose_ends(self.values), self.pick(self.values)]]
            self.add_gradients()
        for weight, gradient in self.gradients.items():
            if weight in self.state and self.chance(0.6):
                self.writes[weight] = weight - 0.125 * gradient
            else:
                results.append(gradient)
        return self.case(results)

    def rows(self, batch, width):
        return self.feed(self.array(self.dtype, (batch, width), 1))

    def parameter(self, *shape, scale=1.0):
        make = self.pick([self.variable, self.variable, self.variable, self.feed, ir.constant])
        return make(self.array(self.dtype, shape, scale))

    def of_width(self, width):
        alike = [x for x in self.values if x.shape[1] == width]
        return self.pick(alike) if alike else self.rows(self.values[0].shape[0], width)

    def dense(self, x):
        depth = x.shape[1]
        known = [w for w in [*self.weights, *map(_transposed, self.weights)] if w.shape[0] == depth]
        if not known or self.chance(0.5):
            self.weights.append(self.parameter(depth, self.pick(WIDTHS), scale=depth**-0.5))
            known = self.weights[-1:]
        y = ir.contract(x, self.pick(known))
        y = y + self.parameter(y.shape[1]) if self.chance(0.6) else y
        return self.activate(y) if self.chance(0.6) else y

    def activate(self, x):
        return self.pick(ACTIVATIONS)(x)

    def combine(self, x):
        y = self.of_width(1 if self.chance(0.25) else x.shape[1])
        return self.pick([x + y, y - x, x * y, x * y, x / (1 + y * y), ir.minimum(x, y)])

    def columns(self, x):
        start = self.integer(0, x.shape[1] - 1)
        x = ir.slice_axis(x, 1, slice(start, self.pick([start + 1, None]), self.pick([1, 1, 1, 2])))
        return ir.slice_axis(x, 1, slice(None, None, -1)) if self.chance(0.15) else x

    def concat(self, x):
        others = [self.pick(self.values) for _ in range(self.integer(1, 2))]
        if self.chance(0.2):
            others.append(ir.broadcast_to(self.parameter(2), (x.shape[0], 2)))
        pieces = [x, *(y for y in others if y.shape[1] + x.shape[1] < 80)]
        return ir.concat(pieces[:: self.pick([1, -1])], 1)

    def pad(self, x):
        padded = ir.pad(x, [0, before := self.integer(0, 2)], [0, after := self.integer(1, 2)])
        if self.chance(0.5):
            return padded
        return padded + ir.pad(self.of_width(after), [0, before + x.shape[1]], [0, 0])

    def rescale(self, x):
        low = self.array(self.dtype, x.shape[1:], 1)
        return 2 * (x - low) / (3 + low) - 1 if self.chance(0.6) else x * self.parameter()

    def reduce_row(self, x):
        combiner = self.pick(["add", "add", "max", "min", "mul"])
        total = ir.reduce(combiner, 1 + x / 64 if combiner == "mul" else x, [1])
        column = ir.reshape(ir.tanh(total) if self.chance(0.5) else total, (x.shape[0], 1))
        return x - column if self.chance(0.4) else column

    def regroup_features(self, x):
        rows, width = x.shape
        groups = self.pick([n for n in range(1, 6) if width % n == 0])
        cube = ir.reshape(x, (rows, groups, width // groups))
        cube = self.pick([ir.transpose(cube, [0, 2, 1]), ir.reduce("add", cube, [self.integer(1, 2)]), ir.sin(cube)])
        return ir.reshape(cube, (rows, cube.size // rows))

    def mix_rows(self, x):
        rows, width = x.shape
        moves = [
            lambda: x - ir.reduce("add", x, [0]) / rows,
            lambda: x * (ir.reduce("add", x * x) / x.size),
            lambda: x - ir.reduce("max", x, [0]),
            lambda: _transposed(ir.reshape(x, (width, rows))),
            lambda: ir.reshape(_transposed(x), x.shape),
            lambda: x + ir.slice_axis(x, 0, slice(None, None, -1)),
            lambda: x - ir.slice_axis(x, 0, slice(rows - 1, None)),
            lambda: x - ir.pad(ir.slice_axis(x, 0, slice(1, None)), [0, 0], [1, 0]),
            lambda: ir.concat([ir.slice_axis(x, 0, part) for part in (slice(rows // 2, None), slice(rows // 2))], 0),
            lambda: ir.scan("add", x, 0) / rows,
            lambda: ir.gather(x, self.feed(self.rng.permutation(rows))),
            lambda: ir.contract(x, ir.contract(_transposed(x), x) / x.size),
            lambda: x + ir.cast(ir.iota(x.shape), x.dtype) / rows,
        ]
        if rows <= 130:
            square = ir.tanh(ir.contract(x, self.parameter(width, rows, scale=width**-0.5)))
            moves += [
                lambda: square * _transposed(square),
                lambda: ir.contract(square, x) / rows,
                lambda: ir.contract(_transposed(square), x) / rows,
                lambda: square + ir.reduce("add", square, [1]) / rows,
                lambda: square + _transposed(self.rows(rows, rows)),
            ]
        return self.pick(moves)()

    def finish(self, x):
        rows = x.shape[0]
        endings = [x, x, ir.reshape(x, [x.size]), ir.reduce("add", x, [0]), ir.reduce("add", x * x) / rows]
        return self.pick([*endings, ir.reduce("add", x, [1]), _transposed(x), x > 0.25])

    def add_gradients(self):
        for weight in self.weights:
            for _ in range(self.pick([0, 1, 1, 3])):
                term = ir.contract(_transposed(self.of_width(weight.shape[0])), self.of_width(weight.shape[1]))
                self.gradients[weight] = self.gradients[weight] + term if weight in self.gradients else term


def _transposed(x):
    return ir.transpose(x, [1, 0])
