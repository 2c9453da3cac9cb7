"""Every function compiles for machines other than this one, and needs no library there."""

import re
import subprocess
import sys
from importlib.metadata import files

import pytest

from codegen.llvm.builder import Module, Target
from tests.support.llvm import DTYPES, elementwise_function, signatures

# An error in one of LLVM's back ends ends the process.
COMPILE = """
import sys
import llvmlite.binding as llvm

llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()
triple, cpu = sys.argv[1:]
machine = llvm.Target.from_triple(triple).create_target_machine(cpu=cpu, codemodel="default")
module = llvm.parse_assembly(sys.stdin.read())
module.triple, module.data_layout = triple, str(machine.target_data)
module.verify()
print(machine.emit_assembly(module))
"""


def assembly(triple, cpu, target, lanes, convention=""):
    module = Module(target)
    for number, case in enumerate(case for dtype in DTYPES for case in signatures(dtype)):
        elementwise_function(module, *case, lanes, convention).export(f"case{number}")
    command = [sys.executable, "-c", COMPILE, triple, cpu]
    process = subprocess.run(command, input=str(module), capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.mark.parametrize(
    ("triple", "cpu", "target", "lanes"),
    [
        ("x86_64-linux-gnu", "x86-64", Target(fma=False, rounding=False), 4),
        ("x86_64-linux-gnu", "skylake-avx512", Target(fma=True, rounding=True), 16),
        ("aarch64-linux-gnu", "generic", Target(fma=True, rounding=True), 4),
    ],
)
def test_cpus_call_only_our_own_functions(triple, cpu, target, lanes):
    text = assembly(triple, cpu, target, lanes)
    called = set(re.findall(r"^\s+(?:callq|jmp|bl|b)\s+([^.\s]\S*)", text, re.MULTILINE))
    assert called
    assert called <= set(re.findall(r"^(\w+):", text, re.MULTILINE))


@pytest.mark.skipif(sys.platform != "linux", reason="ptxas is installed only on Linux")
def test_ptx_assembles(tmp_path):
    text = assembly("nvptx64-nvidia-cuda", "sm_75", Target(fma=True, rounding=True), 1, "ptx_kernel")
    # Any of these could round differently from a CPU.
    assert not re.search(r"\.extern|\.approx|\.ftz|div\.full|\b(add|sub|mul)\.f(32|64)", text)
    (tmp_path / "all.ptx").write_text(text)
    ptxas = next(path.locate() for path in files("nvidia-cuda-nvcc") if path.name == "ptxas")
    subprocess.run([ptxas, "-arch=sm_75", "-O1", "all.ptx"], cwd=tmp_path, check=True)
