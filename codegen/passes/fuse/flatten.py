"""Turns IR values into nodes, and resolves their views. A view is copied only where no layout can describe it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from codegen import ir
from codegen.kernels import Buffer
from codegen.passes.fuse import nodes
from codegen.passes.fuse.layouts import (
    Axis,
    Cuts,
    cuts_of,
    cuts_within,
    nest_together,
    normalised,
    strided,
    through,
)
from codegen.passes.fuse.nodes import Point, Read, read

INDEX = np.dtype(np.int64)


class Flattener:
    def __init__(self) -> None:
        self.origin: Any = None
        self.copies: dict[Read, Read] = {}

    def run(self, roots: Sequence[ir.Value], inputs: Mapping[ir.Value, Read]) -> dict[ir.Value, Read]:
        """Where to read each value that `roots` need. None may be empty."""
        reads = dict(inputs)
        for value in ir.topological_order(roots):
            if value not in reads:
                self.origin = value.origin
                reads[value] = self.convert(value, [reads[x] for x in value.operands])
        return reads

    def convert(self, value: ir.Value, operands: list[Read]) -> Read:
        dtype, size, origin = value.dtype, value.size, value.origin
        match value:
            case ir.Elementwise(function=function):
                return self.point(function, dtype, operands)
            case ir.View():
                return self.view(value, operands[0])
            case ir.Constant(array=array):
                return read(nodes.constant(array))
            case ir.Iota():
                return read(nodes.given(Buffer("counting", dtype, size)))
            case ir.Contract():
                return self.product(value, *operands)
            case ir.Gather():
                return self.gather(value, self.rows_read(value, operands[0]), operands[1])
            case ir.Reduce(combiner=combiner, axes=axes):
                domain = value.operand.shape
                terms = self.fitting(operands[0], cuts_of(domain))
                return read(nodes.Fold(dtype, size, [terms], value.shape, combiner, domain, axes, origin=origin))
            case ir.Concat(axis=axis):
                return self.join(value, math.prod(value.shape[:axis]), operands)
            case ir.Scan(combiner=combiner, axis=axis):
                source, inner = self.in_memory(operands[0]), math.prod(value.shape[axis + 1 :])
                return read(nodes.Running(dtype, size, [source], combiner, value.shape[axis], inner, origin=origin))
            case ir.Scatter(combiner=combiner):
                inputs = [operands[0], *map(self.in_memory, operands[1:])]
                return read(nodes.Scattered(dtype, size, inputs, combiner, origin=origin))
        raise KeyError(f"{value} is neither a feed nor a variable of the program")

    def copied(self, source: Read) -> Read:
        """The same elements in a node of their own. The layout is contiguous, so it fits any loops."""
        if source not in self.copies:
            # Fusion undoes this copy wherever the loops allow.
            self.copies[source] = read(nodes.copy_of(source, self.origin))
        return self.copies[source]

    def fitting(self, source: Read, cuts: Cuts) -> Read:
        return source if source.direct or nest_together(cuts | source.layout.cuts) else self.copied(source)

    def in_memory(self, source: Read) -> Read:
        return source if source.direct and not nodes.counts(source) else self.copied(source)

    def view(self, view: ir.View, source: Read) -> Read:
        layout = through(view, source.layout)
        if layout is None:
            source = self.copied(source)
            layout = through(view, source.layout)
        return read(source.node, layout)

    def point(self, function: str, dtype: np.dtype, operands: list[Read]) -> Read:
        cuts: Cuts = frozenset()
        for position, operand in enumerate(operands):
            if len(operand.layout.axes) > 1:
                operands[position] = self.fitting(operand, cuts)
                cuts |= operands[position].layout.cuts
        return read(Point(dtype, operands[0].layout.size, operands, function, origin=self.origin))

    def join(self, value: ir.Concat, outer: int, operands: list[Read]) -> Read:
        pieces, places, start = [], [], 0
        for x in operands:
            shape = outer, x.layout.size // outer
            pieces.append(self.fitting(x, cuts_of(shape)))
            places.append(strided(shape, (value.size // outer, 1), start))
            start += shape[1]
        return read(nodes.Joined(value.dtype, value.size, pieces, places, origin=self.origin))

    def product(self, value: ir.Contract, left: Read, right: Read) -> Read:
        left_shape, right_shape = (x.shape for x in value.operands)
        start, end = value.batch_rank, len(left_shape) - value.depth_rank
        shapes = left_shape[:start], left_shape[start:end], left_shape[end:], value.shape[end:]
        batch, rows, depth, columns = nodes.sizes(*shapes)
        left, right = self.fitting(left, cuts_of(left_shape)), self.fitting(right, cuts_of(right_shape))
        left_parts, right_parts = left.layout.parts((batch, rows, depth)), right.layout.parts((batch, depth, columns))
        shared = (left_parts[0], right_parts[0]), (left_parts[2], right_parts[1])
        if not all(nest_together(cuts_within(a) | cuts_within(b)) for a, b in shared):
            right = self.copied(right)
        inputs = [left, right]
        return read(
            nodes.Product(value.dtype, value.size, inputs, value.shape, batch, rows, depth, columns, origin=self.origin)
        )

    def rows_read(self, value: ir.Gather, table: Read) -> Read:
        """A gather of just the rows that a scatter set needs no more of its base than the ends that it clamps to."""
        scatter, indices = value.operands
        if not isinstance(scatter, ir.Scatter) or scatter.combiner or scatter.operands[1] is not indices:
            return table
        length, *row = scatter.shape
        if length <= 2 or not isinstance(table.node, nodes.Scattered):
            return table
        ends = ir.strided_slice(scatter.operand, [0] * scatter.rank, [2, *row], [length - 1] + [1] * len(row))
        width, (base, *others) = math.prod(row), table.node.inputs
        place = strided((2, width), ((length - 1) * width, 1))
        inputs = [self.fitting(self.convert(ends, [base]), place.cuts), *others]
        return read(nodes.Scattered(scatter.dtype, scatter.size, inputs, None, place, origin=scatter.origin))

    def gather(self, value: ir.Gather, table: Read, indices: Read) -> Read:
        length, count = value.operands[0].shape[0], indices.layout.size
        width = value.size // count
        parts = table.layout.split((length, width))
        if parts is None or len(parts[0]) > 1 or table.layout.limits or nodes.counts(table):
            table = self.copied(table)
        leading, row = table.layout.parts((length, width))
        first_row = read(table.node, normalised([Axis(count, (0,)), *row], table.layout.offsets))

        axes, offsets, limits = indices.layout
        displacement = read(indices.node, normalised([*axes, Axis(width, (0,) * len(offsets))], offsets, limits))
        for function, number in ("max", 0), ("min", length - 1), ("mul", leading[0].strides[0] if leading else 0):
            if (function, number) != ("mul", 1):
                operand = nodes.repeated(nodes.constant(np.array(number, INDEX)), value.size)
                displacement = self.point(function, INDEX, [displacement, operand])
        return read(Point(value.dtype, value.size, [displacement, first_row], "gather", origin=self.origin))
