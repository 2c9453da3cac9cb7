"""The disk cache of compiled code."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from codegen import cache


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPHDIFF_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def entries(folder):
    return sorted(folder.glob("*/*.kernel"))


def test_a_key_is_built_once_and_every_part_of_it_counts():
    assert cache.cached(["ab", "c"], lambda: b"first") == b"first"
    assert cache.cached(["ab", "c"], lambda: b"second") == b"first"
    assert cache.cached(["a", "bc"], lambda: b"third") == b"third"


@pytest.mark.parametrize("damage", [lambda stored: b"", lambda stored: stored[:-1], lambda stored: stored[:-1] + b"?"])
def test_a_damaged_entry_is_rebuilt(folder, damage):
    cache.cached(["key"], lambda: b"old")
    (entry,) = entries(folder)
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.cached(["key"], lambda: b"new") == b"new"
    assert cache.cached(["key"], lambda: b"newer") == b"new"


def test_an_entry_under_the_wrong_name_is_rebuilt(folder):
    cache.cached(["one"], lambda: b"1")
    (first,) = entries(folder)
    cache.cached(["two"], lambda: b"2")
    (second,) = set(entries(folder)) - {first}
    second.write_bytes(first.read_bytes())
    assert cache.cached(["two"], lambda: b"2") == b"2"


def test_a_folder_that_cannot_be_made_only_costs_time(folder):
    folder.write_text("a file is in the way")
    assert [cache.cached(["key"], lambda n=n: bytes([n])) for n in range(2)] == [b"\0", b"\1"]


def test_a_write_that_fails_leaves_nothing_behind(folder):
    cache.cached(["key"], lambda: b"old")
    (entry,) = entries(folder)
    entry.unlink()
    entry.mkdir()
    assert cache.cached(["key"], lambda: b"new") == b"new"
    assert entries(folder) == [entry]


def test_the_least_recently_used_entries_go_first(folder, monkeypatch):
    monkeypatch.setattr(cache, "_SHELVES", 1)
    monkeypatch.setattr(cache, "SHELF_BYTES", 35_000)
    for name in "abc":
        cache.cached([name], lambda: bytes(10_000))
    for entry in entries(folder):
        os.utime(entry, (1, 1))
    for name in "acd":
        cache.cached([name], lambda: bytes(10_000))
    assert len(entries(folder)) == 3
    assert [len(cache.cached([name], bytes)) for name in "acdb"] == [10_000, 10_000, 10_000, 0]


def test_concurrent_writers_leave_one_whole_entry(folder):
    content = os.urandom(1 << 20)
    with ThreadPoolExecutor(8) as writers:
        assert set(writers.map(lambda _: cache.cached(["key"], lambda: content), range(16))) == {content}
    assert len(entries(folder)) == 1
    assert cache.cached(["key"], bytes) == content


PROGRAM = """
import sys
import numpy as np
from codegen import ir
from codegen.cpu import jit
from codegen.cpu.backend import CpuBackend

if sys.argv[1] == "forbid":
    jit.joint_object_code = None
x = ir.placeholder("f4", (100,))
(total,) = CpuBackend().compile(ir.Program((x,), (ir.reduce("add", x * x),)), [])(np.arange(100, dtype="f4"))
print(total)
"""


def test_a_second_process_compiles_nothing(request):
    for mode in "allow", "forbid":
        printed = subprocess.check_output([sys.executable, "-c", PROGRAM, mode], cwd=request.config.rootpath, text=True)
        assert printed == "328350.0\n"
