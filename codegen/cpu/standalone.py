"""A program as an object file with one C function, which needs only the C library and runs on the calling thread.

Each argument of a task is stored as a number and the index of a *base*: an address that is known only in a call. The
function adds the two, and then walks the tasks as the runtime does. It keeps no state, so threads may call it at once.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import llvmlite.binding as llvm
import numpy as np

from codegen.cpu import objects
from codegen.cpu.backend import emit_schedule
from codegen.cpu.host import Host
from codegen.cpu.plan import Work
from codegen.cpu.routines import new_module
from codegen.cpu.rows import tuning
from codegen.cpu.runtime.runner import jump_distance
from codegen.cpu.runtime.system import flush_denormals, read_field, set_float_mode, stack_slots
from codegen.cpu.task import ALIGNMENT, ENTRY, Address, Argument, Routine, Slot
from codegen.ir import Check, Program
from codegen.kernels import Buffer, Window
from codegen.llvm.binding import lock
from codegen.llvm.builder import BOOL, I32, I64, U8, Function, Pointer, PointerTo
from codegen.passes.pipeline import schedule
from codegen.sizes import round_up

MOST_STACK_BYTES = 32 << 10
"""A call that needs more working memory takes it from the heap."""
OUT_OF_MEMORY = -1


class ObjectFile(NamedTuple):
    code: bytes
    checks: tuple[Check, ...]
    """The function returns 0, `OUT_OF_MEMORY`, or the number of the first of these that failed, counted from 1."""
    working_bytes: int


def compile_object(program: Program, name: str, host: Host) -> ObjectFile:
    """`int name(feeds..., results...)`, each a pointer. The program must have no state."""
    scheduled = schedule(program, tuning(host))
    work = emit_schedule(scheduled, host)
    tables = _Tables(work)
    text = _link(_driver(work, tables, name, host), work.routines)
    return ObjectFile(objects.object_code(text, host), scheduled.program.checks, tables.working_bytes)


class _Tables:
    """Working memory holds the arena, then the scratch, then the arguments."""

    def __init__(self, work: Work) -> None:
        self.offsets, arena_bytes = work.lay_out_temporaries()
        named: list[Hashable] = ["nothing", "constants", "working", *work.passed, *work.routines]
        self.bases = {base: number for number, base in enumerate(named)}
        self.constants = bytearray()
        self.arguments: list[tuple[int, int]] = []
        self.scratch_at = round_up(arena_bytes, ALIGNMENT)
        self.arguments_at = self.scratch_at + work.scratch_bytes
        self._starts = work.first_arguments()
        self.steps: list[tuple[int, ...]] = []
        for task in work.steps:
            self.steps.append((self.bases[task.routine], len(self.arguments), task.chunks, *(task.jump or (0, 0))))
            self.arguments += map(self._locate, task.arguments)
        self.working_bytes = self.arguments_at + round_up(8 * len(self.arguments), ALIGNMENT)

    def _locate(self, argument: Argument) -> tuple[int, int]:
        if isinstance(argument, Routine):
            return self.bases[argument], 0
        if isinstance(argument, Slot):
            return self.bases["working"], self.arguments_at + 8 * (self._starts[argument.task] + argument.position)
        if not isinstance(argument, Address):
            return self.bases["nothing"], argument
        if isinstance(argument.buffer, Window):
            return self.bases["nothing"], 0
        buffer, offset = argument.buffer, argument.offset * argument.buffer.dtype.itemsize
        if buffer in self.bases:
            return self.bases[buffer], offset
        base = "working" if buffer.data is None else "constants"
        return self.bases[base], self._offset_of(buffer) + offset

    def _offset_of(self, buffer: Buffer) -> int:
        if buffer not in self.offsets and buffer.data is not None:
            self.offsets[buffer] = len(self.constants)
            self.constants += buffer.data.tobytes().ljust(round_up(buffer.nbytes, ALIGNMENT), b"\0")
        return self.offsets[buffer]


def _driver(work: Work, tables: _Tables, name: str, host: Host) -> str:
    function = Function(new_module(host), [PointerTo(U8)] * len(work.passed), I32)
    bases = stack_slots(function, len(tables.bases))
    on_heap = tables.working_bytes > MOST_STACK_BYTES
    if on_heap:
        block = function.call("malloc", [function.constant(tables.working_bytes + ALIGNMENT)], I64)
        with function.if_(block == 0):
            function.ret(function.constant(OUT_OF_MEMORY, I32))
        working = function.pointer_at((block + (ALIGNMENT - 1)) & -ALIGNMENT)
    else:
        working = Pointer(function, function.define_value(f"alloca i8, i64 {tables.working_bytes}, align {ALIGNMENT}"))

    routines = [Pointer(function, f"@{_routine_name(number)}") for number in range(len(work.routines))]
    for routine in routines:
        function.module.declare(routine.text[1:], "void", ["ptr", "i64", "ptr"])
    bases.store(function.constant(0))
    constants = _table(function, "constants", bytes(tables.constants))
    for number, base in enumerate([constants, working, *function.parameters, *routines], 1):
        bases.store_pointer(number, base)

    arguments = (working + tables.arguments_at).view(I64)
    pairs = _table(function, "arguments", np.array(tables.arguments, np.int64).tobytes()).view(I64)
    with function.loop(0, len(tables.arguments)) as loop:
        pair = pairs + loop.index * 2
        (arguments + loop.index).store((bases + pair.load()).load() + read_field(pair, 1))

    mode = flush_denormals(function, host)
    steps = _table(function, "steps", np.array(tables.steps, np.int64).tobytes()).view(I64)
    with function.while_([function.constant(0)]) as loop:
        (position,) = loop.carried
        loop.exit_unless(position < len(tables.steps))
        step = steps + position * 5
        routine, own_arguments = bases.load_pointer(step.load()), arguments + read_field(step, 1)
        with function.loop(0, read_field(step, 2)) as chunks:
            function.call(routine, [own_arguments, chunks.index, working + tables.scratch_at])
        loop.next = [position + 1 + jump_distance(own_arguments, read_field(step, 3), read_field(step, 4))]
    set_float_mode(function, host, mode)

    status = function.constant(0, I32)
    if work.verdicts is not None:
        verdicts = (working + tables.offsets[work.verdicts]).view(BOOL)
        for position in reversed(range(work.verdicts.size)):
            status = function.select((verdicts + position).load(), status, position + 1)
    if on_heap:
        function.call("free", [block])
    function.ret(status)
    function.export(name)
    return str(function.module)


def _table(function: Function, name: str, content: bytes) -> Pointer:
    letters = "\\" + content.hex("\\") if content else ""
    function.module.add(f'@table.{name} = private constant [{len(content)} x i8] c"{letters}", align {ALIGNMENT}')
    return Pointer(function, f"@table.{name}")


def _routine_name(number: int) -> str:
    return f"routine.{number}"


def _link(driver: str, routines: Sequence[Routine]) -> str:
    """One module, in which only the driver's function is visible."""
    with lock, llvm.create_context() as context, llvm.parse_assembly(driver, context) as whole:
        for number, routine in enumerate(routines):
            part = llvm.parse_assembly(routine.text, context)
            part.get_function(ENTRY).name = _routine_name(number)
            whole.link_in(part)
            whole.get_function(_routine_name(number)).linkage = llvm.Linkage.internal
        return str(whole)
