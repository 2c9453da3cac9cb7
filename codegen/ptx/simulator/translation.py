"""Turns the text of GPU kernels into text for the host, in which the scheduler stands for the card."""

import re
from collections.abc import Iterator, Mapping

from codegen.ptx.assembly import Signature
from codegen.ptx.simulator.services import SERVICES

_NAME = r'(?:[-\w$.]+|"[^"]*")'
_DEFINITION = re.compile(rf"define [^@]*@({_NAME})\(")
_CALLEE = re.compile(rf"\bcall [^@]*@({_NAME})\(")
_SYNCHRONISING = ("llvm.nvvm.barrier", "llvm.nvvm.shfl", "llvm.nvvm.vote")
_INTRINSIC_CALLS = tuple(
    (re.compile(pattern), service)
    for pattern, service in (
        (r"@llvm\.nvvm\.read\.ptx\.sreg\.(\w+)\.x\(", r"@simulator.\1("),
        (r"@llvm\.nvvm\.shfl\.sync\.(\w+)\.i32\(", r"@simulator.\1(i64 {site}, "),
        (r"@llvm\.nvvm\.vote\.ballot\.sync\(", "@simulator.ballot(i64 {site}, "),
        (r"@llvm\.nvvm\.barrier.*", "@simulator.wait(i64 {site})"),
        (r"@llvm\.nvvm\.cp\.async\.cg\.shared\.global\.16\(", "@simulator.start_copy(i64 {site}, "),
        (r"@llvm\.nvvm\.cp\.async\.wait\.all\(", "@simulator.finish_copies("),
    )
)
_ACCESS = re.compile(
    r"(?:= load|^  store) (?:volatile )?(?:<(?P<lanes>\d+) x )?(?P<element>i\d+|half|float|double|ptr)\b"
    r".*?, (?P<pointer>ptr (?:addrspace\((?P<space>[13])\) |(?!addrspace\()).*), align (?P<alignment>\d+)"
)
_BITS = {"half": 16, "float": 32, "double": 64, "ptr": 64}
_CHECKS = {"1": "check_global", "3": "check_shared", None: "check_generic"}


def entry_name(kernel_name: str) -> str:
    """The host function that runs one thread of a kernel, given a pointer to its arguments."""
    return f"simulator.enter.{kernel_name}"


def host_text(lines: list[str], kernels: Mapping[str, Signature]) -> str:
    """Translate a module, given as the lines that LLVM prints for it."""
    translated = [new for site, line in enumerate(lines, 1) for new in _translate(line, site)]
    declarations = [f"declare {result} @{name}({parameters})" for name, (result, parameters) in SERVICES.items()]
    entries = [line for name, signature in kernels.items() for line in _entry(name, signature.parameters)]
    return "\n".join(translated + declarations + entries)


def synchronising_functions(lines: list[str]) -> set[str]:
    """The functions that can reach a barrier or a shuffle."""
    callers: dict[str, set[str]] = {}
    function = ""
    for line in lines:
        if definition := _DEFINITION.match(line):
            function = definition[1]
        elif "call " in line and (callee := _CALLEE.search(line)):
            callers.setdefault(callee[1], set()).add(function)
    pending = [name for name in callers if name.startswith(_SYNCHRONISING)]
    found: set[str] = set()
    while pending:
        new = callers.get(pending.pop(), set()) - found
        found |= new
        pending += new
    return found


def _translate(line: str, site: int) -> Iterator[str]:
    if line.startswith("define "):
        yield line.replace(" ptx_kernel ", " ", 1)
    elif "@llvm.nvvm." in line:
        if line.startswith("declare "):
            return
        for call, service in _INTRINSIC_CALLS:
            line = call.sub(service.format(site=site), line)
        yield line
    else:
        if ", align " in line and (access := _ACCESS.search(line)):
            bits = _BITS.get(access["element"]) or int(access["element"][1:])
            extent = (int(access["lanes"] or 1) * bits - 1) // 8
            operands = f"{access['pointer']}, i64 {extent}, i64 {access['alignment']}, i64 {site}"
            yield f"  call void @simulator.{_CHECKS[access['space']]}({operands})"
        yield line


def _entry(kernel_name: str, parameters: int) -> Iterator[str]:
    yield f"define void @{entry_name(kernel_name)}(ptr %arguments) {{"
    for index in range(parameters):
        yield f"  %slot{index} = getelementptr i64, ptr %arguments, i64 {index}"
        yield f"  %argument{index} = load i64, ptr %slot{index}"
    yield f"  call void @{kernel_name}({', '.join(f'i64 %argument{index}' for index in range(parameters))})"
    yield "  ret void"
    yield "}"
