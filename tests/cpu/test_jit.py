"""Compiling routines in bundles, on several threads."""

import ctypes
import subprocess
import sys
import threading

import pytest

from codegen import cache
from codegen.cpu import jit
from codegen.cpu.host import current_host

HOST = current_host()


@pytest.fixture(autouse=True)
def empty_caches(tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPHDIFF_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(jit, "loaded", type(jit.loaded)())


def returning(number):
    """Every such routine has a function and a constant of the same names."""
    return f"""
        @number = internal constant i64 {number}
        define internal i64 @inner() {{ %n = load volatile i64, ptr @number ret i64 %n }}
        define i64 @entry() {{ %n = call i64 @inner() ret i64 %n }}
    """


def answers(numbers, threads=1):
    codes = jit.load(map(returning, numbers), HOST, threads)
    return [ctypes.CFUNCTYPE(ctypes.c_int64)(codes[returning(n)].address)() for n in numbers]


@pytest.mark.parametrize("threads", [1, 3, 64])
def test_routines_in_a_bundle_keep_their_own_functions(threads):
    assert answers([*range(30), 3], threads) == [*range(30), 3]
    assert len(cache.entries()) == 30


def test_part_of_a_bundle_is_read_from_disk(monkeypatch):
    answers(range(20))
    monkeypatch.setattr(jit, "joint_object_code", None)
    jit.loaded.clear()
    assert answers([7, 12]) == [7, 12]
    assert answers(range(20)) == [*range(20)]


def test_the_least_recently_used_code_is_dropped(monkeypatch):
    monkeypatch.setattr(jit, "MOST_UNUSED_ROUTINES", 3)
    assert answers(range(5)) == [*range(5)]
    for number in 5, 6, 7, 5, 8:
        answers([number])
    assert [text for text, _ in jit.loaded] == [*map(returning, [7, 5, 8])]


def test_a_failure_reaches_the_caller_and_loses_nothing():
    answers([0])
    threads = threading.active_count()
    with pytest.raises(RuntimeError, match="parsing"):
        jit.load(["not a module", *map(returning, range(8))], HOST, 4)
    assert threading.active_count() == threads
    assert (returning(0), HOST) in jit.loaded
    assert answers(range(8), 4) == [*range(8)]


def test_a_program_can_compile_as_it_exits(request):
    program = """if True:
        import atexit, graphdiff as tf
        x = tf.placeholder(tf.float32, [2])
        session = tf.Session(config=tf.ConfigProto(intra_op_parallelism_threads=2))
        session.run(x + 1, {x: [1, 2]})
        atexit.register(lambda: print(*session.run([tf.reduce_sum(x), tf.cumsum(x)], {x: [1, 2]})))
    """
    assert subprocess.check_output([sys.executable, "-c", program], cwd=request.config.rootpath) == b"3.0 [1. 3.]\n"
