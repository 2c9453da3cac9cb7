"""Whether a region is faster than whole-batch kernels. Costs are for one row, in multiply-adds."""

from collections.abc import Collection

from codegen.kernels import Tuning
from codegen.passes.fuse.groups import CHEAP_FUNCTIONS
from codegen.passes.fuse.nodes import Fold, Node, Point, Product, Read
from codegen.passes.regions.frames import Frame, walk
from codegen.passes.regions.roles import Roles

TRANSFER = 40
"""Of moving one element between a tile and an array that is too large for the cache."""
PARTIAL_SUMS = 2
"""A sum over rows is gathered in several parts, which costs about as much as moving it this many times."""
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
    path = walk(source.layout, frame)
    return TRANSFER * (frame.width if path is None else len(set(path.addresses)) if path.row_stride else 0)


def refusal(
    own: Collection[Node], repeated: Collection[Node], outputs: Collection[Node], roles: Roles, tuning: Tuning
) -> str | None:
    """Why a region's own nodes are better left as whole-batch kernels, if they are."""
    if not any(isinstance(node, Product) for node in own):
        if not tuning.row_regions_without_products:
            return "it has no product"
        if not repeated and any(_spreads_a_total(node, own) for node in own):
            return None
    loaded: dict[Node, int] = {}
    saved = 0
    for node in (*own, *repeated):
        for x, frame in zip(node.inputs, roles[node].operands, strict=True):
            if frame is None:
                continue
            if x.node not in own and x.node not in repeated:
                loaded[x.node] = max(loaded.get(x.node, 0), of_loading(x, frame))
            elif x.node in own and (isinstance(node, Product | Fold) or not x.direct):
                saved += TRANSFER * min(x.node.size, x.layout.size) // frame.rows
    stored = sum(TRANSFER * x.size * (1 if roles.frame(x) else PARTIAL_SUMS) // roles[x].rows for x in outputs)
    spent = sum(loaded.values()) + stored + sum(of_computing(node, roles) for node in repeated)
    if saved < spent:
        return f"it would cost about {spent} operations for each row, and save only {saved}"
    return None


def _spreads_a_total(node: Node, own: Collection[Node]) -> bool:
    """Whole-batch kernels cannot go on from a row's total to its features without another pass."""
    return any(isinstance(x.node, Fold | Point) and x.node in own and x.node.size < x.layout.size for x in node.inputs)


def excess(steps: int, live_bytes: int, tuning: Tuning) -> str | None:
    """The limit that a region's steps pass, if any."""
    if steps > tuning.most_region_steps:
        return f"it would have {steps} steps, and the limit is {tuning.most_region_steps}"
    if live_bytes > tuning.most_live_bytes:
        return f"each row would keep {live_bytes} bytes alive, and the limit is {tuning.most_live_bytes}"
    return None
