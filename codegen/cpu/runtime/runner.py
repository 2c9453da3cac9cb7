"""Runs a plan, as a built-in function of Python: through ctypes, passing the arrays would cost more than a small run.

It uses only CPython's stable ABI.
"""

import ctypes
from collections.abc import Callable
from functools import cache

from codegen.cpu import jit
from codegen.cpu.host import Host
from codegen.cpu.routines import new_module
from codegen.cpu.runtime.layout import Plan, Pool, Status, Step
from codegen.cpu.runtime.pool import define_run_step
from codegen.cpu.runtime.system import NEVER, flush_denormals, now, read_field, set_float_mode, stack_slots
from codegen.cpu.task import ENTRY
from codegen.llvm.builder import BOOL, I32, I64, Function, Module, Pointer, PointerTo, Register

_NANOSECONDS_BETWEEN_SIGNAL_CHECKS = 100_000_000
_STEPS_BETWEEN_CLOCK_READINGS = 256
_METH_FASTCALL = 0x80
_PY_BUFFER_FIELDS, _PY_BUFFER_LENGTH = 10, 2
_RECORD = PointerTo(I64)


class _MethodDefinition(ctypes.Structure):
    _fields_ = [
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("documentation", ctypes.c_char_p),
    ]


_new_builtin = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


def runner(plan_address: int, host: Host) -> Callable[..., int]:
    """A function that takes the plan's feeds and results, and returns a `Status`. The plan must outlive it."""
    return _new_builtin(ctypes.addressof(_method(host)), plan_address, None)


@cache
def _method(host: Host) -> _MethodDefinition:
    (code,) = jit.load([runtime_text(host)], host).values()
    definition = _MethodDefinition(b"run_plan", code.address, _METH_FASTCALL, None)
    # Never freed: workers run this code, and built-in functions read their definition, until the process ends.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((definition, code)))
    return definition


@cache
def runtime_text(host: Host) -> str:
    module = new_module(host)
    bind, run = _define_bind(module), _define_run(module, host)
    function = Function(module, [I64, _RECORD, I64], I64)
    plan_object, arrays, count = function.parameters
    plan = function.pointer_at(function.call("PyLong_AsVoidPtr", [plan_object], I64), I64)
    pool = plan.load_pointer(Plan.POOL, I64)
    # Python runs signal handlers on the main thread only.
    on_main_thread = function.call("pthread_self", [], I64) == read_field(pool, Pool.MAIN_THREAD)
    with function.if_(on_main_thread):
        (pool + Pool.MAIN_THREAD_RUNS).store(read_field(pool, Pool.MAIN_THREAD_RUNS) + 1)

    with function.while_([on_main_thread & (read_field(plan, Plan.INTERRUPTIBLE) != 0)]) as attempts:
        bound = function.call(bind, [plan, arrays, count], I64)
        (status,) = function.choose(
            bound == Status.DONE, lambda: [function.call(run, [plan, *attempts.carried], I64)], lambda: [bound]
        )
        # A handler that started a run may have reused this plan, or changed its variables. Nothing is committed yet,
        # so the run starts again, and this time hears no signals, so that it ends.
        attempts.exit_unless(status == Status.DISTURBED)
        attempts.next = [function.constant(False, BOOL)]
    with function.if_(status == Status.RAISED):
        function.ret(function.constant(0))
    function.ret(function.call("PyLong_FromLongLong", [status], I64))
    function.export(ENTRY)
    return str(module)


def _define_bind(module: Module) -> str:
    """Points the plan's arguments at this run's arrays."""
    function = Function(module, [_RECORD, _RECORD, I64], I64)
    plan, arrays, count = function.parameters
    view = stack_slots(function, _PY_BUFFER_FIELDS)
    with function.if_(count != read_field(plan, Plan.ARRAY_COUNT)):
        function.ret(function.constant(Status.WRONG_ARRAYS))
    with function.loop(0, count, carried=[plan.load_pointer(Plan.PATCHES, I64)]) as each_array:
        array = arrays.load_pointer(each_array.index)
        expected = plan.load_pointer(Plan.ARRAYS, I64) + each_array.index * 2
        with function.if_(function.call("PyObject_GetBuffer", [array, view, function.constant(0, I32)], I32) != 0):
            function.ret(function.constant(Status.RAISED))
        data, length = view.load(), read_field(view, _PY_BUFFER_LENGTH)
        function.call("PyBuffer_Release", [view])
        with function.if_(length != expected.load()):
            function.ret(function.constant(Status.WRONG_ARRAYS))
        with function.loop(0, read_field(expected, 1), carried=each_array.carried) as each_patch:
            (patch,) = each_patch.carried
            patch.load_pointer(0, I64).store(data + read_field(patch, 1))
            each_patch.next = [patch + 2]
        each_array.next = each_patch.results
    function.ret(function.constant(Status.DONE))
    return function.export("bind_arrays", "internal")


def _define_run(module: Module, host: Host) -> str:
    """Runs the steps without the GIL, which it takes back now and then to let signal handlers run."""
    run_step = define_run_step(module, host)
    advance, conclude = _define_advance(module, run_step), _define_conclude(module, run_step)
    function = Function(module, [_RECORD, BOOL], I64)
    plan, hears_signals = function.parameters
    progress = stack_slots(function, 2)
    progress.store(function.constant(0, I64, 2))
    pool = plan.load_pointer(Plan.POOL, I64)
    with function.while_():
        thread_state = function.call("PyEval_SaveThread", [], I64)
        mode = flush_denormals(function, host)
        (deadline,) = function.choose(
            hears_signals,
            lambda: [now(function) + _NANOSECONDS_BETWEEN_SIGNAL_CHECKS],
            lambda: [function.constant(NEVER)],
        )
        finished = function.call(advance, [plan, progress, deadline], BOOL)
        (status,) = function.choose(
            finished, lambda: [function.call(conclude, [plan], I64)], lambda: [function.constant(Status.DONE)]
        )
        set_float_mode(function, host, mode)
        function.call("PyEval_RestoreThread", [thread_state])
        with function.if_(finished):
            function.ret(status)

        runs = read_field(pool, Pool.MAIN_THREAD_RUNS)
        with function.if_(function.call("PyErr_CheckSignals", [], I32) != 0):
            function.ret(function.constant(Status.RAISED))
        with function.if_(read_field(pool, Pool.MAIN_THREAD_RUNS) != runs):
            function.ret(function.constant(Status.DISTURBED))
    return function.export("run_plan", "internal")


def _define_advance(module: Module, run_step: str) -> str:
    """`progress` holds a step, and whether it has begun. Returns whether the run reached the commit in time."""
    function = Function(module, [_RECORD, _RECORD, I64], BOOL)
    plan, progress, deadline = function.parameters
    with function.while_([progress.load(), read_field(progress, 1), function.constant(1)]) as loop:
        number, has_begun, count = loop.carried
        loop.exit_unless(number < read_field(plan, Plan.FIRST_COMMIT))
        step = _step(plan, number)
        function.call(run_step, [plan, step, has_begun, deadline])
        following, is_parallel = number + 1 + _jump(step), read_field(step, Step.PARALLEL) != 0
        timed = (deadline != NEVER) & (is_parallel | (count % _STEPS_BETWEEN_CLOCK_READINGS == 0))
        with function.if_(timed), function.if_(now(function) >= deadline):
            progress.store(function.select(is_parallel, number, following))
            (progress + 1).store(is_parallel.cast(I64))
            function.ret(function.constant(False, BOOL))
        loop.next = [following, function.constant(0), count + 1]
    function.ret(function.constant(True, BOOL))
    return function.export("advance", "internal")


def _define_conclude(module: Module, run_step: str) -> str:
    """Commits, if every check holds. Nothing interrupts that."""
    function = Function(module, [_RECORD], I64)
    (plan,) = function.parameters
    verdicts = plan.load_pointer(Plan.VERDICTS, BOOL)
    with function.loop(0, read_field(plan, Plan.VERDICT_COUNT)) as loop, function.if_(~(verdicts + loop.index).load()):
        function.ret(loop.index + 1)
    with function.loop(read_field(plan, Plan.FIRST_COMMIT), read_field(plan, Plan.STEP_COUNT)) as loop:
        function.call(run_step, [plan, _step(plan, loop.index), function.constant(0), function.constant(NEVER)])
    function.ret(function.constant(Status.DONE))
    return function.export("conclude", "internal")


def _step(plan: Pointer, number: Register) -> Pointer:
    return plan.load_pointer(Plan.STEPS, I64) + number * len(Step)


def _jump(step: Pointer) -> Register:
    fields = read_field(step, Step.JUMP), read_field(step, Step.JUMPS_IF_ZERO)
    return jump_distance(step.load_pointer(Step.ARGUMENTS, I64), *fields)


def jump_distance(arguments: Pointer, distance: Register, if_zero: Register) -> Register:
    """How many steps are skipped after a task."""
    function = arguments.function

    def if_taken() -> list[Register]:
        is_zero = arguments.load_pointer(0, I64).load() == 0
        # A real branch lets the processor run ahead into the next step.
        return function.choose(is_zero.cast(I64) == if_zero, lambda: [distance], lambda: [distance.like(0)])

    return function.choose(distance != 0, if_taken, lambda: [distance])[0]
