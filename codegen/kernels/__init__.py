"""Kernels as plain data: what the passes make of a program, and all that a back end sees of it.

Only bools (a byte each, 0 or 1), integers, float32 and float64 appear here. No kernel has an extent of 0.
"""

from codegen.kernels.control import Branch, Control, Loop, Window, leaves, memory_of
from codegen.kernels.formulas import (
    Access,
    Affine,
    Body,
    Bound,
    Buffer,
    Formula,
    Instruction,
    copying,
    dense,
    passing,
    pick_axes,
)
from codegen.kernels.nests import Contraction, Map, Reduction, Scan, Scatter, as_reduction
from codegen.kernels.rows import RowMap, RowProduct, RowReduce, RowRegion, RowStep, RowSum, Span, Tile
from codegen.kernels.schedule import Kernel, Schedule, Tuning
