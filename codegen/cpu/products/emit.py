"""From a contraction to tasks: lays out the scratch, and fills the driver's table."""

import math
from collections.abc import Sequence
from functools import partial

from codegen.cpu.host import Host, usable_cores
from codegen.cpu.products.ahead import PackedContraction
from codegen.cpu.products.cuts import Cut, cut_product
from codegen.cpu.products.driver import Course, Layout, driver
from codegen.cpu.products.epilogue import epilogue
from codegen.cpu.products.methods import Method, Packing, choose_method, estimate_cycles
from codegen.cpu.products.microkernels import inner_products, outer_products
from codegen.cpu.products.packing import COPY_VECTORS, copy_along_depth, copy_along_lines, run_width
from codegen.cpu.products.parts import finish_parts
from codegen.cpu.products.patches import copy_patch, table_room
from codegen.cpu.products.product import Operand, Product
from codegen.cpu.products.stages import stage_task
from codegen.cpu.products.walks import Walk
from codegen.cpu.products.winograd import Tiling, emit_tiling, possible_tilings
from codegen.cpu.routines import odd_lines
from codegen.cpu.task import Address, Argument, Routine, Task
from codegen.kernels import Buffer, Contraction
from codegen.sizes import ceil_div, round_up, row_major_strides


def emit_contraction(kernel: Contraction, host: Host, cores: int | None = None) -> list[Task]:
    """`cores` is how many will share the tasks: by default, all that this process may use."""
    cores = cores or usable_cores()
    if isinstance(kernel, PackedContraction):
        return emit_method(kernel.method(host), host, cores)
    method = choose_method(Product.of(kernel), host)
    tasks = emit_method(method, host, cores)
    # The plain product cannot run again after stores that have replaced what it loads.
    tiling = _choose_tiling(method, host) if set(kernel.reads).isdisjoint(kernel.writes) else None
    return emit_tiling(tiling, tasks, host, cores) if tiling else tasks


def _choose_tiling(plain: Method, host: Host) -> Tiling | None:
    best = min(possible_tilings(plain.product, host), key=lambda tiling: tiling.cycles(host), default=None)
    return best if best and best.cycles(host) < 0.9 * estimate_cycles(plain, host) else None


def emit_method(method: Method, host: Host, cores: int) -> list[Task]:
    product, cut = method.product, cut_product(method, host, cores)
    # Totals can go straight to memory only if that has room for whole panels.
    stored_columns = cut.columns if method.inner else round_up(cut.columns, method.panel(host))
    if cut.parts == 1:
        store = product.plain_store if stored_columns == cut.columns else None
        if store is None:
            return [_multiply(method, cut, None, host)]
        result: list[Argument] = [Address(store.buffer, store.position.offset), *store.position.strides[:-1], 0]
        return [_multiply(method, cut, result, host)]

    part_size = math.prod(product.batch) * cut.rows * stored_columns
    sums = Buffer("temporary", product.dtype, cut.parts * part_size + host.lanes(product.dtype))
    batch_strides = row_major_strides(product.batch, cut.rows * stored_columns)
    multiply = _multiply(method, cut, [Address(sums), *batch_strides, stored_columns, part_size], host)
    return [multiply, finish_parts(product, sums, cut.parts, stored_columns, host)]


def _multiply(method: Method, cut: Cut, result: Sequence[Argument] | None, host: Host) -> Task:
    """`result` is the address and strides of the totals, if they need no epilogue."""
    product, dtype = method.product, method.product.dtype
    batch = product.batch
    layout, scratch_size = _lay_out(method, cut, host, keeps_totals=result is None)

    course = Course(method.left, method.right, 1 if method.inner else method.panel(host), int(result is None))
    arguments: list[Argument] = [
        *map(int, course),
        *cut,
        *layout,
        *batch[1:],
        *_matrix(product.left),
        *_matrix(product.right),
    ]
    arguments += result or [0] * (len(batch) + 3)
    arguments.append(_microkernel(method, host))
    walks = [_copy_left(method, host), _copy_right(method, cut, host), None if result else epilogue(product, host)]

    chunks = ceil_div(cut.units, cut.units_in_chunk)
    return stage_task(driver(host, dtype, len(batch)), arguments, walks, chunks, scratch_size * dtype.itemsize)


def _microkernel(method: Method, host: Host) -> Routine:
    product, listed = method.product, method.left is Packing.PATCH
    if method.inner:
        return inner_products(host, product.dtype, method.block, listed)
    # A prefetch costs a little where the matrix is in L3 already.
    ahead = method.streams and product.right.access.buffer.nbytes > host.l3_bytes // 2
    return outer_products(host, product.dtype, method.block, listed, ahead)


def _lay_out(method: Method, cut: Cut, host: Host, keeps_totals: bool) -> tuple[Layout, int]:
    """The layout, and how many elements it takes."""
    left, right, dtype = method.product.left, method.product.right, method.product.dtype
    height, panel = method.block.height, method.panel(host)
    spill = COPY_VECTORS * host.lanes(dtype)
    stride = partial(odd_lines, dtype=dtype)

    depth_line = stride(cut.depth_block + spill)
    if method.patch:
        row_table = method.patch.room(cut.row_block, cut.depth_block, host)
        depth_table = row_table + table_room(cut.row_block, dtype)
        left_strides, left_size = (row_table, depth_table, 0), depth_table + table_room(cut.depth_block, dtype)
    elif method.left is Packing.NONE:
        left_strides, left_size = (left.line_stride, left.depth_stride, height * left.line_stride), 0
    elif method.left is Packing.ALONG_DEPTH:
        left_strides, left_size = (depth_line, 1, height * depth_line), cut.strip * depth_line
    elif len(left.lines) == 1:
        left_panel = stride(height * cut.depth_block + spill)
        left_strides, left_size = (1, height, left_panel), ceil_div(cut.strip, height) * left_panel
    else:
        left_strides, left_size = (1, stride(cut.strip + spill), height), cut.depth_block * stride(cut.strip + spill)

    if method.inner:
        right_strides, right_size = (depth_line, 0), cut.column_block * depth_line * (method.right is not Packing.NONE)
    elif method.right is Packing.ALONG_LINES and len(right.lines) > 1:
        right_line = stride(cut.column_block + panel)
        right_strides, right_size = (right_line, panel), cut.depth_block * right_line
    else:
        right_panel = stride(cut.depth_block * panel)
        panels = {Packing.NONE: 1, Packing.AHEAD: 0}.get(method.right, cut.column_block // panel)
        right_strides, right_size = (panel, right_panel), panels * right_panel

    totals_row = stride(cut.column_block + spill)
    accumulates = cut.depth_block < cut.depth
    totals_size = (cut.row_block if accumulates else cut.strip) * totals_row * keeps_totals
    totals = left_size + right_size
    places = totals, totals_row, totals_row * accumulates
    return Layout(0, *left_strides, left_size, *right_strides, *places), totals + totals_size


def _copy_left(method: Method, host: Host) -> Walk | None:
    left = method.product.left
    if method.patch:
        return copy_patch(method.patch, host)
    if method.left is Packing.ALONG_LINES:
        width = method.block.height if len(left.lines) == 1 else run_width(left, left.lines[-1], host)
        return copy_along_lines(left, width, host)
    return None if method.left is Packing.NONE else copy_along_depth(left, host)


def _copy_right(method: Method, cut: Cut, host: Host) -> Walk | None:
    right, panel = method.product.right, method.panel(host)
    if method.right is Packing.ALONG_DEPTH:
        return copy_along_depth(right, host)
    if method.right is Packing.AHEAD or (method.right is Packing.NONE and (method.inner or cut.columns % panel == 0)):
        return None
    return copy_along_lines(right, panel, host)


def _matrix(operand: Operand) -> list[Argument]:
    buffer, position, _ = operand.access
    batch_strides = position.strides[: len(operand.batch)]
    return [Address(buffer, position.offset), *batch_strides, operand.line_stride, operand.depth_stride]
