"""Atomics, the clock and the floating-point mode, as LLVM IR."""

import time

from codegen.cpu.host import Host
from codegen.llvm.builder import I32, I64, Function, Index, Module, Pointer, Register

NEVER = 2**63 - 1

# Round to nearest, trap on nothing, and flush denormals.
_X86_MODE = 0x9FC0
_AARCH64_MODE = 1 << 24


def stack_slots(function: Function, count: int) -> Pointer:
    """Uninitialised int64s. Only for a function's first block."""
    return Pointer(function, function.define_value(f"alloca i64, i64 {count}, align 16"), I64)


def read_field(record: Pointer, field: int) -> Register:
    return (record + field).load()


def atomic_load(field: Pointer) -> Register:
    return field.function.assign(f"load atomic i64, {field.typed} seq_cst, align 8", I64)


def atomic(operation: str, field: Pointer, operand: Index) -> Register:
    """Apply one of `atomicrmw`'s operations, and return the old value."""
    value = field.function.index(operand)
    return field.function.assign(f"atomicrmw {operation} {field.typed}, {value.typed} seq_cst", I64)


def swap_if_equal(field: Pointer, old: Register, new: Register) -> Register:
    """Whether the field was `old`, and so is now `new`."""
    pair = field.function.define_value(f"cmpxchg {field.typed}, {old.typed}, {new.typed} seq_cst seq_cst")
    return field.function.assign(f"extractvalue {{i64, i1}} {pair}, 0", I64) == old


def now(function: Function) -> Register:
    """In nanoseconds."""
    return function.call(function.module.once("now", lambda: _define_now(function.module)), [], I64)


def _define_now(module: Module) -> str:
    function = Function(module, [], I64)
    moment = stack_slots(function, 2)
    function.call("clock_gettime", [function.constant(time.CLOCK_MONOTONIC, I32), moment], I32)
    function.ret(moment.load() * 10**9 + (moment + 1).load())
    return function.export("now", "internal")


def relax(function: Function, host: Host) -> None:
    """Tell the core that this is a waiting loop."""
    if host.is_x86:
        function.call("llvm.x86.sse2.pause")
    else:
        function.call("llvm.aarch64.hint", [function.constant(1, I32)])


def flush_denormals(function: Function, host: Host) -> Register:
    """Put this thread in the mode that all kernels run in, and return the mode that it was in."""
    return set_float_mode(function, host, function.constant(_X86_MODE if host.is_x86 else _AARCH64_MODE))


def set_float_mode(function: Function, host: Host, mode: Register) -> Register:
    """Returns the old mode."""
    return function.call(function.module.once("mode", lambda: _define_set_mode(function.module, host)), [mode], I64)


def _define_set_mode(module: Module, host: Host) -> str:
    function = Function(module, [I64], I64)
    (mode,) = function.parameters
    if host.is_x86:
        slot = stack_slots(function, 1).view(I32)
        function.call("llvm.x86.sse.stmxcsr", [slot])
        old = slot.load().cast(I64)
        slot.store(mode.cast(I32))
        function.call("llvm.x86.sse.ldmxcsr", [slot])
    else:
        old = function.call("llvm.aarch64.get.fpcr", [], I64)
        function.call("llvm.aarch64.set.fpcr", [mode])
    function.ret(old)
    return function.export("set_float_mode", "internal")
