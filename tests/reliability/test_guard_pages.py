"""The guard pages themselves. `GRAPHDIFF_TEST_GUARDS=1` puts every other test between them."""

import signal
import subprocess

import pytest

STRAY = """
from codegen.cpu import backend
from codegen.cpu.task import Address
from tests.support.guard_pages import guard_pages

def emit_schedule(*arguments, emit=backend.emit_schedule):
    work = emit(*arguments)
    for task in work.tasks:
        task.arguments = [
            x._replace(offset=x.offset + {shift}) if isinstance(x, Address) and x.buffer.kind == {kind!r} else x
            for x in task.arguments
        ]
    return work

backend.emit_schedule, x = emit_schedule, tf.placeholder(tf.float32, [32])
with guard_pages(), tf.device("/cpu:0"):
    print(tf.Session().run(tf.cumsum(tf.cumsum(x)[::-1]), {{x: np.ones(32)}})[-1])
"""


@pytest.mark.parametrize(("kind", "shift"), [("feed", 1), ("feed", -1), ("result", 1), ("temporary", -1)])
def test_an_access_one_element_outside_a_buffer_is_a_crash(run_script, kind, shift):
    with pytest.raises(subprocess.CalledProcessError) as raised:
        run_script(STRAY.format(kind=kind, shift=shift))
    assert -raised.value.returncode in (signal.SIGSEGV, signal.SIGBUS)


def test_the_same_program_runs_when_nothing_strays(run_script):
    assert run_script(STRAY.format(kind="feed", shift=0)) == ["528.0"]


SCRATCH = """
from codegen.cpu.host import current_host
from codegen.cpu.plan import Work
from codegen.cpu.routines import end, new_entry
from codegen.cpu.task import Task
from tests.support.guard_pages import FencedPlan

host = current_host()
function = new_entry(host)
table, _, scratch = function.parameters
# Only the workers write, and the caller waits in its chunk for long enough that they do.
with function.if_(function.call("pthread_self", [], np.dtype("i8")) != threading.get_ident()):
    (scratch + table.load()).store(function.constant(0, "u1"))
function.call("usleep", [function.constant(100_000, "i4")])
routine = end(function, "poke")
tasks = [Task(routine, [0], scratch_bytes=1 << 16), Task(routine, [{position}], 8, True, scratch_bytes=128)]
print(FencedPlan(Work(tasks), host, 4, {at_end}).run())
"""


@pytest.mark.parametrize(("position", "at_end"), [(128, True), (-1, False)])
def test_a_worker_that_leaves_its_task_s_scratch_crashes_although_another_task_has_more(run_script, position, at_end):
    with pytest.raises(subprocess.CalledProcessError) as raised:
        run_script(SCRATCH.format(position=position, at_end=at_end))
    assert -raised.value.returncode in (signal.SIGSEGV, signal.SIGBUS)


def test_a_worker_may_use_all_of_its_scratch(run_script):
    assert run_script(SCRATCH.format(position=127, at_end=True)) == ["0"]
