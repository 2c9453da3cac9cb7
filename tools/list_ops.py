"""Rewrites the table in docs/ops.md from the registry: `python -m tools.list_ops`."""

import inspect
from pathlib import Path

from graphdiff.graph import GRADIENTS, HostOp, Op
from tests.support.registry import built_in_ops

PAGE = Path(__file__).parents[1] / "docs" / "ops.md"
HEADER = "| Op type | Result | Inputs | Runs | Gradient |\n|---|---|---|---|---|\n"


def _row(op_type: str, definition: type[Op]) -> str:
    summary = " ".join(inspect.cleandoc(definition.__doc__ or "").split("\n\n")[0].split())
    cells = [
        f"`{op_type}`",
        summary.replace("|", "\\|"),
        ", ".join(definition.input_names),
        "host" if issubclass(definition, HostOp) else "native",
        "yes" if GRADIENTS.get(op_type) else "no",
    ]
    return f"| {' | '.join(cells)} |\n"


def current_page() -> str:
    """The page's own text, and then a row for each op type."""
    text, _ = PAGE.read_text("utf-8").split(HEADER)
    return text + HEADER + "".join(_row(*entry) for entry in built_in_ops().items())


if __name__ == "__main__":
    PAGE.write_text(current_page(), "utf-8")
