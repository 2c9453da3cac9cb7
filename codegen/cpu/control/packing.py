"""Finds the products of a loop whose weights can be packed before it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from codegen.cpu.host import Host
from codegen.cpu.nests import is_tiny
from codegen.cpu.products.ahead import pack_ahead
from codegen.kernels import Branch, Buffer, Contraction, Kernel, Loop, Map, Window

FEWEST_TRIPS = 4


def with_packed_weights(
    loop: Loop, host: Host, typical: Callable[[Contraction], Contraction] = lambda kernel: kernel
) -> tuple[list[Map], Loop]:
    """The maps that pack, and the loop that follows them."""
    written, packings = set(loop.writes), list[Map]()

    def is_invariant(buffer: Buffer) -> bool:
        return buffer not in written and not isinstance(buffer, Window)

    def changed(kernel: Kernel) -> Kernel:
        if isinstance(kernel, Branch):
            return replace(kernel, then=each(kernel.then), otherwise=each(kernel.otherwise))
        if isinstance(kernel, Loop):
            return replace(kernel, body=each(kernel.body))
        if type(kernel) is not Contraction or is_tiny(kernel):
            return kernel
        packing, packed = pack_ahead(kernel, typical(kernel), is_invariant, host) or (None, kernel)
        packings.extend(filter(None, [packing]))
        return packed

    def each(kernels: Sequence[Kernel]) -> list[Kernel]:
        return list(map(changed, kernels))

    is_long = loop.count is None or loop.count >= FEWEST_TRIPS
    return packings, replace(loop, body=each(loop.body)) if is_long else loop
