"""Seeded random programs with loops and branches.

Every number is a small whole one, so sums are exact in any order and a back end must match the interpreter exactly.
"""

import numpy as np

from codegen import ir
from tests.support.drafts import Draft

DTYPES = ("f4",) * 6 + ("f8", "f8", "i4", "f2", "c8")
DEEPEST = 3


def random_block_program(seed):
    return ControlDraft(seed).write()


class Scope:
    """The values that one block can use, by kind. A table holds a matrix in each row."""

    def __init__(self, depth, **kinds):
        self.depth = depth
        self.kinds = {"matrix": [], "weights": [], "table": [], "index": [], "total": []} | kinds

    def values(self):
        return [(kind, value) for kind, values in self.kinds.items() for value in values]


class ControlDraft(Draft):
    def __init__(self, seed):
        super().__init__(seed)
        self.dtype = np.dtype(self.pick(DTYPES))
        rows, columns = self.pick([(1, 1), (2, 3), (1, 8), (4, 8), (9, 17), (16, 16), (32, 40), (27, 150)])
        columns = min(columns, 8) if self.dtype == np.float16 else columns
        self.length = self.pick([2, 5, 6])
        matrix = (rows, columns)
        self.shapes = {"matrix": matrix, "weights": (columns, columns), "table": (self.length, *matrix)}
        self.shapes |= {"index": (), "total": ()}

    def write(self):
        scope = Scope(0, **{kind: [self.fresh(kind) for _ in range(2)] for kind in self.shapes})
        made = [pair for _ in range(self.integer(1, 3)) for pair in self.grow(scope, [self.loop] * 3 + [self.branch])]
        made += [pair for _ in range(self.integer(0, 2)) for pair in self.grow(scope)]
        results = [value for _, value in made if self.chance(0.7)] or [made[0][1]]
        for variable in self.state:
            alike = [x for _, x in made if (x.dtype, x.shape) == (variable.dtype, variable.shape)]
            self.writes |= {variable: self.pick(alike)} if alike and self.chance(0.5) else {}
        case = self.case(results)
        roots = case.program.roots
        for root, array in zip(roots, ir.evaluate(roots, self.reference.arrays), strict=True):
            self.reference.give(root, array)
        return case

    def fresh(self, kind):
        if kind == "index":
            return self.pick([self.feed, ir.constant])(np.array(self.integer(0, self.length), np.int64))
        if kind != "weights" and self.chance(0.2):
            return ir.full(self.shapes[kind], 0, self.dtype)
        array = self.rng.integers(-3, 4, self.shapes[kind]).astype(self.dtype)
        return self.pick([self.feed, self.feed, self.variable, ir.constant])(array)

    def small(self, x):
        if self.dtype.kind == "c":
            return ir.make_complex(ir.remainder(ir.real(x), 5), ir.remainder(ir.imag(x) + ir.real(x), 3))
        return ir.remainder(x, 5)

    def grow(self, scope, moves=None):
        plain = [self.mix, self.mix, self.product, self.product, self.shift, self.read, self.read, self.write_row]
        plain += [self.count, self.centre, self.join]
        nested = [self.loop, self.branch] if scope.depth < DEEPEST and self.chance(0.6 / (scope.depth + 1)) else []
        made = self.pick(moves or plain + nested)(scope)
        for kind, value in made:
            scope.kinds[kind].append(value)
        return made

    def some(self, scope, kind):
        return self.pick_recent(scope.kinds[kind])

    def mix(self, scope):
        kind = self.pick(["matrix"] * 5 + ["table"])
        x, y = self.some(scope, kind), self.some(scope, kind)
        return [(kind, self.small(self.pick([x + y, x * y + 1, x - y])))]

    def product(self, scope):
        weights = ir.transpose(self.some(scope, "weights"), self.pick([[0, 1], [1, 0]]))
        return [("matrix", self.small(ir.contract(self.some(scope, "matrix"), weights) + self.some(scope, "matrix")))]

    def shift(self, scope):
        return [("matrix", ir.slice_axis(self.some(scope, "matrix"), self.pick([0, 1, 1]), slice(None, None, -1)))]

    def join(self, scope):
        x, y, at = self.some(scope, "matrix"), self.some(scope, "matrix"), self.shapes["matrix"][1] // 2
        return [("matrix", ir.concat([ir.slice_axis(x, 1, slice(at, None)), ir.slice_axis(y, 1, slice(at))], 1))]

    def centre(self, scope):
        x = self.some(scope, "matrix")
        return [("matrix", self.small(x - ir.reduce("add", x, [self.pick([0, 1, 1])], keepdims=True)))]

    def count(self, scope):
        i = self.some(scope, "index")
        from_data = abs(ir.cast(ir.strided_slice(self.some(scope, "matrix"), [0, 0], [1, 1]), np.int64))
        wrapped = ir.select(i < 0, i + self.length, i)
        return [("index", self.pick([i + 1, i - 1, self.length - 1 - i, wrapped, ir.reshape(from_data, [])]))]

    def read(self, scope):
        table, index = self.some(scope, "table"), self.some(scope, "index")
        if self.chance(0.7):
            return [("matrix", ir.gather(table, index))]
        # As a batch-major sequence is indexed.
        rows, columns = self.shapes["matrix"]
        flat = ir.reshape(table, [self.length * rows, columns])
        return [("matrix", ir.gather(flat, ir.iota([rows]) * self.length + index))]

    def write_row(self, scope, table=None):
        table = self.some(scope, "table") if table is None else table
        index, row = ir.reshape(self.some(scope, "index"), [1]), self.some(scope, "matrix")
        update = ir.reshape(row, [1, *row.shape])
        if self.chance(0.2):
            return [("table", table + ir.scatter("add", ir.full(table.shape, 0, table.dtype), index, update))]
        return [("table", ir.scatter(self.pick([None, "add"]), table, index, update))]

    def enter(self, scope):
        """A scope for a block, and the outer value of each of its inputs."""
        inner, arguments = Scope(scope.depth + 1), {}
        for kind, values in scope.kinds.items():
            for value in [self.pick_recent(values) for _ in range(self.integer(1, 2))]:
                inner.kinds[kind].append(ir.placeholder(value.dtype, value.shape))
                arguments[inner.kinds[kind][-1]] = value
        return inner, arguments

    def condition(self, scope):
        return self.count(scope)[0][1] < self.integer(1, self.length)

    def branch(self, scope):
        inner, arguments = self.enter(scope)
        kinds, arms = [self.pick(["matrix", "matrix", "table", "index"]) for _ in range(self.integer(1, 3))], []
        for _ in range(2):
            own = Scope(inner.depth, **{kind: list(values) for kind, values in inner.kinds.items()})
            for _ in range(self.integer(0, 3)):
                self.grow(own)
            arms.append(ir.Block(tuple(arguments), tuple(self.some(own, kind) for kind in kinds)))
        return list(zip(kinds, ir.outputs(ir.branch(self.condition(scope), [*arguments.values()], *arms)), strict=True))

    def loop(self, scope):
        inner, arguments = self.enter(scope)
        trip = ir.placeholder(np.int64, ())
        kinds = [self.pick(["matrix"] * 3 + ["table", "table", "index"]) for _ in range(self.integer(0, 3))]
        carried = [ir.placeholder(np.int64 if kind == "index" else self.dtype, self.shapes[kind]) for kind in kinds]
        for kind, value in [*zip(kinds, carried, strict=True), ("index", trip)]:
            inner.kinds[kind] += [value] if kind != "table" or self.chance(0.5) else []
        for _ in range(self.integer(1, 7)):
            self.grow(inner)
        later = [
            self.write_row(inner, x)[0][1] if kind == "table" and self.chance(0.7) else self.some(inner, kind)
            for kind, x in zip(kinds, carried, strict=True)
        ]
        if self.chance(0.4) and self.dtype != np.float16:
            left, right = self.some(inner, "matrix"), self.some(inner, "matrix")
            carried.append(ir.placeholder(self.dtype, self.shapes["weights"]))
            later.append(carried[-1] + ir.contract(ir.transpose(left, [1, 0]), right))
            kinds.append("weights")
        if self.chance(0.2) and self.dtype != np.float16:
            carried.append(ir.placeholder(self.dtype, ()))
            later.append(carried[-1] + 2 * ir.reduce("add", self.some(inner, "matrix")))
            kinds.append("total")
        rows = [self.pick(inner.kinds["matrix"]) for _ in range(self.integer(0 if carried else 1, 2))]

        true = ir.constant(True)
        limit = ir.constant(self.pick([self.length] * 6 + [0, 1, self.length + 1]), np.int64)
        limit = ir.minimum(self.some(scope, "index"), self.length + 1) if self.chance(0.15) else limit
        entry, go = (self.condition(x) if self.chance(0.15) else true for x in (scope, inner))
        body = ir.Block((trip, *carried, *arguments), (go, *later, *rows))
        initial = [self.some(scope, kind) for kind in kinds]
        node = ir.loop(limit, entry, initial, [*arguments.values()], body, self.length)
        outputs = ir.outputs(node)
        # Rows that no trip reached may hold anything.
        reached = ir.iota(self.shapes["table"]) < node
        tapes = [
            tape if (node.count or 0) >= self.length else ir.select(reached, tape, 0) for tape in outputs[len(kinds) :]
        ]
        ends = [
            (kind, self.small(x) if kind in ("weights", "total") else x)
            for kind, x in zip(kinds, outputs, strict=False)
        ]
        return [*ends, *(("table", tape) for tape in tapes), ("index", node)]
