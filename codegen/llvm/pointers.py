"""Addresses of typed elements, and the loads and stores through them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from codegen.llvm.registers import BOOL, I32, I64, U8, Index, Register, type_name, type_suffix

if TYPE_CHECKING:
    from codegen.llvm.builder import Argument, Function


def pointer_type(space: int) -> str:
    return f"ptr addrspace({space})" if space else "ptr"


class Pointer:
    """The address of an element. `pointer + n` is `n` elements on. A bool takes a byte, and any but 0 is true.

    Alignments are in bytes, and default to the size of one element.
    """

    __slots__ = ("dtype", "function", "space", "text")

    def __init__(self, function: Function, text: str, dtype: DTypeLike = U8, space: int = 0) -> None:
        self.function, self.text, self.dtype, self.space = function, text, np.dtype(dtype), space

    @property
    def type(self) -> str:
        return pointer_type(self.space)

    @property
    def typed(self) -> str:
        return f"{self.type} {self.text}"

    def __str__(self) -> str:
        return self.text

    def renamed(self, text: str) -> Pointer:
        return Pointer(self.function, text, self.dtype, self.space)

    def view(self, dtype: DTypeLike) -> Pointer:
        """The same address, of another kind of element."""
        return Pointer(self.function, self.text, dtype, self.space)

    def in_space(self, space: int) -> Pointer:
        if space == self.space:
            return self
        text = self.function.define_value(f"addrspacecast {self.typed} to {pointer_type(space)}")
        return Pointer(self.function, text, self.dtype, space)

    def address(self) -> Register:
        return self.function.assign(f"ptrtoint {self.typed} to i64", I64)

    def __add__(self, offset: Index) -> Pointer:
        offset = self.function.index(offset)
        if offset.lanes != 1:
            raise TypeError("a pointer takes one offset; gather takes a vector of them")
        return self if offset.known == 0 else self.renamed(self._displace(offset))

    def load(self, lanes: int = 1, *, align: int | None = None, mask: Register | None = None) -> Register:
        """Consecutive elements. Lanes where `mask` is false give zero, and their memory is not touched."""
        function, stored, align = self.function, self._stored, align or self.dtype.itemsize
        if mask is None or mask.known:
            loaded = function.assign(f"load {type_name(stored, lanes)}, {self.typed}, align {align}", stored, lanes)
        elif mask.lanes == 1:
            zero = function.constant(0, self.dtype, lanes)
            return function.choose(mask, lambda: [self.load(lanes, align=align)], lambda: [zero])[0]
        else:
            name = f"llvm.masked.load.{type_suffix(stored, lanes)}.p{self.space}"
            arguments: list[Argument] = [self, function.constant(align, I32), mask, function.constant(0, stored, lanes)]
            loaded = function.call(name, arguments, stored, lanes)
        return loaded.cast(self.dtype)

    def store(self, value: Register, *, align: int | None = None, mask: Register | None = None) -> None:
        """Write consecutive elements, leaving those where `mask` is false."""
        if value.dtype != self.dtype:
            raise TypeError(f"cannot store {value!r} through a pointer to {self.dtype}")
        function, align = self.function, align or self.dtype.itemsize
        if mask is None or mask.known:
            function.emit(f"store {value.cast(self._stored).typed}, {self.typed}, align {align}")
        elif mask.lanes == 1:
            with function.if_(mask):
                self.store(value, align=align)
        else:
            name = f"llvm.masked.store.{type_suffix(self._stored, value.lanes)}.p{self.space}"
            function.call(name, [value.cast(self._stored), self, function.constant(align, I32), mask])

    def gather(self, offsets: Register, *, mask: Register | None = None) -> Register:
        """The element at each lane's offset, or zero where `mask` is false."""
        function, stored, lanes = self.function, self._stored, offsets.lanes
        if lanes == 1:
            return (self + offsets).load(mask=mask)
        arguments: list[Argument] = [
            (f"<{lanes} x {self.type}>", self._displace(offsets)),
            function.constant(stored.itemsize, I32),
            function.constant(True, BOOL, lanes) if mask is None else mask.splat(lanes),
            function.constant(0, stored, lanes),
        ]
        name = f"llvm.masked.gather.{type_suffix(stored, lanes)}.v{lanes}p{self.space}"
        return function.call(name, arguments, stored, lanes).cast(self.dtype)

    def load_pointer(self, slot: Index = 0, dtype: DTypeLike = U8, space: int = 0) -> Pointer:
        """Entry `slot` of the table of 64-bit addresses that starts here."""
        entry = self.view(I64) + slot
        text = self.function.define_value(f"load {pointer_type(space)}, {entry.typed}, align 8")
        return Pointer(self.function, text, dtype, space)

    def store_pointer(self, slot: Index, pointer: Pointer) -> None:
        self.function.emit(f"store {pointer.typed}, {(self.view(I64) + slot).typed}, align 8")

    @property
    def _stored(self) -> np.dtype:
        return U8 if self.dtype == BOOL else self.dtype

    def _displace(self, offset: Register) -> str:
        # LLVM reads every offset as signed.
        offset = offset if offset.dtype.kind == "i" else offset.cast(I64)
        return self.function.define_value(f"getelementptr {type_name(self._stored)}, {self.typed}, {offset.typed}")
