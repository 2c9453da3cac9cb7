"""Says, for people, which regions were formed or refused, and what ended each."""

from collections.abc import Iterable

from codegen.kernels import Tuning
from codegen.passes.fuse.nodes import Fold, Node, Point, Product, Store
from codegen.passes.regions.partition import Candidate
from codegen.passes.regions.roles import Roles

MOST_NAMED = 3


def describe(candidate: Candidate, roles: Roles, tuning: Tuning) -> list[str]:
    products: list[Node] = [node for node in candidate.nodes if isinstance(node, Product)]
    anchors = products or [node for node in candidate.nodes if isinstance(node, Fold)]
    title = f"{candidate.rows} rows from {_named(anchors[:1] or candidate.outputs[:1])}"
    if candidate.refusal:
        return [f"No row region of {title}: {candidate.refusal}."] if anchors[1:] else []
    lines = [f"Row region of {title}, with {len(products)} of the products."]
    if candidate.repeated:
        lines.append(
            f"  It repeats {candidate.repeated} operations of earlier regions, in place of storing their values."
        )
    if sums := [node for node in candidate.outputs if not roles.frame(node)]:
        lines.append(f"  Ended by {_named(sums)}: a sum over the rows.")
    reasons: dict[str, list[Node]] = {}
    for value, reader in candidate.readers.items():
        reasons.setdefault(_why_stored(value, reader, roles, tuning), []).append(reader)
    return lines + [f"  Ended by {_named(readers)}: {reason}." for reason, readers in reasons.items()]


def _why_stored(value: Node, reader: Node, roles: Roles, tuning: Tuning) -> str:
    if isinstance(reader, Store):
        return "its value leaves the run"
    if reader in roles:
        edges = zip(reader.inputs, roles[reader].operands, strict=True)
        if all(roles.reached(x, frame) for x, frame in edges if x.node is value):
            return "it waits for work outside the region"
    elif isinstance(reader, Product):
        return "the product is too large, or has no shared weights"
    elif reader.size > tuning.widest_tile * roles[value].rows:
        return "its rows are too wide"
    elif not isinstance(reader, Point | Fold) or getattr(reader, "function", None) == "gather":
        return "it cannot run on a tile"
    return "it mixes rows"


def _named(nodes: Iterable[Node]) -> str:
    names = list(dict.fromkeys("an op" if node.origin is None else str(node.origin) for node in nodes))
    return ", ".join(names[:MOST_NAMED]) + (f" and {len(names) - MOST_NAMED} more" if names[MOST_NAMED:] else "")
