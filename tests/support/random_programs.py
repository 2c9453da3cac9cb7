"""Seeded random programs over every primitive and dtype, for `assert_backend_agrees`."""

import math

import numpy as np

from codegen import ir
from codegen.ir.functions import FUNCTIONS
from tests.support.drafts import MOST_ELEMENTS, Draft, loose_ends

FLOATS = ("f4", "f8")
DTYPES = (*FLOATS * 6, "?", "i1", "i2", "i4", "i4", "i8", "i8", "u1", "u2", "u4", "u8", "f2", "c8", "c16")
SMALL_EXTENTS = (1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9)
VECTOR_EXTENTS = (15, 16, 17, 31, 32, 33, 48, 63, 65, 100, 130)
CHUNK_EXTENTS = (255, 257, 1000, 1025, 4099, 20_001, 70_001)


def random_program(seed, steps=12, dtypes=DTYPES):
    """About one in three has extents around vector and tile widths, and one in eight has enough work for threads."""
    return ProgramDraft(seed, [np.dtype(dtype) for dtype in dtypes]).write(steps)


class ProgramDraft(Draft):
    def __init__(self, seed, dtypes):
        super().__init__(seed)
        self.dtypes, self.values = dtypes, []
        self.extents = SMALL_EXTENTS + self.pick([()] * 4 + [VECTOR_EXTENTS] * 3 + [VECTOR_EXTENTS + CHUNK_EXTENTS * 2])
        self.extents += (0, 0) if self.chance(0.1) else ()

    def write(self, steps):
        views = [self.reshape, self.transpose, self.slice, self.slice, self.pad, self.broadcast, self.windows]
        moves = [*[self.elementwise] * 8, *views, self.concat, self.reduce, self.reduce, self.product, self.product]
        moves += [self.convert, self.scan, self.gather, self.scatter, self.convolve, self.pool, self.add_pads]
        self.values.append(self.feed(self.array(self.pick(self.dtypes), self.shape())))
        for step in range(steps):
            with ir.originating_from(f"step {step}"):
                x = self.fresh(self.pick(self.dtypes), self.shape()) if self.chance(0.1) else self.any_value()
                value = self.pick(moves)(x)
                while value is not None and self.chance(0.2):
                    value = self.pick(views)(value)
            if value is not None and self.is_tame(value):
                self.values.append(value)
        self.add_writes()
        self.add_checks()
        extras = [self.pick(self.values) for _ in range(self.integer(0, 2))]
        return self.case([*loose_ends(self.values), *extras])

    def shape(self, rank=None, most=MOST_ELEMENTS // 3):
        rank = self.pick([0, 1, 1, 2, 2, 2, 2, 3, 3, 4]) if rank is None else rank
        while True:
            shape = tuple(self.pick(self.extents) for _ in range(rank))
            if math.prod(max(n, 1) for n in shape) <= most:
                return shape

    def room(self, x):
        """The factor by which `x` may grow."""
        return max(1, MOST_ELEMENTS // math.prod(max(n, 1) for n in x.shape))

    def any_value(self):
        return self.pick_recent(self.values)

    def fresh(self, dtype, shape):
        if self.chance(0.15):
            number = self.pick([0, 1, 1, 2, -1 if np.dtype(dtype).kind in "ifc" else 1])
            return ir.full(shape, number, dtype)
        if self.chance(0.05) and shape and math.prod(shape) < 1000:
            return ir.cast(ir.iota(shape, self.integer(0, len(shape) - 1)), dtype)
        stored = tuple(self.pick([1, n]) for n in shape) if self.chance(0.3) else shape
        make = self.pick([self.feed, self.feed, self.variable, ir.constant])
        return ir.broadcast_to(make(self.array(dtype, stored)), shape)

    def like(self, dtype, shape):
        """An earlier value of this type, or a view of one, or else a new input."""
        alike = [x for x in self.values if x.dtype == dtype and x.size == math.prod(shape)]
        if not alike or self.chance(0.35):
            return self.fresh(dtype, shape)
        x = self.pick(alike)
        return ir.reshape(self.transpose(x) if self.chance(0.2) else x, shape)

    def axis(self, x):
        return self.integer(0, x.rank - 1)

    def combiner(self, x):
        return self.pick([c for c in ("add", "add", "add", "mul", "max", "min") if x.dtype.kind in FUNCTIONS[c].kinds])

    def elementwise(self, x):
        names = [name for name, function in FUNCTIONS.items() if x.dtype.kind in function.kinds]
        names += [name for name in ("add", "sub", "mul", "mul", "neg") * 2 if name in names]
        name, y = self.pick(names), self.like(x.dtype, x.shape)
        if name == "random_bits":
            return ir.random_bits(ir.cast(x, np.uint64), ir.cast(y, np.uint64))
        if name == "select":
            compared = x.dtype.kind in "iuf" and self.chance(0.5)
            return ir.select(x < y if compared else self.like(bool, x.shape), x, y)
        if (name in ("erf", "erfc") and x.size > 5000) or (name == "complex" and np.dtype("c8") not in self.dtypes):
            return None
        if x.dtype.kind in "fc":
            x, y = self.within_domain(name, x, y)
        return ir.elementwise(name, *(x, y)[: FUNCTIONS[name].arity])

    def within_domain(self, name, x, y):
        """Keeps clear of poles, and of cuts where the sign of a zero would choose the branch."""
        if name == "pow" and self.chance(0.5):
            return _nonzero(x), self.pick([-2, -1, 0, 1, 2, 2, 3, 5])
        if name in ("sqrt", "log", "log1p", "pow"):
            return ir.make_complex(ir.real(x), _nonzero(ir.imag(x))) if x.dtype.kind == "c" else abs(x) + 0.25, y
        return _nonzero(x) if name == "atan2" else x, _nonzero(y) if name in ("div", "rem") else y

    def convert(self, x):
        if x.dtype.kind in "iuf" and self.chance(0.25):
            source = self.feed(self.array(x.dtype, x.shape))
            bits = ir.bitcast(source, f"{self.pick('iu')}{x.dtype.itemsize}")
            return ir.bitcast(bits ^ 1, x.dtype) if self.chance(0.5) else bits
        return ir.cast(x, self.pick(self.dtypes))

    def reshape(self, x):
        if x.size == 0:
            return ir.reshape(x, self.rng.permutation([0, *self.shape(self.integer(0, 2), 100)]))
        shape = list(x.shape)
        for _ in range(self.integer(1, 2)):
            at = self.integer(0, len(shape))
            size = math.prod(shape[at : (end := at + self.integer(0, 2))])
            factor = self.pick([n for n in range(1, 17) if size % n == 0])
            shape[at:end] = self.pick([[size], [factor, size // factor], [size // factor, factor]])
        return ir.reshape(x, [n for n in shape if n > 1] if len(shape) > 4 or self.chance(0.2) else shape)

    def transpose(self, x):
        return ir.transpose(x, self.rng.permutation(x.rank))

    def slice(self, x):
        for axis, extent in enumerate(x.shape):
            if extent and self.chance(0.6):
                start = self.integer(0, extent - 1)
                x = ir.slice_axis(x, axis, slice(start, self.integer(start + (0 not in self.extents), extent)))
            if self.chance(0.25):
                x = ir.slice_axis(x, axis, slice(None, None, self.pick([-1, -1, 2, -2, 3])))
        return x

    def pad(self, x):
        return ir.pad(x, *([self.pick([0, 0, 0, 1, 2]) for _ in x.shape] for _ in range(2)))

    def add_pads(self, x):
        """As the gradients of slices do."""
        if x.rank == 0:
            return None
        axis, total, extent = self.axis(x), None, x.shape[-1] % 3
        slots, length = self.integer(2, 4), x.shape[axis]
        for _ in range(self.integer(2, 4)):
            start = self.integer(0, slots - 1) * length + self.pick([0, 0, 0, extent])
            sides = (
                [n * (a == axis) for a in range(x.rank)] for n in (start, slots * length + extent - start - length)
            )
            term = ir.pad(self.like(x.dtype, x.shape) if total is not None else x, *sides)
            total = term if total is None else total | term if x.dtype == bool else total + term
        return total

    def broadcast(self, x):
        at = self.integer(0, x.rank)
        if x.rank < 4:
            x = ir.reshape(x, (*x.shape[:at], 1, *x.shape[at:]))
        if 1 not in x.shape:
            return x
        at = self.pick([axis for axis, n in enumerate(x.shape) if n == 1])
        return ir.broadcast_to(x, x.shape[:at] + self.shape(1, self.room(x)) + x.shape[at + 1 :])

    def windows(self, x):
        if not 0 < x.rank < 5:
            return x
        axis = self.axis(x)
        size = self.integer(1, max(1, min(3, x.shape[axis])))
        return ir.windows(x, axis, size, self.integer(1, 3), 2 if x.shape[axis] > 4 and self.chance(0.3) else 1)

    def concat(self, x):
        if x.rank == 0:
            return None
        axis, pieces = self.axis(x), [x]
        for _ in range(self.integer(1, 3)):
            extent = self.pick([x.shape[axis], 1, 3, min(self.extents)])
            piece = self.like(x.dtype, (*x.shape[:axis], extent, *x.shape[axis + 1 :]))
            pieces.insert(self.integer(0, len(pieces)), piece)
        return ir.concat(pieces, axis)

    def terms(self, combiner, x):
        """Factors are kept near 1, so that a long product is neither 0 nor infinite."""
        return 1 + x / (8 + x.size // 8) if combiner == "mul" and x.dtype.kind in "fc" else x

    def reduce(self, x):
        axes = [axis for axis in range(x.rank) if self.chance(0.5)] or None
        return ir.reduce(combiner := self.combiner(x), self.terms(combiner, x), axes, keepdims=self.chance(0.4))

    def scan(self, x):
        return ir.scan(combiner := self.combiner(x), self.terms(combiner, x), self.axis(x)) if x.rank else None

    def product(self, x):
        if x.dtype == bool:
            return None
        batch = self.integer(0, x.rank) if self.chance(0.25) else 0
        depth = min(x.rank - batch, self.pick([0, 1, 1, 1, 1, 1, 2]))
        free = self.shape(self.pick([0, 1, 1, 1, 2]) if x.rank < 5 else 0, min(300, 8 * self.room(x)))
        on_left = self.chance(0.6)
        inner = x.shape[x.rank - depth :] + free if on_left else free + x.shape[batch : batch + depth]
        if math.prod(shape := x.shape[:batch] + inner) > MOST_ELEMENTS:
            return None
        if self.chance(0.3):
            other = ir.transpose(self.like(x.dtype, shape[::-1]), range(len(shape))[::-1])
        else:
            other = self.like(x.dtype, shape)
        return ir.contract(*((x, other) if on_left else (other, x)), batch, depth)

    def patches(self, x):
        """`[batch, rows, columns, window rows, window columns, channels]` of an image."""
        if x.rank != 4 or min(x.shape[1:3]) < 3:
            shape = (self.integer(1, 3), self.integer(3, 12), self.integer(3, 19), *self.shape(1, 33))
            x = self.fresh(x.dtype, shape)
        x = ir.pad(x, *([0, self.integer(0, 2), self.integer(0, 2), 0] for _ in range(2))) if self.chance(0.7) else x
        for axis in (2, 1):
            dilation = self.integer(1, 2) if x.shape[axis] > 4 else 1
            x = ir.windows(x, axis, self.integer(1, 3), self.pick([1, 1, 2]), dilation)
        return ir.transpose(x, [0, 1, 3, 2, 4, 5])

    def convolve(self, x):
        if x.dtype == bool:
            return None
        patches, channels = self.patches(x), self.shape(1, 33)
        if self.chance(0.6):
            return ir.contract(patches, self.like(x.dtype, patches.shape[3:] + channels), 0, 3)
        gradient = self.like(x.dtype, patches.shape[:3] + channels)
        return ir.contract(ir.transpose(patches, [3, 4, 5, 0, 1, 2]), gradient, 0, 3)

    def pool(self, x):
        return ir.reduce(combiner := self.combiner(x), self.patches(self.terms(combiner, x)), [3, 4])

    def indices(self, extent, shape):
        """Some are out of range."""
        if len(shape) == 1 and self.chance(0.2):
            return ir.constant(np.arange(shape[0]) * self.pick([1, 2, -1]) + self.integer(0, extent))
        array = np.asarray(self.rng.integers(-1, extent + 1, shape, endpoint=True), self.pick(["i4", "i8"]))
        return self.pick([self.feed, self.feed, ir.constant])(array)

    def gather(self, x):
        if x.rank == 0:
            return None
        shape = self.shape(self.integer(0, 2), self.room(x) * max(1, x.shape[0]))
        computed = [value for value in self.values if value.dtype.kind in "iu" and value.rank < 3]
        return ir.gather(x, self.pick(computed) if computed and self.chance(0.3) else self.indices(x.shape[0], shape))

    def scatter(self, x):
        if x.rank == 0:
            return None
        count = self.shape(1, min(1000, self.room(x) * max(1, x.shape[0])))
        combiner = self.pick([None, self.combiner(x)])
        updates = self.terms(combiner, self.like(x.dtype, count + x.shape[1:]))
        return ir.scatter(combiner, x, self.indices(x.shape[0], count), updates)

    def add_writes(self):
        for _ in range(self.integer(0, 2)):
            x = self.pick(self.values)
            square = self.shape(1, 130) * 2
            first, second = (self.variable(self.array(x.dtype, square)) for _ in range(2))
            swap, flip = {first: second, second: first}, {first: ir.transpose(first, [1, 0])}
            shift = {first: ir.slice_axis(second, 0, slice(None, None, -1)), second: flip[first]}
            self.writes |= self.pick([swap, flip, shift, {self.variable(self.array(x.dtype, x.shape)): x}])
            self.values += [first] if self.chance(0.3) else []
        for variable in list(self.state):
            if variable not in self.writes and self.chance(0.6):
                new = self.like(variable.dtype, variable.shape)
                new = variable - new if variable.dtype != bool and self.chance(0.6) else new
                self.writes |= {variable: new} if self.is_tame(new) else {}

    def add_checks(self):
        for index in range(self.pick([0, 0, 0, 1, 3])):
            x = self.pick(self.values)
            holds = ir.reduce(self.pick(["max", "min"]), ir.not_equal(x, self.like(x.dtype, x.shape)))
            holds = ir.constant(True) if self.chance(0.2) else holds
            if self.is_tame(holds):
                passes = bool(self.reference(holds)[0])
                holds = holds if passes != self.chance(0.1) else ~holds
                self.checks.append(ir.Check(holds, f"check {index} failed", f"origin {index}"))


def _nonzero(x):
    return ir.select(abs(x) < 0.125, 0.75, x)
