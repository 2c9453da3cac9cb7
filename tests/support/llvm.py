"""Runs modules from `codegen.llvm` on the host, without a back end."""

import ctypes
import functools
import platform

import llvmlite.binding as llvm
import numpy as np

from codegen.ir.functions import FUNCTIONS
from codegen.llvm.bodies import apply
from codegen.llvm.builder import BOOL, I64, U64, Function, Module, PointerTo, Target

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()

_FEATURES = llvm.get_host_cpu_features()
_X86 = platform.machine().lower() in ("x86_64", "amd64")
HOST = Target(fma=not _X86 or _FEATURES["fma"], rounding=not _X86 or _FEATURES["sse4.1"])
PLAIN = Target(fma=False, rounding=False)

DTYPES = [np.dtype(code) for code in ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8")]
APPROXIMATE = ["exp", "expm1", "log", "log1p", "pow", "sin", "cos", "atan2", "tanh", "sigmoid", "erf", "erfc"]


class Compiled:
    """`compiled(name, *arguments)` calls a function that takes arrays and int64s, and returns nothing."""

    def __init__(self, module):
        parsed = llvm.parse_assembly(str(module))
        parsed.verify()
        host = {"cpu": llvm.get_host_cpu_name(), "features": _FEATURES.flatten()} if module.target == HOST else {}
        machine = llvm.Target.from_default_triple().create_target_machine(jit=True, **host)
        self.engine = llvm.create_mcjit_compiler(parsed, machine)
        self.engine.finalize_object()

    def __call__(self, name, *arguments):
        words = [argument.ctypes.data if isinstance(argument, np.ndarray) else argument for argument in arguments]
        ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * len(words))(self.engine.get_function_address(name))(*words)


def elementwise_function(module, name, dtypes, result, lanes, convention=""):
    """A function of `(output, *inputs, count)` that applies one elementwise function. `lanes` divides `count`."""
    function = Function(module, [*map(PointerTo, [result, *dtypes]), I64], convention=convention)
    output, *inputs, count = function.parameters
    with function.loop(0, count, lanes) as loop:
        operands = [(pointer + loop.index).load(lanes) for pointer in inputs]
        (output + loop.index).store(apply(function, name, result, *operands))
    return function


@functools.cache
def _compile_elementwise(name, dtypes, result, lanes, target):
    module = Module(target)
    elementwise_function(module, name, dtypes, result, lanes).export("main")
    return Compiled(module)


def evaluate(name, *arrays, result=None, lanes=8, target=HOST):
    """One elementwise function of flat arrays, as native code."""
    size, result = len(arrays[0]), np.dtype(result or arrays[-1].dtype)
    padded = [np.resize(array, size + -size % lanes) for array in arrays]
    output = np.empty(len(padded[0]), result)
    compiled = _compile_elementwise(name, tuple(array.dtype for array in arrays), result, lanes, target)
    compiled("main", output, *padded, len(output))
    return output[:size]


def signatures(dtype):
    """`(name, operand dtypes, result dtype)` for every function and conversion that takes a real dtype."""
    for name, function in FUNCTIONS.items():
        if dtype.kind in function.kinds and name != "complex" and (name != "random_bits" or dtype == U64):
            dtypes = (BOOL, dtype, dtype) if name == "select" else (dtype,) * function.arity
            yield name, dtypes, BOOL if function.result == "bool" else dtype
    for result in DTYPES:
        yield "cast", (dtype,), result
        if result.itemsize == dtype.itemsize:
            yield "bitcast", (dtype,), result
