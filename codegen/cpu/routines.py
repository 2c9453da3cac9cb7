"""What every routine starts from: a module for the host, a task's entry, and its table of arguments."""

from collections.abc import Iterable

from numpy.typing import DTypeLike

from codegen.cpu.host import Host
from codegen.llvm.builder import I64, U8, Function, Module, Pointer, PointerTo, Register, Target

MOST_REMEMBERED_TEXTS = 2048


def new_module(host: Host) -> Module:
    target = Target(fma=host.fma, rounding=not host.is_x86 or host.has("sse4.1"))
    # LLVM does not align the stack just for spills, and then each spilled vector straddles two cache lines.
    return Module(target, f"nounwind alignstack({host.vector_bytes})")


def new_entry(host: Host) -> Function:
    """A function with a task's parameters: its arguments, the chunk and the scratch."""
    return Function(new_module(host), [PointerTo(I64), I64, PointerTo(U8)])


class Arguments:
    """Reads a table from its start, in order."""

    def __init__(self, table: Pointer) -> None:
        self._table, self._read = table, 0

    def skip(self, count: int) -> Pointer:
        """The address of the next `count` entries."""
        self._read += count
        return self._table + (self._read - count)

    def integer(self) -> Register:
        return self.skip(1).load()

    def integers(self, count: int) -> list[Register]:
        return [self.integer() for _ in range(count)]

    def pointer(self, dtype: DTypeLike) -> Pointer:
        return self.skip(1).load_pointer(0, dtype)


def ceil_div(count: int, divisor: int) -> int:
    return -(-count // divisor)


def dot(left: Iterable[Register], right: Iterable[Register], start: Register) -> Register:
    return sum((x * y for x, y in zip(left, right, strict=True)), start)
