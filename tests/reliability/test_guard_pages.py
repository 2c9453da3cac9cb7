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
