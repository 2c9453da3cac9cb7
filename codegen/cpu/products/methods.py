"""Chooses how to multiply: which operand is on the left, which way vectors run, and what is packed."""

from collections.abc import Iterator
from enum import IntEnum, auto
from typing import NamedTuple

from codegen.cpu.host import Host
from codegen.cpu.products.blocks import MOST_POINTERS, Block, tallest_block
from codegen.cpu.products.packing import is_contiguous, is_transposed
from codegen.cpu.products.patches import Patch, find_patch
from codegen.cpu.products.product import Operand, Product
from codegen.sizes import ceil_div

NEAR_STRIDE = 512
"""In bytes. Lines that are further apart crowd a few sets of the cache."""
FEW_ROWS = 4
"""Up to here a block has exactly the product's rows. Beyond, their number seldom changes any routine."""
MOST_ROWS_UNPACKED = 16
"""So few rows cannot repay a copy of the right operand, nor can twice as many if that fits in L2."""
MOST_DEPTH_UNPACKED = 32
"""So few lines of the left operand stay in the cache, however far apart they are."""
STREAM_BYTES = 16 << 10
"""A processor fetches ahead at the full rate of memory only in runs of about this length."""
MOST_STREAMS = 8
"""How many such runs it can follow at a time."""
FEWEST_STREAMED_LINES = 256
"""So many can be shared between threads with no cut in their depth."""


class Packing(IntEnum):
    NONE = auto()
    ALONG_DEPTH = auto()
    ALONG_LINES = auto()
    PATCH = auto()
    AHEAD = auto()
    """The right operand is in whole panels already."""


class Method(NamedTuple):
    product: Product
    inner: bool
    """Whether vectors run along depth. If not, they run along columns."""
    block: Block
    left: Packing
    right: Packing
    patch: Patch | None = None
    streams: bool = False
    """Whether a large operand is read in place by a thin one, so that the rate of memory decides the time."""

    def panel(self, host: Host) -> int:
        """How many columns a block has."""
        return self.block.width * (1 if self.inner else host.lanes(self.product.dtype))

    @property
    def streams_along_columns(self) -> bool:
        return self.streams and not self.inner


def most_depth(method: Method, host: Host) -> int:
    """In a block. A few rows of the left operand stay in L1."""
    if method.streams_along_columns and method.product.left.count > 1:
        # A few long lines at a time are a stream that the processor can foresee. One row takes those in passes.
        return MOST_STREAMS if method.block.height <= FEW_ROWS else 2 * MOST_STREAMS
    if not method.inner:
        return min(host.l1_bytes // 100, 400)
    return (STREAM_BYTES if method.streams else host.l1_bytes // 4) // method.product.dtype.itemsize


def choose_method(product: Product, host: Host) -> Method:
    return min(possible_methods(product, host), key=lambda method: estimate_cycles(method, host))


def possible_methods(product: Product, host: Host) -> list[Method]:
    return [method for each in (product, product.transposed()) for method in _methods(each, host)]


def _methods(product: Product, host: Host) -> list[Method]:
    patch = None if product.left.is_matrix else find_patch(product.left)
    return [*_outer_methods(product, patch, host), *_inner_methods(product, patch, host)]


def _outer_methods(product: Product, patch: Patch | None, host: Host) -> Iterator[Method]:
    left, right, rows = product.left, product.right, product.left.count
    lanes = host.lanes(product.dtype)
    tallest = rows if rows <= FEW_ROWS else MOST_POINTERS

    is_cached = _is_cached(right, host)
    few_rows = rows <= MOST_ROWS_UNPACKED * (1 + is_cached)
    right_stays = right.is_matrix and right.line_stride == 1 and (_is_compact(right) or few_rows)
    streams = right_stays and not is_cached and not _is_compact(right)
    left_stays = left.is_matrix and (_is_compact(left) or right.count <= lanes or left.depth[0] <= MOST_DEPTH_UNPACKED)
    left_packing = Packing.NONE if left_stays else _quicker_packing(left, host)
    right_packing = Packing.NONE if right_stays else Packing.ALONG_LINES
    for width in (2, 3, 4, 1):
        block = tallest_block(host, width, tallest)
        if block.height >= min(rows, FEW_ROWS) or rows <= FEW_ROWS:
            method = Method(product, False, block, left_packing, right_packing, streams=streams)
            yield method
            if patch and not streams:
                yield method._replace(left=Packing.PATCH, patch=patch)


def _inner_methods(product: Product, patch: Patch | None, host: Host) -> Iterator[Method]:
    left, right, lanes = product.left, product.right, host.lanes(product.dtype)
    width = min(right.count, 4 if left.count == 1 or host.registers > 16 else 3)
    block = tallest_block(host, width, min(left.count, FEW_ROWS))
    packings = [Packing.NONE if x.is_matrix and x.depth_stride == 1 else Packing.ALONG_DEPTH for x in (left, right)]
    thin, wide = sorted((left, right), key=lambda operand: operand.count)
    is_lopsided = thin.count <= FEW_ROWS and wide.count >= FEWEST_STREAMED_LINES
    streams = is_lopsided and set(packings) == {Packing.NONE} and not _is_cached(wide, host)
    method = Method(product, True, block, packings[0], packings[1], streams=streams)
    yield method
    if patch and patch.depth.strides[-1] == 1 and patch.depth.extents[-1] % lanes == 0:
        yield method._replace(left=Packing.PATCH, patch=patch)


def _is_cached(operand: Operand, host: Host) -> bool:
    return operand.access.buffer.nbytes <= host.l2_bytes // 2


def _is_compact(operand: Operand) -> bool:
    return abs(operand.depth_stride) * operand.dtype.itemsize <= NEAR_STRIDE


def _quicker_packing(operand: Operand, host: Host) -> Packing:
    return min(Packing.ALONG_LINES, Packing.ALONG_DEPTH, key=lambda packing: _copy_cycles(operand, packing, host))


def estimate_cycles(method: Method, host: Host) -> float:
    """A rough time for one matrix of the batch."""
    product, block, lanes = method.product, method.block, host.lanes(method.product.dtype)
    _, rows, columns, depth = product.extents
    # A large batch counts as a multiple of any height, so that its size does not change the choice.
    halves = 1 if method.inner or block.height == rows else 2
    heights = ceil_div(halves * rows, block.height) / halves if rows < 48 else rows / block.height
    blocks = heights * ceil_div(columns, method.panel(host))
    accumulators = block.height * block.width
    if method.inner:
        multiplying = blocks * (ceil_div(depth, lanes) * (block.cycles + block.width / 4) + 4 * accumulators + 20)
    else:
        # The vectors come from L2, and the broadcast values from L1.
        multiplying = blocks * (depth * (block.cycles + block.width / 4) + accumulators + 10)

    if method.patch:
        # Each block of rows and depth has a patch of its own.
        height, length = min(rows, 256), min(depth, most_depth(method, host))
        size = method.patch.lines.spread(height) + method.patch.depth.spread(length)
        copying = _copy_cycles(method.patch.image, Packing.ALONG_DEPTH, host) * size + height + length
        copying *= rows / height * depth / length
    else:
        copying = _copy_cycles(product.left, method.left, host) * rows * depth
    copying += _copy_cycles(product.right, method.right, host, in_vectors=True) * columns * depth
    if method.right is Packing.ALONG_DEPTH:
        # It comes back from L2.
        copying += 2 * columns * depth / lanes

    run = product.columns[-1]
    strided = sum(x.position.strides[-1] not in (0, 1) for x in product.finish.loads + product.finish.stores)
    per_vector = 1 + len(product.finish.body.instructions) / 2 + strided * 2 * min(run, lanes)
    finishing = rows * columns / run * (ceil_div(run, lanes) * per_vector + (5 if run % lanes else 2))
    return multiplying + copying + finishing


def _copy_cycles(operand: Operand, packing: Packing, host: Host, *, in_vectors: bool = False) -> float:
    """For one element. A copy along lines can transpose only if its panels are `in_vectors`."""
    if packing in (Packing.NONE, Packing.AHEAD):
        return 0
    along_depth = packing is Packing.ALONG_DEPTH
    access, lines, elements = (
        (operand.access, operand.lines, operand.depth)
        if along_depth
        else (operand.depth_first, operand.depth, operand.lines)
    )
    run = elements[-1]
    steps: float = ceil_div(run, host.lanes(operand.dtype))
    if not is_contiguous(access):
        transposes = (along_depth or in_vectors) and lines[-1] >= 4 and is_transposed(access, len(elements))
        return 6 * steps / run if transposes else 3 + 4 / run
    return (4 + 2 * steps) / run
