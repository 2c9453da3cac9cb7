"""Writes LLVM IR as text, in SSA form from the start, so that it needs no IR pass. No fast-math flag is ever set.

module = Module(Target(fma=True, rounding=True))
function = Function(module, [PointerTo(F32), I64], result=F32)
values, count = function.parameters
with function.loop(0, count, carried=[function.constant(0, F32)]) as loop:
    loop.next = [loop.carried[0] + (values + loop.index).load()]
function.ret(loop.results[0])
function.export("total")
text = str(module)
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias, TypeVar, overload

import numpy as np
from numpy.typing import DTypeLike

from codegen.llvm.pointers import Pointer, pointer_type
from codegen.llvm.registers import (
    BOOL,
    F32,
    F64,
    I32,
    I64,
    U8,
    U32,
    U64,
    Index,
    Operand,
    Register,
    constant,
    type_name,
    type_suffix,
    unify,
)

__all__ = ["BOOL", "F32", "F64", "I32", "I64", "U8", "U32", "U64", "Index", "Operand", "type_name", "type_suffix"]
__all__ += ["Function", "Loop", "Module", "Pointer", "PointerTo", "Register", "Target", "Vector"]

T = TypeVar("T")

Argument: TypeAlias = Register | Pointer | tuple[str, str]
"""What a call takes. A pair is an LLVM type and a value of it."""


class Target(NamedTuple):
    """The instructions that a machine may lack, for which LLVM would call the C library."""

    fma: bool
    rounding: bool
    """Whether it has floor and rint, as x86 does from SSE4.1."""


class Vector(NamedTuple):
    """The type of a vector parameter or result."""

    dtype: np.dtype
    lanes: int


class PointerTo(NamedTuple):
    """The type of a pointer parameter."""

    dtype: np.dtype = U8
    space: int = 0
    attributes: str = ""


class Module:
    """Functions, and whatever they refer to. `str` gives the text. Every function gets `attributes`."""

    def __init__(self, target: Target, attributes: str = "nounwind") -> None:
        self.target, self.attributes = target, attributes
        self._top_level: dict[str, None] = {}
        self._declarations: dict[str, str] = {}
        self._definitions: dict[str, str] = {}
        self._names_by_text: dict[tuple[str, str], str] = {}
        self._written: dict[Hashable, Any] = {}

    def add(self, text: str) -> None:
        """Add top-level text, such as a global, unless it is there already."""
        self._top_level[text] = None

    def declare(self, name: str, result: str, parameters: Sequence[str], attributes: str = "") -> None:
        """Declare a function by its LLVM types. The first declaration holds, and a definition replaces it."""
        if name not in self._declarations:
            self._declarations[name] = f"declare {result} @{name}({', '.join(parameters)}) {attributes}"

    def once(self, key: Hashable, write: Callable[[], T]) -> T:
        """What `write` returned when this key was first seen."""
        if key not in self._written:
            self._written[key] = write()
        return self._written[key]

    def __str__(self) -> str:
        declarations = (text for name, text in self._declarations.items() if name not in self._definitions)
        return "\n".join([*self._top_level, *declarations, *self._definitions.values()]) + "\n"


@dataclass(eq=False)
class Loop:
    """The body reads `carried` and sets `next`. After the loop, `results` are the last values."""

    carried: list[Any]
    next: Sequence[Any]
    results: list[Any] = field(default_factory=list)
    index: Register = field(init=False)
    """The counter of a counted loop."""
    exit_unless: Callable[[Register], None] = field(init=False)
    """Leaves a while loop when a condition is false."""


class Function:
    """A function being written. It joins its module when `define` or `export` is called."""

    def __init__(
        self,
        module: Module,
        parameters: Sequence[np.dtype | Vector | PointerTo] = (),
        result: np.dtype | Vector | None = None,
        *,
        convention: str = "",
        attributes: str = "",
    ) -> None:
        self.module, self.convention, self.attributes = module, convention, attributes
        self.block = "entry"
        """The label of the block being written."""
        self.parameters: list[Any] = []
        self._result = "void" if result is None else type_name(*_as_vector(result))
        self._signature: list[str] = []
        self._lines: list[str] = []
        self._count = 0
        for number, kind in enumerate(parameters):
            name = f"%p{number}"
            if isinstance(kind, PointerTo):
                self.parameters.append(Pointer(self, name, kind.dtype, kind.space))
                self._signature.append(f"{pointer_type(kind.space)} {kind.attributes} {name}")
            else:
                self.parameters.append(Register(self, name, *_as_vector(kind)))
                self._signature.append(self.parameters[-1].typed)

    def define(self, prefix: str, linkage: str = "internal") -> str:
        """Add this to the module under a new name, or return the name of the function that has the same text."""
        head, tail = self._text(linkage)
        names = self.module._names_by_text
        if (head, tail) not in names:
            names[head, tail] = name = f"{prefix}_{len(names)}"
            self.module._definitions[name] = head + name + tail
        return names[head, tail]

    def export(self, name: str, linkage: str = "") -> str:
        """Add this to the module under exactly this name."""
        self.module._definitions[name] = name.join(self._text(linkage))
        return name

    def _text(self, linkage: str) -> tuple[str, str]:
        if self._lines and self._lines[-1].startswith(("  ret ", "  br ", "  unreachable")):
            ending = []
        else:
            ending = ["  ret void" if self._result == "void" else "  unreachable"]
        opening = f"({', '.join(self._signature)}) {self.module.attributes} {self.attributes} {{"
        head = " ".join(filter(None, ["\ndefine", linkage, self.convention, self._result, "@"]))
        return head, "\n".join([opening, "entry:", *self._lines, *ending, "}"])

    def emit(self, instruction: str) -> None:
        """Append an instruction that has no result."""
        self._lines.append("  " + instruction)

    def define_value(self, instruction: str) -> str:
        """Append an instruction, and return the name of its result."""
        name = "%" + self.fresh("v")
        self._lines.append(f"  {name} = {instruction}")
        return name

    def assign(self, instruction: str, dtype: np.dtype, lanes: int = 1) -> Register:
        """Append an instruction whose result is a register."""
        return Register(self, self.define_value(instruction), dtype, lanes)

    def fresh(self, prefix: str) -> str:
        """An unused label or name."""
        self._count += 1
        return f"{prefix}{self._count}"

    def constant(self, number: Any, dtype: DTypeLike = I64, lanes: int = 1) -> Register:
        return constant(self, number, np.dtype(dtype), lanes)

    def index(self, index: Index) -> Register:
        """A register as it is, or a Python integer as an int64."""
        return index if isinstance(index, Register) else constant(self, index, I64, 1)

    def vector(self, numbers: Sequence[Any], dtype: DTypeLike = I64) -> Register:
        """A constant with a number for each lane."""
        elements = [self.constant(number, dtype) for number in numbers]
        if len(elements) == 1:
            return elements[0]
        return Register(self, f"<{', '.join(element.typed for element in elements)}>", np.dtype(dtype), len(elements))

    def pack(self, scalars: Sequence[Register]) -> Register:
        vector = Register(self, "poison", scalars[0].dtype, len(scalars))
        for lane, scalar in enumerate(scalars):
            vector = vector.insert(lane, scalar)
        return vector

    def pointer_at(self, address: Register, dtype: DTypeLike = U8, space: int = 0) -> Pointer:
        return Pointer(self, self.define_value(f"inttoptr {address.typed} to {pointer_type(space)}"), dtype, space)

    @overload
    def call(self, callee: str | Pointer, arguments: Sequence[Argument] = ()) -> None: ...
    @overload
    def call(
        self, callee: str | Pointer, arguments: Sequence[Argument], dtype: np.dtype, lanes: int = 1
    ) -> Register: ...
    def call(
        self, callee: str | Pointer, arguments: Sequence[Argument] = (), dtype: np.dtype | None = None, lanes: int = 1
    ) -> Register | None:
        """Call a function by address, or by name, declaring it if need be. `dtype` and `lanes` are the result's."""
        pairs = [argument if isinstance(argument, tuple) else (argument.type, argument.text) for argument in arguments]
        result = "void" if dtype is None else type_name(dtype, lanes)
        if isinstance(callee, str):
            self.module.declare(callee, result, [kind for kind, _ in pairs])
            callee = "@" + callee
        text = f"call {result} {callee}({', '.join(map(' '.join, pairs))})"
        if dtype is not None:
            return self.assign(text, dtype, lanes)
        self.emit(text)
        return None

    def intrinsic(self, name: str, *operands: Operand) -> Register:
        """`llvm.<name>`, where the operands and the result have one type."""
        registers = unify(*operands)
        dtype, lanes = registers[0].dtype, registers[0].lanes
        return self.call(f"llvm.{name}.{type_suffix(dtype, lanes)}", registers, dtype, lanes)

    def fma(self, x: Operand, y: Operand, addend: Operand) -> Register:
        """`x * y + addend`, for any numbers. Floats are rounded once if the target has the instruction."""
        x, y, addend = unify(x, y, addend)
        if x.dtype.kind == "f" and self.module.target.fma:
            return self.intrinsic("fma", x, y, addend)
        return x * y + addend

    def select(self, condition: Register, if_true: Operand, if_false: Operand) -> Register:
        """One of two values, for each lane. Two Python integers are taken as int64."""
        if not isinstance(if_true, Register) and not isinstance(if_false, Register):
            if_true = self.constant(if_true)
        x, y = unify(if_true, if_false)
        lanes = max(condition.lanes, x.lanes)
        x, y = x.splat(lanes), y.splat(lanes)
        if condition.known is not None:
            return x if condition.known else y
        return self.assign(f"select {condition.typed}, {x.typed}, {y.typed}", x.dtype, lanes)

    def minimum(self, x: Operand, y: Operand) -> Register:
        """The lesser, or `y` if either is NaN. Two Python integers are taken as int64."""
        x = x if isinstance(x, Register) or isinstance(y, Register) else self.constant(x)
        x, y = unify(x, y)
        return self.select(x < y, x, y)

    def maximum(self, x: Operand, y: Operand) -> Register:
        """The greater, or `y` if either is NaN. Two Python integers are taken as int64."""
        x = x if isinstance(x, Register) or isinstance(y, Register) else self.constant(x)
        x, y = unify(x, y)
        return self.select(x > y, x, y)

    def start_block(self, label: str) -> None:
        self._lines.append(label + ":")
        self.block = label

    def jump(self, label: str) -> None:
        self.emit(f"br label %{label}")

    def branch(self, condition: Register, if_true: str, if_false: str, *, rare: bool = False) -> None:
        weights = ', !prof !{!"branch_weights", i32 1, i32 2000}' if rare else ""
        self.emit(f"br {condition.typed}, label %{if_true}, label %{if_false}{weights}")

    def ret(self, value: Register | None = None) -> None:
        """Return, from anywhere. A value sets the function's result type."""
        if value is not None:
            self._result = value.type
        self.emit("ret void" if value is None else f"ret {value.typed}")
        self.start_block(self.fresh("dead"))

    @contextmanager
    def if_(self, condition: Register, *, rare: bool = False) -> Iterator[None]:
        """Run the block if a scalar is true. Its registers end with it: `choose` has results."""
        then, skip = self.fresh("then"), self.fresh("skip")
        self.branch(condition, then, skip, rare=rare)
        self.start_block(then)
        yield
        self.jump(skip)
        self.start_block(skip)

    @contextmanager
    def else_(self) -> Iterator[None]:
        """The other arm of the `if_` that has just ended."""
        if not self._lines[-1].startswith("skip"):
            raise ValueError("else_ must directly follow if_")
        end = self.fresh("end")
        self._lines[-2] = f"  br label %{end}"
        yield
        self.jump(end)
        self.start_block(end)

    def choose(
        self,
        condition: Register,
        then: Callable[[], Sequence[Any]],
        otherwise: Callable[[], Sequence[Any]],
        *,
        rare: bool = False,
    ) -> list[Any]:
        """Branch on a scalar. Each callable writes one arm, and returns its registers or pointers."""
        with self.if_(condition, rare=rare):
            first, first_block = then(), self.block
        with self.else_():
            second, second_block = otherwise(), self.block
        return self._merge(first, first_block, second, second_block)

    @contextmanager
    def loop(self, start: Index, stop: Index, step: Index = 1, carried: Sequence[Any] = ()) -> Iterator[Loop]:
        """Count like `range`. The step is positive, or a negative constant. Registers and pointers can be carried."""
        if not any(isinstance(limit, Register) for limit in (start, stop, step)):
            start = self.index(start)
        start, stop, step = unify(start, stop, step)
        goes_on = stop.__lt__ if step.known is not None and step.known < 0 else stop.__gt__
        body, done, before = self.fresh("loop"), self.fresh("done"), self.block
        entered = goes_on(start)
        if entered.known:
            self.jump(body)
        else:
            self.branch(entered, body, done)
        with self._cycle(body, [start, *carried]) as cycle:
            loop = Loop(cycle.carried[1:], cycle.carried[1:])
            loop.index = cycle.carried[0]
            yield loop
            cycle.next = [loop.index + step, *loop.next]
            self.branch(goes_on(cycle.next[0]), body, done)
        last = self.block
        self.start_block(done)
        loop.results = list(loop.next) if entered.known else self._merge(carried, before, loop.next, last)

    @contextmanager
    def while_(self, carried: Sequence[Any] = ()) -> Iterator[Loop]:
        """Repeat until `loop.exit_unless` is given a false condition. The results are that trip's `carried`."""
        body, done = self.fresh("while"), self.fresh("done")

        def exit_unless(condition: Register) -> None:
            rest = self.fresh("stay")
            self.branch(condition, rest, done)
            self.start_block(rest)

        self.jump(body)
        with self._cycle(body, carried) as loop:
            loop.exit_unless = exit_unless
            yield loop
            self.jump(body)
        self.start_block(done)
        loop.results = loop.carried

    @contextmanager
    def _cycle(self, label: str, initial: Sequence[Any]) -> Iterator[Loop]:
        """Start a block that is entered from the present one, and again from the one in which the context ends."""
        before = self.block
        self.start_block(label)
        position = len(self._lines)
        self._lines += [""] * len(initial)
        carried = [value.renamed("%" + self.fresh("v")) for value in initial]
        loop = Loop(carried, carried)
        yield loop
        for line, (phi, first, later) in enumerate(zip(carried, initial, loop.next, strict=True), position):
            self._lines[line] = f"  {phi} = phi {phi.type} [{first}, %{before}], [{later}, %{self.block}]"

    def _merge(self, first: Sequence[Any], first_block: str, second: Sequence[Any], second_block: str) -> list[Any]:
        return [
            x.renamed(self.define_value(f"phi {x.type} [{x}, %{first_block}], [{y}, %{second_block}]"))
            for x, y in zip(first, second, strict=True)
        ]


def _as_vector(kind: np.dtype | Vector) -> Vector:
    return kind if isinstance(kind, Vector) else Vector(np.dtype(kind), 1)
