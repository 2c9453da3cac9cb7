"""Rough costs in cycles, which choose a nest's vector axis and its number of chunks."""

import math
from functools import lru_cache

from codegen.cpu.host import Host
from codegen.cpu.nests.patterns import access_pattern
from codegen.cpu.routines import MOST_REMEMBERED_TEXTS
from codegen.cpu.task import MOST_CHUNK_CYCLES
from codegen.kernels import Body, Formula
from codegen.sizes import ceil_div

_CYCLES = {"div": 5, "sqrt": 5, "exp": 8, "gather": 16, "rem": 40, "pow": 60, "random_bits": 100, "literal": 0}
_CYCLES |= dict.fromkeys(["expm1", "log", "log1p", "sin", "cos", "atan2", "tanh", "sigmoid", "erf", "erfc"], 15)
_SIMPLE_CYCLES = 0.4
_CYCLES_PER_LANE = 1.5
ROW_CYCLES = 6
LANE_COMBINING_CYCLES = 12

# Sharing a job costs a few thousand cycles, and taking a chunk a few hundred.
_CHUNK_CYCLES = 10_000
PARALLEL_CYCLES = 20_000
_MOST_CHUNKS = 256

_FEWEST_ELEMENTS_FOR_TWO = 1 << 15
_FEWEST_ELEMENTS_FOR_FOUR = 1 << 19
# The processor overlaps the trips of a cheaper body by itself, and a dearer one takes too long to compile.
_LATENCY_BOUND_CYCLES = range(30, 120)


def chunk_count(cycles: float) -> int:
    most = max(_MOST_CHUNKS, math.ceil(cycles / MOST_CHUNK_CYCLES))
    return 1 if cycles < PARALLEL_CYCLES else min(most, 2 * math.ceil(cycles / _CHUNK_CYCLES / 2))


def natural_lanes(body: Body, host: Host) -> int:
    """As many as fill a register with the body's widest float, or else with its widest integer."""
    dtypes = {instruction.dtype for instruction in body.instructions}
    floats = [dtype for dtype in dtypes if dtype.kind == "f"]
    return host.vector_bytes // max(4, *(dtype.itemsize for dtype in floats or dtypes))


def vector_cycles(formula: Formula, vector_axis: int | None, lanes: int) -> float:
    """Of one evaluation."""
    cycles = body_cycles(formula.body)
    for access in formula.loads + formula.stores:
        pattern = access_pattern(access, vector_axis)
        cycles += len(pattern.paces) * (_CYCLES_PER_LANE * lanes if pattern.is_lane_by_lane else not pattern.is_fixed)
    return cycles + 1


def registers_per_vector(body: Body, elements: int, columns: int, lanes: int) -> int:
    """With several, the latency of one hides behind the others. The code is longer, so only large kernels get them."""

    def fits(registers: int) -> bool:
        return columns > 0.9 * ceil_div(columns, registers * lanes) * registers * lanes

    if elements >= _FEWEST_ELEMENTS_FOR_FOUR and int(body_cycles(body)) in _LATENCY_BOUND_CYCLES and fits(4):
        return 4
    return 2 if elements >= _FEWEST_ELEMENTS_FOR_TWO and fits(2) else 1


@lru_cache(MOST_REMEMBERED_TEXTS)
def body_cycles(body: Body) -> float:
    return sum(_CYCLES.get(instruction.function, _SIMPLE_CYCLES) for instruction in body.instructions)
