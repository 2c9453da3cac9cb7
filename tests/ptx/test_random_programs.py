"""Random programs on the GPU against the interpreter, and through NVIDIA's assembler."""

import pytest

from codegen.ptx.backend import GpuBackend, explain
from tests.support.agreement import assert_backend_agrees
from tests.support.gpu_kernels import assemble
from tests.support.random_programs import random_program
from tests.support.random_rows import random_row_program


@pytest.mark.parametrize("seed", range(40))
def test_random_programs_agree_with_the_interpreter(device, seed):
    assert_backend_agrees(GpuBackend(device), random_program(seed))


@pytest.mark.parametrize("seed", range(24))
def test_random_row_wise_programs_agree_with_the_interpreter(device, seed):
    before = device.launches
    assert_backend_agrees(GpuBackend(device), random_row_program(seed, mixes_rows=seed % 3 == 0))
    assert device.launches > before


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
@pytest.mark.parametrize("generate", [random_program, random_row_program])
@pytest.mark.parametrize("seed", range(4))
def test_random_programs_assemble(generate, seed, architecture, tmp_path):
    ptx = explain(generate(seed).program, architecture).asm
    assert assemble(ptx, architecture, tmp_path).count("Compiling entry function") == ptx.count(".entry") > 0
