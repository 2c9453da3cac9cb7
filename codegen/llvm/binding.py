"""Safe use of llvmlite, whose state is shared by the whole process."""

import ctypes
import itertools
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache

import llvmlite
import llvmlite.binding as llvm
from llvmlite.binding import ffi

VERSIONS = f"llvmlite {llvmlite.__version__}, LLVM {llvm.llvm_version_info}"

lock = threading.RLock()
"""Held while compiling, and across a fork, so that no child starts with LLVM in another thread's hands."""
os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)

llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()

_library_numbers = itertools.count()
_EMIT = "LLVMPY_TargetMachineEmitToMemory"
_emit_to_memory = ctypes.CFUNCTYPE(ffi.LLVMMemoryBufferRef, *getattr(ffi.lib, _EMIT).argtypes)((_EMIT, ffi.lib))


@contextmanager
def parsed(text: str) -> Iterator[llvm.ModuleRef]:
    """A verified module, with the lock held.

    A context keeps every constant that it has seen, so each module gets its own. Both are closed here, since the
    collector might free the context first, which crashes.
    """
    with lock, llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.verify()
        yield module


def emit_object(machine: llvm.TargetMachine, module: llvm.ModuleRef) -> bytes:
    """`machine.emit_object`, outside the lock that llvmlite takes for every call, so that threads compile side by side.

    LLVM allows that where each thread has its own context and machine.
    """
    with ffi.OutputString() as error:
        if not (buffer := _emit_to_memory(machine, module, True, error)):
            raise RuntimeError(str(error))
    try:
        return ctypes.string_at(ffi.lib.LLVMPY_GetBufferStart(buffer), ffi.lib.LLVMPY_GetBufferSize(buffer))
    finally:
        ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)


def link(code: bytes, exports: Iterable[str], imports: Iterable[tuple[str, int]] = ()) -> llvm.ResourceTracker:
    """Load an object into this process. The result gives each export's address, which is good while it lives."""
    builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
    for name, address in imports:
        builder.import_symbol(name, address)
    for name in exports:
        builder.export_symbol(name)
    with lock:
        return builder.link(_engine(), f"library{next(_library_numbers)}")


@cache
def _engine() -> llvm.LLJIT:
    llvm.check_jit_execution()
    # JITLink keeps an object's code and constants together, which the small code model relies on.
    return llvm.create_lljit_compiler(use_jit_link=True)
