"""On every kind of processor, the loops that multiply keep their accumulators and pointers in registers."""

import re

import numpy as np
import pytest

from codegen.cpu import objects
from codegen.cpu.host import named_host
from codegen.cpu.products.blocks import tallest_block
from codegen.cpu.products.microkernels import inner_products, outer_products
from codegen.cpu.rows.accumulators import Accumulator
from codegen.cpu.rows.maps import map_calls
from codegen.cpu.rows.products import multiply
from codegen.cpu.rows.steps import Tiling
from codegen.cpu.rows.sums import sum_calls
from codegen.kernels import Access, Affine, Body, Buffer, Instruction, RowMap, RowProduct, RowSum, Span, Tile

F32 = np.dtype("float32")
PROCESSORS = ["haswell", "skylake-avx512", "neon"]


def multiplying_loops(routine, host):
    """The blocks of assembly that multiply vectors and jump back to their own start."""
    pieces = re.split(r"^(\.?LBB\w+):.*$", objects.assembly(routine.text, host), flags=re.MULTILINE)
    loops = [
        text[: end.end()]
        for label, text in zip(pieces[1::2], pieces[2::2], strict=True)
        if (end := re.search(rf"{label}\b", text))
    ]
    return [loop for loop in loops if re.search("vfmadd|fmla", loop)]


def assert_no_spills(routine, host):
    loops = multiplying_loops(routine, host)
    assert loops
    for loop in loops:
        assert not re.search(r"%rsp|\bsp\b", loop), f"{routine.label}:\n{loop}"


@pytest.mark.parametrize("processor", PROCESSORS)
@pytest.mark.parametrize("listed", [False, True])
def test_products(processor, listed):
    host = named_host(processor)
    for width in (1, 2, 3, 4):
        assert_no_spills(outer_products(host, F32, tallest_block(host, width), listed), host)
    assert_no_spills(inner_products(host, F32, tallest_block(host, 3 if host.registers == 16 else 4, 4), listed), host)


@pytest.mark.parametrize("processor", PROCESSORS)
@pytest.mark.parametrize(("width", "rows", "copies"), [(20, 64, 16), (50, 32, 4), (128, 64, 1)])
def test_row_steps(processor, width, rows, copies):
    host = named_host(processor)
    lanes = host.lanes(F32)
    tiling, accumulator = Tiling(host, rows, rows // lanes), Accumulator(F32, width, width, lanes, min(copies, lanes))
    x, y, weights = Span(Tile(F32, width)), Span(Tile(F32, width)), Buffer("state", F32, width * width)
    product = RowProduct(x, width, Access(weights, Affine(0, (width, 1))))
    assert_no_spills(multiply(tiling, product, width, y).routine, host)
    add = Body(
        (Instruction("total", F32, (), 0), Instruction("load", F32, (), 0), Instruction("add", F32, (0, 1))), (2,)
    )
    (fused,) = map_calls(tiling, RowMap(width, add, (x,), (y,), product), fused=True)
    assert_no_spills(fused.routine, host)
    calls = sum_calls(tiling, RowSum(width, width, ((x, y),), weights), accumulator)
    assert_no_spills(calls[-1].routine, host)
