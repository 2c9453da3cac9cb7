"""The whole CPU back end against the interpreter."""

import dataclasses

import pytest

from codegen.cpu import objects
from codegen.cpu.backend import CpuBackend
from codegen.cpu.host import PROCESSORS, named_host
from codegen.cpu.runtime.runner import runtime_text
from tests.support.accesses import hosts
from tests.support.agreement import assert_backend_agrees
from tests.support.random_programs import random_program
from tests.support.random_rows import random_row_program


@pytest.mark.parametrize("seed", range(48))
def test_random_program_agrees_with_the_interpreter(seed):
    host = list(hosts().values())[seed % 3]
    assert_backend_agrees(CpuBackend(1 + seed % 4, host), random_program(seed))


@pytest.mark.parametrize("seed", range(18))
def test_programs_that_are_row_wise_or_only_look_so(seed):
    host = dataclasses.replace(list(hosts().values())[seed % 3], l2_bytes=1 << (14, 20)[seed // 3 % 2], cores=1 + seed)
    assert_backend_agrees(CpuBackend(1 + seed % 4, host), random_row_program(seed, mixes_rows=seed % 2))


@pytest.mark.parametrize("seed", range(100, 108))
def test_the_oldest_processor_agrees_too(seed, monkeypatch):
    monkeypatch.setenv("GRAPHDIFF_CPU", "x86-64" if hosts()["native"].is_x86 else "neon")
    backend = CpuBackend(2)
    assert backend.host.vector_bytes == 16
    assert_backend_agrees(backend, random_program(seed))


@pytest.mark.parametrize(("name", "register"), [("skylake-avx512", "%zmm"), ("haswell", "%ymm"), ("neon", ".4s")])
def test_other_processors_get_code_for_their_own_registers(name, register):
    backend = CpuBackend(2, named_host(name))
    listings = [backend.explain(random_program(seed, dtypes=["f4", "i4", "?"]).program) for seed in range(4)]
    assert register in "".join(listing.asm for listing in listings)


@pytest.mark.parametrize("name", PROCESSORS)
def test_the_runtime_sets_the_float_mode_on_every_processor(name):
    host = named_host(name)
    assert ("ldmxcsr" if host.is_x86 else "fpcr") in objects.assembly(runtime_text(host), host).lower()
