"""What one GPU thread can do besides arithmetic: find its place, reach shared memory, and talk to its neighbours."""

import numpy as np

from codegen.llvm.builder import I32, I64, U8, U32, Function, Pointer, Register

GENERIC, GLOBAL, SHARED = 0, 1, 3
WARP = 32
_WHOLE_WARP = ("i32", "-1")


def thread_number(function: Function) -> Register:
    return function.call("llvm.nvvm.read.ptx.sreg.tid.x", [], I32)


def block_number(function: Function) -> Register:
    return function.call("llvm.nvvm.read.ptx.sreg.ctaid.x", [], I32)


def divide(index: Register, divisor: Register | int) -> tuple[Register, Register]:
    """Quotient and remainder of numbers that are never negative, which is cheaper than the signed division."""
    unsigned = np.dtype(f"u{index.dtype.itemsize}")
    quotient = index.cast(unsigned) // (divisor if isinstance(divisor, int) else divisor.cast(unsigned))
    quotient = quotient.cast(index.dtype)
    return quotient, index - quotient * divisor


def shared_memory(function: Function, dtype: np.dtype = U8) -> Pointer:
    function.module.add(f"@shared = external addrspace({SHARED}) global [0 x i8], align 16")
    return Pointer(function, "@shared", dtype, SHARED)


def barrier(function: Function) -> None:
    function.call("llvm.nvvm.barrier0")


def ballot(condition: Register) -> Register:
    """A bit for each thread of the warp."""
    return condition.function.call("llvm.nvvm.vote.ballot.sync", [_WHOLE_WARP, condition], I32)


def shuffle(value: Register, mode: str, lane: Register | int) -> Register:
    """`value` from another thread of the warp: number `lane` ("idx"), or this one's number xor `lane` ("bfly")."""
    function = value.function
    source = function.constant(lane, I32) if isinstance(lane, int) else lane

    def move(word: Register) -> Register:
        arguments = [word.cast(I32), source, function.constant(WARP - 1, I32)]
        return function.call(f"llvm.nvvm.shfl.sync.{mode}.i32", [_WHOLE_WARP, *arguments], U32)

    if value.dtype.itemsize == 8:
        bits = value.bitcast(I64)
        return (move(bits).cast(I64) | move(bits >> 32).cast(I64) << 32).bitcast(value.dtype)
    return move(value.bitcast(I32)).bitcast(value.dtype) if value.dtype.itemsize == 4 else move(value).cast(value.dtype)


def _widest_access(dtype: np.dtype, count: int) -> int:
    return min(count, 16 // dtype.itemsize) if dtype.itemsize >= 4 else 1


def load_run(pointer: Pointer, count: int, mask: Register | None = None) -> list[Register]:
    """A power of two of neighbouring elements, aligned to their total size or to 16 bytes, in the fewest accesses."""
    lanes = _widest_access(pointer.dtype, count)
    align = lanes * pointer.dtype.itemsize
    vectors = [(pointer + start).load(lanes, align=align, mask=mask) for start in range(0, count, lanes)]
    return [vector.extract(lane) for vector in vectors for lane in range(lanes)]


def store_run(pointer: Pointer, values: list[Register]) -> None:
    """The counterpart of `load_run`."""
    lanes = _widest_access(pointer.dtype, len(values))
    for start in range(0, len(values), lanes):
        vector = pointer.function.pack(values[start : start + lanes])
        (pointer + start).store(vector, align=lanes * pointer.dtype.itemsize)
