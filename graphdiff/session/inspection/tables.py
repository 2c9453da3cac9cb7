"""The wording and the layout that reports on a plan share."""

from collections import Counter
from collections.abc import Iterable, Sequence

from graphdiff.graph import Operation


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def abbreviated(number: float) -> str:
    """Three digits and a metric prefix."""
    for prefix in "", "k", "M", "G", "T":
        if number < 999.5 or prefix == "T":
            break
        number /= 1000
    return f"{number:.3g}{prefix}"


def op_types(ops: Iterable[Operation], most: int = 4) -> str:
    """The commonest types with their counts, as in `MatMul*3 Tanh`."""
    counts = Counter(op.type for op in ops)
    shown = [name if count == 1 else f"{name}*{count}" for name, count in counts.most_common(most)]
    return " ".join(shown + ["..."] * (len(counts) > most))


def table(rows: Sequence[Sequence[str]], alignment: str) -> list[str]:
    """One line for each row. `alignment` has a < or a > for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, alignment, widths, strict=True)).rstrip()
        for row in rows
    ]
