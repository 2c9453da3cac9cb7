"""The primitive IR: values, the functions that build them, programs, and their meaning."""

from codegen.ir.build import (
    TypeMismatch, atan2, bitcast, broadcast_shapes, broadcast_to, cast, concat, constant, contract, cos, elementwise,
    equal, erf, erfc, exp, expm1, floor, full, gather, imag, iota, log, log1p, make_complex, maximum, minimum, not_equal,
    originating_from, pad, placeholder, power, random_bits, real, reduce, remainder, reshape, rint, scan, scatter, select,
    shift_left, shift_right, sigmoid, sin, slice_axis, sqrt, strided_slice, tanh, transpose, windows,
)
from codegen.ir.interpreter import evaluate, interpret
from codegen.ir.program import Check, CheckFailed, Program
from codegen.ir.values import (
    Broadcast, Combiner, Concat, Constant, Contract, Elementwise, Gather, Input, Iota, Pad, Reduce, Reshape, Scan,
    Scatter, Shape, Slice, Transpose, Value, View, Windows, topological_order,
)
