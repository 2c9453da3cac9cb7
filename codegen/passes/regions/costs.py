"""Whether a region is faster than whole-batch kernels. Costs are for one row, in multiply-adds."""

from collections.abc import Collection

from codegen.kernels import Tuning
from codegen.passes.fuse.groups import CHEAP_FUNCTIONS
from codegen.passes.fuse.nodes import Fold, Node, Point, Product, Read
from codegen.passes.regions.frames import Frame, walk
from codegen.passes.regions.roles import Roles

TRANSFER = 40
"""Of moving one element between a tile and an array that is too large for the cache."""
CHEAP, COSTLY = 2, 24
"""Of an elementwise function."""


def of_computing(node: Node, roles: Roles) -> int:
    if isinstance(node, Product):
        return node.size * node.depth // roles[node].rows
    each = COSTLY if isinstance(node, Point) and node.function not in CHEAP_FUNCTIONS else CHEAP
    return each * sum(frame.width for frame in roles[node].operands[:1] if frame)


def of_crossing(node: Node, roles: Roles) -> int:
    """Of storing a value in one region and loading it in another."""
    return 2 * TRANSFER * node.size // roles[node].rows


def of_loading(source: Read, frame: Frame) -> int:
    return TRANSFER * _loaded_features(source, frame)


def _loaded_features(source: Read, frame: Frame) -> int:
    path = walk(source.layout, frame)
    return frame.width if path is None else len(set(path.addresses)) if path.row_stride else 0


def refusal(nodes: Collection[Node], outputs: Collection[Node], roles: Roles, tuning: Tuning) -> str | None:
    """Why these nodes are better left as whole-batch kernels, if they are."""
    if not tuning.row_regions_without_products and not any(isinstance(node, Product) for node in nodes):
        return "it has no product"
    loaded: dict[Node, int] = {}
    kept = 0
    for node in nodes:
        for x, frame in zip(node.inputs, roles[node].operands, strict=True):
            if frame is None:
                continue
            if x.node not in nodes:
                loaded[x.node] = max(loaded.get(x.node, 0), _loaded_features(x, frame))
            elif isinstance(node, Product | Fold) or not x.direct:
                kept += x.node.size // frame.rows
    moved = sum(loaded.values()) + sum(frame.width for node in outputs if (frame := roles.frame(node)))
    if kept < moved:
        return f"it would move {moved} features of each row in and out, to keep only {kept} out of memory"
    return None


def excess(steps: int, live_bytes: int, tuning: Tuning) -> str | None:
    """The limit that a region's steps pass, if any."""
    if steps > tuning.most_region_steps:
        return f"it would have {steps} steps, and the limit is {tuning.most_region_steps}"
    if live_bytes > tuning.most_live_bytes:
        return f"each row would keep {live_bytes} bytes alive, and the limit is {tuning.most_live_bytes}"
    return None
