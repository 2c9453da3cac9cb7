"""Runs modules from `codegen.llvm` on the host, without a back end."""

import ctypes
import platform

import llvmlite.binding as llvm
import numpy as np

from codegen.llvm.builder import Target

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()

_FEATURES = llvm.get_host_cpu_features()
_X86 = platform.machine().lower() in ("x86_64", "amd64")
HOST = Target(fma=not _X86 or _FEATURES["fma"], rounding=not _X86 or _FEATURES["sse4.1"])
PLAIN = Target(fma=False, rounding=False)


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
