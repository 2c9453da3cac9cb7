"""Runs a `Schedule` in NumPy, and asserts what the kernels promise to a back end."""

import math

import numpy as np

from codegen import ir, kernels
from codegen.ir.functions import CONVERSIONS, FUNCTIONS, identity
from tests.support import accesses
from tests.support.error_bounds import wide

UFUNCS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def run_schedule(schedule, feeds, state=()):
    """The results and the new state, or `CheckFailed`."""
    program, memory = schedule.program, Memory()
    for buffer, array in zip([*schedule.feeds, *schedule.state], [*feeds, *state], strict=True):
        memory.fill(buffer, array)
    assert len(set(schedule.results)) == len(schedule.results), "two results share a buffer"
    for kernel in schedule.kernels:
        assert all(b.kind in ("temporary", "result") for b in kernel.writes), "a kernel writes an input"
        memory.run(kernel)
    if program.checks:
        for check, holds in zip(program.checks, memory.whole(schedule.verdicts), strict=True):
            if not holds:
                raise ir.CheckFailed(check.message, check.origin)
    results = [memory.typed(b, x) for b, x in zip(schedule.results, program.results, strict=True)]
    for kernel in schedule.commit:
        assert all(b.kind == "state" for b in kernel.writes), "the commit writes more than state"
        if isinstance(kernel, kernels.Map):
            others = (other for other in schedule.commit if other is not kernel and isinstance(other, kernels.Map))
            assert not set(kernel.reads) & {b for other in others for b in other.writes}, "the commit's order matters"
        memory.run(kernel)
    return results, [memory.typed(b, x) for b, x in zip(schedule.state, program.state, strict=True)]


class Memory:
    def __init__(self):
        self.arrays, self.written, self.stored, self.tiles = {}, {}, {}, {}

    def fill(self, buffer, array):
        assert array.nbytes == buffer.nbytes, "a buffer has the wrong size"
        self.arrays[buffer] = np.frombuffer(array.tobytes(), buffer.dtype).copy()
        self.written[buffer] = np.ones(buffer.size, bool)

    def array(self, buffer):
        assert buffer.dtype.kind in "biu" or buffer.dtype in (np.float32, np.float64), f"a buffer of {buffer.dtype}"
        if buffer not in self.arrays:
            if buffer.kind == "constant":
                self.fill(buffer, buffer.data)
            else:
                assert buffer.kind in ("temporary", "result"), f"a {buffer.kind} buffer is not the schedule's"
                self.arrays[buffer] = np.zeros(buffer.size, buffer.dtype)
                self.written[buffer] = np.zeros(buffer.size, bool)
        return self.arrays[buffer]

    def read(self, buffer, positions):
        if buffer.kind == "counting":
            return positions
        assert ((positions >= 0) & (positions < buffer.size)).all(), "a load is outside its buffer"
        elements = self.array(buffer)[positions]
        assert self.written[buffer][positions].all(), "a load reads what nothing wrote"
        return elements

    def write(self, buffer, positions, elements):
        assert positions.min() >= 0 and positions.max() < buffer.size, "a store is outside its buffer"
        assert elements.dtype == buffer.dtype, f"{elements.dtype} is stored as {buffer.dtype}"
        self.array(buffer)[positions] = elements
        stored = self.stored.setdefault(buffer, np.zeros(buffer.size, bool))
        before = stored.sum()
        self.written[buffer][positions] = stored[positions] = True
        assert stored.sum() == before + positions.size, "an element is stored twice"

    def whole(self, buffer):
        return self.read(buffer, np.arange(buffer.size))

    def typed(self, buffer, value):
        return self.whole(buffer).view(value.dtype).reshape(value.shape)

    def load(self, access, extents, displacement=None):
        positions = _positions(access.position, extents)
        if displacement is not None:
            assert not access.bounds and displacement.dtype == np.int64
            positions = positions + displacement
        if not access.bounds:
            return self.read(access.buffer, positions)
        inside = np.ones(extents, bool)
        for bound in access.bounds:
            place = _positions(bound.position, extents)
            inside &= (place >= 0) & (place < bound.limit)
        elements = np.zeros(extents, access.buffer.dtype)
        elements[inside] = self.read(access.buffer, positions[inside])
        return elements

    def store(self, access, extents, elements):
        assert not access.bounds, "a store has bounds"
        self.write(access.buffer, _positions(access.position, extents), elements)

    def compute(self, formula, extents, totals=()):
        return _run_body(formula.body, extents, lambda i, *at: self.load(formula.loads[i], extents, *at), totals)

    def finish(self, formula, extents, totals=(), also_read=()):
        """Points may run in any order, so what one stores no other may load."""
        for store in formula.stores:
            assert all(store.buffer is not x.buffer for x in also_read), "a kernel overwrites its own terms"
            for load in formula.loads:
                if load.buffer is store.buffer and load != store:
                    read, written = (_positions(x.position, extents) for x in (load, store))
                    assert (read == written).all() or not np.isin(read, written).any(), "points of a kernel race"
        for store, elements in zip(formula.stores, self.compute(formula, extents, totals), strict=True):
            self.store(store, extents, elements)

    @np.errstate(all="ignore")
    def run(self, kernel):
        match kernel:
            case kernels.Map():
                self.finish(kernel.formula, kernel.extents)
            case kernels.Reduction(kept=kept, reduced=reduced):
                assert not kernel.terms.stores
                terms = zip(kernel.combiners, self.compute(kernel.terms, kept + reduced), strict=True)
                totals = [_combine(combiner, x.reshape(*kept, -1)) for combiner, x in terms]
                self.finish(kernel.finish, kept, totals, kernel.terms.loads)
            case kernels.Contraction(batch=batch, rows=rows, columns=columns, depth=depth):
                left = self.load(kernel.left, batch + rows + depth).reshape(*batch, math.prod(rows), -1)
                right = self.load(kernel.right, batch + depth + columns).reshape(*batch, -1, math.prod(columns))
                total = _product(left, right).reshape(batch + rows + columns)
                self.finish(kernel.finish, total.shape, [total], [kernel.left, kernel.right])
            case kernels.Scan():
                source = self.whole(kernel.source).reshape(kernel.outer, kernel.length, kernel.inner)
                running = UFUNCS[kernel.combiner].accumulate(_for_sums(source), 1).astype(source.dtype)
                self.write(kernel.target, np.arange(source.size), running.ravel())
            case kernels.Scatter():
                self.scatter(kernel)
            case _:
                self.run_region(kernel)

    def scatter(self, kernel):
        indices, target = self.whole(kernel.indices), self.array(kernel.target).reshape(-1, kernel.width)
        written = self.written[kernel.target].reshape(target.shape)
        assert indices.dtype == np.int64 and indices.size
        updates = self.whole(kernel.updates).reshape(len(indices), kernel.width)
        for index, row in zip(indices, updates, strict=True):
            if 0 <= index < len(target):
                assert not kernel.combiner or written[index].all(), "a scatter combines with memory that is not written"
                written[index] = True
                target[index] = UFUNCS[kernel.combiner](target[index], row) if kernel.combiner else row
        self.arrays[kernel.target] = target.ravel()

    def run_region(self, region):
        """The whole batch is one tile."""
        assert not set(region.reads) & set(region.writes), "a region reads what it writes"
        self.tiles, sums = {}, {}
        for step in region.steps:
            if isinstance(step, kernels.RowMap):
                self.run_row_map(step, region.rows)
            elif isinstance(step, kernels.RowReduce):
                self.write_span(step.target, _combine(step.combiner, self.read_span(step.source, step.width))[:, None])
            else:
                assert step.target.size == step.height * step.width and step.target.dtype.kind == "f" and step.terms
                for left, right in step.terms:
                    assert all(span.tile.dtype == step.target.dtype for span in (left, right) if span)
                    assert right or step.width == 1
                    factor = self.read_span(right, step.width) if right else np.ones((region.rows, 1))
                    sums[step.target] = sums.get(step.target, 0) + wide(self.read_span(left, step.height)).T @ factor
        for target, total in sums.items():
            self.write(target, np.arange(target.size), total.ravel().astype(target.dtype))

    def run_row_map(self, step, rows):
        extents, totals = (rows, step.width), []
        assert not any(isinstance(x, kernels.Access) and x.bounds for x in step.loads), "a row step has bounds"
        assert all(instruction.function != "gather" for instruction in step.body.instructions), "a row step gathers"
        if step.product:
            source, depth, weights = step.product
            assert not weights.bounds, "weights have bounds"
            totals = [_product(self.read_span(source, depth), self.load(weights, (depth, step.width)))]
        loads = [self.read_span(x, step.width) if _is_span(x) else self.load(x, extents) for x in step.loads]
        for store, elements in zip(step.stores, _run_body(step.body, extents, loads.__getitem__, totals), strict=True):
            if _is_span(store):
                self.write_span(store, elements)
            else:
                self.store(store, extents, elements)

    def read_span(self, span, width):
        features = _features(span, width)
        assert all(feature in self.tiles for feature in features), "a step reads a feature that nothing wrote"
        return np.stack([self.tiles[feature] for feature in features], 1)

    def write_span(self, span, elements):
        assert elements.dtype == span.tile.dtype, f"{elements.dtype} is stored as {span.tile.dtype}"
        for feature, column in zip(_features(span, elements.shape[1]), elements.T, strict=True):
            assert feature not in self.tiles, "a feature is written twice"
            self.tiles[feature] = column


def _is_span(place):
    return isinstance(place, kernels.Span)


def _features(span, width):
    places = [span.start + feature * span.stride for feature in range(width)]
    assert min(places) >= 0 and max(places) < span.tile.width, "a span is outside its tile"
    return [(span.tile, place) for place in places]


def _positions(affine, extents):
    assert 0 not in extents, "a kernel is empty"
    return accesses.positions(affine, extents)


def _for_sums(x):
    return wide(x) if x.dtype.kind == "f" else x


def _combine(combiner, x):
    return np.asarray(UFUNCS[combiner].reduce(_for_sums(x), -1, initial=identity(combiner, x.dtype))).astype(x.dtype)


def _product(left, right):
    assert left.dtype == right.dtype and left.dtype in (np.float32, np.float64), f"a product of {left.dtype}"
    return (wide(left) @ wide(right)).astype(left.dtype)


def _run_body(body, extents, load, totals):
    registers = []
    for function, dtype, numbers, attribute in body.instructions:
        assert all(0 <= number < len(registers) for number in numbers), "an operand comes after its use"
        operands = [registers[number] for number in numbers]
        if function in ("load", "gather"):
            result = load(attribute, *operands)
        elif function == "total":
            result = totals[attribute]
        elif function == "literal":
            result = np.array(attribute, f"u{dtype.itemsize}").view(dtype)
        elif function in CONVERSIONS:
            result = CONVERSIONS[function](operands[0], dtype)
        else:
            assert len({x.dtype for x in operands[function == "select" :]}) == 1, f"{function} mixes dtypes"
            result = np.asarray(FUNCTIONS[function].reference(*operands), dtype)
        assert result.dtype == dtype, f"{function} gives {result.dtype}, not {dtype}"
        registers.append(np.asarray(result))
    return [np.broadcast_to(registers[number], extents) for number in body.results]
