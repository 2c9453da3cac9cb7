"""Schedules as text, with one line for each kernel and each step of a row region."""

import re
from collections import Counter
from collections.abc import Iterable

from codegen.kernels.control import Branch, Loop, Window
from codegen.kernels.formulas import Access, Body, Buffer
from codegen.kernels.nests import Contraction, Map, Reduction, Scan, Scatter
from codegen.kernels.rows import RowMap, RowReduce, RowRegion, RowStep, Span, Tile
from codegen.kernels.schedule import Kernel, Schedule

MOST_ORIGINS_SHOWN = 3


def format_schedule(schedule: Schedule, steps: bool = False) -> str:
    """The kernels in order, then the notes. With `steps`, row regions are listed step by step."""
    names = _Names(schedule)
    lines = []

    def describe(phase: str, kernels: Iterable[Kernel]) -> None:
        for kernel in kernels:
            origins = list(dict.fromkeys(map(str, schedule.origins.get(kernel, []))))
            shown = origins[:MOST_ORIGINS_SHOWN] + ["..."] * (len(origins) > MOST_ORIGINS_SHOWN)
            comment = f"  # {'; '.join(shown)}" if shown else ""
            reads = names.of(kernel.reads)
            lines.append(f"{phase}{names.of(kernel.writes)} = {_describe(kernel)} of {reads or 'nothing'}{comment}")
            if steps and isinstance(kernel, RowRegion):
                lines.extend(f"{phase}    {_describe_step(step, names)}" for step in kernel.steps)
            elif isinstance(kernel, Loop):
                describe(f"{phase}    ", kernel.body)
            elif isinstance(kernel, Branch):
                describe(f"{phase}    then ", kernel.then)
                describe(f"{phase}    else ", kernel.otherwise)

    describe("", schedule.kernels)
    describe("commit ", schedule.commit)
    return "\n".join(lines + schedule.notes)


class _Names:
    def __init__(self, schedule: Schedule) -> None:
        self.names: dict[Buffer | Tile, str] = {}
        self.counts: Counter[str] = Counter()
        self.of(schedule.feeds + schedule.state + schedule.results)

    def of(self, things: Iterable[Buffer | Tile | Span | Access]) -> str:
        return ", ".join(map(self.name, things))

    def name(self, thing: Buffer | Tile | Span | Access) -> str:
        if isinstance(thing, Access):
            return self.name(thing.buffer)
        if isinstance(thing, Span):
            return self.name(thing.tile) + ("" if thing[1:] == (0, 1) else f"[{thing.start}::{thing.stride}]")
        if isinstance(thing, Window):
            return f"{self.name(thing.table)}[{thing.start}{thing.step:+}*{'odd' if thing.alternates else 'trip'}]"
        if thing not in self.names:
            kind = (
                "tile" if isinstance(thing, Tile) else {"temporary": "t", "constant": "c"}.get(thing.kind, thing.kind)
            )
            self.names[thing] = f"{kind}{self.counts[kind]}"
            self.counts[kind] += 1
        return self.names[thing]


def _functions(body: Body) -> str:
    counts = Counter(x.function for x in body.instructions if x.function not in ("load", "literal", "total"))
    return "{" + " ".join(name if count == 1 else f"{name}*{count}" for name, count in counts.items()) + "}"


def describe_loops(kernel: Kernel) -> str:
    """The kind of kernel and its extents, without its arithmetic."""
    return re.sub(r"( then)? {.*?}", "", _describe(kernel))


def _describe(kernel: Kernel) -> str:
    match kernel:
        case Map():
            return f"map {list(kernel.extents)} {_functions(kernel.formula.body)}"
        case Reduction():
            terms = f"{'/'.join(kernel.combiners)} {list(kernel.reduced)} {_functions(kernel.terms.body)}"
            return f"reduce {list(kernel.kept)} by {terms} then {_functions(kernel.finish.body)}"
        case Contraction():
            groups = {"batch": kernel.batch, "rows": kernel.rows, "columns": kernel.columns, "depth": kernel.depth}
            loops = " ".join(f"{name} {list(extents)}" for name, extents in groups.items() if extents)
            return f"product {loops} then {_functions(kernel.finish.body)}"
        case Scan():
            return f"scan {[kernel.outer, kernel.length, kernel.inner]} by {kernel.combiner}"
        case Scatter():
            return f"scatter {[kernel.indices.size, kernel.width]} by {kernel.combiner or 'replacing'}"
        case Branch():
            return f"branch to {len(kernel.then)} or {len(kernel.otherwise)} kernels"
        case Loop():
            return f"loop of {len(kernel.body)} kernels" + f", {kernel.count} trips" * (kernel.count is not None)
    return f"row region [{kernel.rows}] in {len(kernel.steps)} steps"


def _describe_step(step: RowStep, names: _Names) -> str:
    if isinstance(step, RowMap):
        product = step.product
        total = f"{names.of([product.source])} @ {names.of([product.weights])} then " if product else ""
        return (
            f"{names.of(step.stores)} = [{step.width}] {total}{_functions(step.body)} {names.of(step.loads)}".rstrip()
        )
    if isinstance(step, RowReduce):
        return f"{names.of([step.target])} = {step.combiner} over [{step.width}] of {names.of([step.source])}"
    terms = " + ".join(" * ".join(names.name(span) for span in term if span is not None) for term in step.terms)
    return f"{names.name(step.target)} += [{step.height}, {step.width}] {terms}"
