"""Products in a loop, one of whose operands no trip changes. That one is packed once, before the loop."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from codegen.cpu.host import Host
from codegen.cpu.products.blocks import MOST_POINTERS, tallest_block
from codegen.cpu.products.methods import FEW_ROWS, Method, Packing, choose_method, estimate_cycles, possible_methods
from codegen.cpu.products.product import Operand, Product
from codegen.kernels import Access, Affine, Bound, Buffer, Contraction, Map, copying
from codegen.sizes import ceil_div


@dataclass(eq=False)
class PackedContraction(Contraction):
    panels: Buffer
    """A copy of one operand as `[panel][depth][column]`, filled up with zeros."""
    width: int
    """Of a panel, in vectors."""
    transposed: bool
    """Whether that operand is the left one."""

    @property
    def reads(self) -> list[Buffer]:
        return [*super().reads, self.panels]

    def method(self, host: Host) -> Method:
        product = Product.of(self).transposed() if self.transposed else Product.of(self)
        (depth,), panel = product.right.depth, self.width * host.lanes(product.dtype)
        # The first column of each panel is where these strides say.
        right = replace(product.right, access=Access(self.panels, Affine(0, (0, depth, panel))))
        method = _methods(product, host)[0]  # They differ only in their blocks.
        block = tallest_block(host, self.width, product.left.count if product.left.count <= FEW_ROWS else MOST_POINTERS)
        return method._replace(product=replace(product, right=right), block=block)


def _methods(product: Product, host: Host) -> list[Method]:
    methods = (method for method in possible_methods(product, host) if method.product is product and not method.inner)
    return [method._replace(right=Packing.AHEAD, streams=False) for method in methods]


def pack_ahead(
    kernel: Contraction, typical: Contraction, is_invariant: Callable[[Buffer], bool], host: Host
) -> tuple[Map, PackedContraction] | None:
    """The map that packs, and the product that reads its result. `typical` is as much of it as a thread will run."""
    product = Product.of(typical)
    if kernel.batch or not (product.left.is_matrix and product.right.is_matrix):
        return None
    # A band has only some of the left operand.
    sides = [product, product.transposed()] if typical is kernel else [product]
    methods = [x for side in sides if is_invariant(side.right.access.buffer) for x in _methods(side, host)]
    best = min(methods, key=lambda method: estimate_cycles(method, host), default=None)
    if best is None or estimate_cycles(best, host) > estimate_cycles(choose_method(product, host), host):
        return None
    packing = _packing(best.product.right, best.panel(host))
    panels, transposed = packing.writes[0], best.product is not product
    return packing, PackedContraction(**vars(kernel), panels=panels, width=best.block.width, transposed=transposed)


def _packing(operand: Operand, panel: int) -> Map:
    (depth,), count, (buffer, (offset, _), _) = operand.depth, operand.count, operand.access
    extents = ceil_div(count, panel), depth, panel

    def affine(start: int, *strides: int) -> Affine:
        return Affine(start, tuple(stride for stride, extent in zip(strides, extents, strict=True) if extent > 1))

    bounds = (Bound(affine(0, panel, 0, 1), count),) if count % panel else ()
    source = affine(offset, panel * operand.line_stride, operand.depth_stride, operand.line_stride)
    target = Access(Buffer("temporary", buffer.dtype, extents[0] * depth * panel), affine(0, depth * panel, panel, 1))
    return Map(tuple(x for x in extents if x > 1), copying(Access(buffer, source, bounds), target))
