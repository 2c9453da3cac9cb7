"""Typed SSA values. An operator on one appends an instruction to its function."""

from __future__ import annotations

import operator
import struct
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

if TYPE_CHECKING:
    from codegen.llvm.builder import Function

BOOL, U8, I32, U32, I64, U64, F32, F64 = map(np.dtype, ("?", "u1", "i4", "u4", "i8", "u8", "f4", "f8"))

Operand: TypeAlias = "Register | float"
Index: TypeAlias = "Register | int"


@cache
def type_name(dtype: np.dtype, lanes: int = 1) -> str:
    """The LLVM type of a register."""
    if dtype.kind == "f":
        element = {4: "float", 8: "double"}[dtype.itemsize]
    else:
        element = "i1" if dtype.kind == "b" else f"i{8 * dtype.itemsize}"
    return element if lanes == 1 else f"<{lanes} x {element}>"


@cache
def type_suffix(dtype: np.dtype, lanes: int = 1) -> str:
    """How a type is spelt in the name of an intrinsic."""
    element = f"f{8 * dtype.itemsize}" if dtype.kind == "f" else type_name(dtype)
    return element if lanes == 1 else f"v{lanes}{element}"


def constant(function: Function, number: Any, dtype: np.dtype, lanes: int) -> Register:
    """`number` in every lane. Integers wrap to the dtype."""
    if dtype.kind == "f":
        number = float(dtype.type(number))
        text = "0x" + struct.pack(">d", number).hex()
    elif dtype.kind == "b":
        number = bool(number)
        text = "true" if number else "false"
    else:
        size = 1 << 8 * dtype.itemsize
        signed = (operator.index(number) + size // 2) % size - size // 2
        number, text = signed if dtype.kind == "i" else signed % size, str(signed)
    return Register(function, text if lanes == 1 else f"splat ({type_name(dtype)} {text})", dtype, lanes, number)


def unify(*operands: Operand) -> list[Register]:
    """Registers of one type: numbers become constants, and scalars are splat."""
    registers = [operand for operand in operands if isinstance(operand, Register)]
    first, lanes = registers[0], max(register.lanes for register in registers)
    if any(register.dtype != first.dtype for register in registers):
        raise TypeError(f"operands differ in dtype: {registers}")
    return [
        operand.splat(lanes) if isinstance(operand, Register) else constant(first.function, operand, first.dtype, lanes)
        for operand in operands
    ]


_FOLDS = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}
_FOLDS |= {"and": operator.and_, "or": operator.or_, "xor": operator.xor}


def _fold(opcode: str, x: Register, y: Register) -> Register | None:
    """The result of an operation on integers or bools, if it needs no instruction."""
    if x.known is not None and y.known is not None:
        if opcode in _FOLDS:
            return x.like(_FOLDS[opcode](x.known, y.known))
        if opcode in ("div", "rem") and x.known >= 0 and y.known > 0:
            return x.like(divmod(x.known, y.known)[opcode == "rem"])
    if x.known is not None and opcode in _FOLDS and opcode != "sub":
        x, y = y, x
    if y.known == 0 and opcode not in ("div", "rem"):
        return y if opcode in ("mul", "and") else x
    if y.known == 1 and (opcode in ("mul", "div") or (opcode == "and" and x.dtype == BOOL)):
        return x
    return x.like(0) if y.known == 1 and opcode == "rem" else None


def _binary(opcode: str, left: Operand, right: Operand) -> Register:
    x, y = unify(left, right)
    if x.dtype.kind == "f":
        opcode = "f" + opcode
    elif (folded := _fold(opcode, x, y)) is not None:
        return folded
    elif opcode in ("div", "rem"):
        opcode = ("s" if x.dtype.kind == "i" else "u") + opcode
    elif opcode == "shr":
        opcode = "ashr" if x.dtype.kind == "i" else "lshr"
    return x.function.assign(f"{opcode} {x.typed}, {y}", x.dtype, x.lanes)


def _compare(relation: str, left: Operand, right: Operand) -> Register:
    x, y = unify(left, right)
    if x.known is not None and y.known is not None:
        return constant(x.function, getattr(operator, relation)(x.known, y.known), BOOL, x.lanes)
    if x.dtype.kind == "f":
        opcode = "fcmp u" if relation == "ne" else "fcmp o"
    else:
        opcode = "icmp " if relation in ("eq", "ne") else "icmp s" if x.dtype.kind == "i" else "icmp u"
    return x.function.assign(f"{opcode}{relation} {x.typed}, {y}", BOOL, x.lanes)


class Register:
    """A scalar or a vector. `str` gives its name in the IR, and `typed` its type and name.

    Integers wrap. `//` and `%` are the machine's: they round toward zero and must not be given a zero divisor.
    """

    __slots__ = ("dtype", "function", "known", "lanes", "text")
    __array_ufunc__ = None
    __hash__ = object.__hash__

    def __init__(self, function: Function, text: str, dtype: np.dtype, lanes: int = 1, known: Any = None) -> None:
        self.function, self.text, self.dtype, self.lanes = function, text, dtype, lanes
        self.known = known
        """The Python number in every lane of a constant, or None."""

    @property
    def type(self) -> str:
        return type_name(self.dtype, self.lanes)

    @property
    def typed(self) -> str:
        return f"{self.type} {self.text}"

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<{self.dtype} x {self.lanes} {self.text}>"

    def __bool__(self) -> bool:
        raise TypeError("a register has no truth value while code is written")

    def like(self, number: Any) -> Register:
        """A constant of this type."""
        return constant(self.function, number, self.dtype, self.lanes)

    def renamed(self, text: str) -> Register:
        return Register(self.function, text, self.dtype, self.lanes)

    def splat(self, lanes: int) -> Register:
        """A scalar in every lane. A register that has that many lanes already is returned as it is."""
        if lanes == self.lanes:
            return self
        if self.lanes != 1:
            raise TypeError(f"cannot splat {self!r} to {lanes} lanes")
        if self.known is not None:
            return constant(self.function, self.known, self.dtype, lanes)
        first = Register(self.function, "poison", self.dtype, lanes).insert(0, self)
        shuffle = f"shufflevector {first.typed}, {first.type} poison, <{lanes} x i32> zeroinitializer"
        return self.function.assign(shuffle, self.dtype, lanes)

    def extract(self, lane: Index) -> Register:
        if self.lanes == 1:
            return self
        return self.function.assign(f"extractelement {self.typed}, {self.function.index(lane).typed}", self.dtype)

    def insert(self, lane: Index, element: Register) -> Register:
        if self.lanes == 1:
            return element
        text = f"insertelement {self.typed}, {element.typed}, {self.function.index(lane).typed}"
        return self.function.assign(text, self.dtype, self.lanes)

    def shuffle(self, lanes: Sequence[int], other: Register | None = None) -> Register:
        """The chosen lanes of this vector followed by `other`. Choosing one lane gives a scalar."""
        if len(lanes) == 1:
            return (self if other is None or lanes[0] < self.lanes else other).extract(lanes[0] % self.lanes)
        if self.lanes == 1:
            return self.function.pack([self if other is None or lane == 0 else other for lane in lanes])
        mask = ", ".join(f"i32 {lane}" for lane in lanes)
        second = "poison" if other is None else other
        text = f"shufflevector {self.typed}, {self.type} {second}, <{len(lanes)} x i32> <{mask}>"
        return self.function.assign(text, self.dtype, len(lanes))

    def cast(self, dtype: DTypeLike) -> Register:
        """Convert as C does. A float must fit the integer that it becomes: `bodies.apply` has the saturating cast."""
        source, target = self.dtype, np.dtype(dtype)
        if source == target:
            return self
        if target.kind == "b":
            return self != 0
        if self.known is not None and source.kind != "f" and target.kind != "f":
            return constant(self.function, self.known, target, self.lanes)
        if source.kind == "f" and target.kind == "f":
            opcode = "fpext" if target.itemsize > source.itemsize else "fptrunc"
        elif source.kind == "f":
            opcode = "fptosi" if target.kind == "i" else "fptoui"
        elif target.kind == "f":
            opcode = "sitofp" if source.kind == "i" else "uitofp"
        elif source.kind == "b" or target.itemsize > source.itemsize:
            opcode = "sext" if source.kind == "i" else "zext"
        elif target.itemsize < source.itemsize:
            opcode = "trunc"
        else:
            return self.bitcast(target)
        return self.function.assign(f"{opcode} {self.typed} to {type_name(target, self.lanes)}", target, self.lanes)

    def bitcast(self, dtype: DTypeLike, lanes: int | None = None) -> Register:
        """The same bits as another type, by default with as many lanes."""
        dtype, lanes = np.dtype(dtype), lanes or self.lanes
        if type_name(dtype, lanes) == self.type:
            return Register(self.function, self.text, dtype, lanes)
        return self.function.assign(f"bitcast {self.typed} to {type_name(dtype, lanes)}", dtype, lanes)

    def any(self) -> Register:
        """Whether any lane of a bool is set, as a scalar."""
        if self.lanes == 1:
            return self
        return self.function.call(f"llvm.vector.reduce.or.{type_suffix(BOOL, self.lanes)}", [self], BOOL)

    def __neg__(self) -> Register:
        return (
            self.function.assign(f"fneg {self.typed}", self.dtype, self.lanes) if self.dtype.kind == "f" else 0 - self
        )

    def __abs__(self) -> Register:
        if self.dtype.kind == "f":
            return self.function.intrinsic("fabs", self)
        return self.function.select(self < 0, -self, self) if self.dtype.kind == "i" else self

    def __invert__(self) -> Register:
        return self ^ -1

    def __add__(self, other: Operand) -> Register:
        return _binary("add", self, other)

    def __radd__(self, other: Operand) -> Register:
        return _binary("add", other, self)

    def __sub__(self, other: Operand) -> Register:
        return _binary("sub", self, other)

    def __rsub__(self, other: Operand) -> Register:
        return _binary("sub", other, self)

    def __mul__(self, other: Operand) -> Register:
        return _binary("mul", self, other)

    def __rmul__(self, other: Operand) -> Register:
        return _binary("mul", other, self)

    def __truediv__(self, other: Operand) -> Register:
        return _binary("div", self, other)

    def __rtruediv__(self, other: Operand) -> Register:
        return _binary("div", other, self)

    def __floordiv__(self, other: Operand) -> Register:
        return _binary("div", self, other)

    def __rfloordiv__(self, other: Operand) -> Register:
        return _binary("div", other, self)

    def __mod__(self, other: Operand) -> Register:
        return _binary("rem", self, other)

    def __rmod__(self, other: Operand) -> Register:
        return _binary("rem", other, self)

    def __and__(self, other: Operand) -> Register:
        return _binary("and", self, other)

    def __rand__(self, other: Operand) -> Register:
        return _binary("and", other, self)

    def __or__(self, other: Operand) -> Register:
        return _binary("or", self, other)

    def __ror__(self, other: Operand) -> Register:
        return _binary("or", other, self)

    def __xor__(self, other: Operand) -> Register:
        return _binary("xor", self, other)

    def __rxor__(self, other: Operand) -> Register:
        return _binary("xor", other, self)

    def __lshift__(self, other: Operand) -> Register:
        return _binary("shl", self, other)

    def __rlshift__(self, other: Operand) -> Register:
        return _binary("shl", other, self)

    def __rshift__(self, other: Operand) -> Register:
        return _binary("shr", self, other)

    def __rrshift__(self, other: Operand) -> Register:
        return _binary("shr", other, self)

    def __lt__(self, other: Operand) -> Register:
        return _compare("lt", self, other)

    def __le__(self, other: Operand) -> Register:
        return _compare("le", self, other)

    def __gt__(self, other: Operand) -> Register:
        return _compare("gt", self, other)

    def __ge__(self, other: Operand) -> Register:
        return _compare("ge", self, other)

    def __eq__(self, other: Operand) -> Register:  # type: ignore[override]
        return _compare("eq", self, other)

    def __ne__(self, other: Operand) -> Register:  # type: ignore[override]
        return _compare("ne", self, other)
