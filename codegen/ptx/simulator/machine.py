"""Compiles the scheduler and kernels for the host, and runs launches on them."""

import contextlib
import ctypes
import functools
import mmap
from collections.abc import Sequence
from dataclasses import dataclass

import llvmlite.binding as llvm

from codegen.cache import cached
from codegen.llvm import binding
from codegen.ptx import assembly
from codegen.ptx.device import DeviceError, Launch
from codegen.ptx.simulator import translation
from codegen.ptx.simulator.fibers import context_switch
from codegen.ptx.simulator.memory import AddressMap
from codegen.ptx.simulator.scheduler import STACKS_BYTES, Fault, scheduler_text
from codegen.ptx.simulator.services import SERVICES, services_text

_LaunchFunction = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p, *[ctypes.c_int64] * 5)
_SCHEDULER_EXPORTS = (*SERVICES, "shared", "report", "stacks", "directory", "launch")

_FAULT_MESSAGES = {
    Fault.DIVERGED: "only some threads reach a barrier or a shuffle. This one is at",
    Fault.MISALIGNED: "misaligned access to {detail:#x} at",
    Fault.OUTSIDE_GLOBAL: "address {detail:#x} is outside every allocation at",
    Fault.OUTSIDE_SHARED: "an access at offset {detail} is outside the {shared_bytes} bytes of shared memory at",
    Fault.PARTIAL_SHUFFLE: "a shuffle needs a whole warp and a full mask at",
    Fault.STACK_OVERFLOW: "the thread's stack has overflowed at",
}


@dataclass(eq=False)
class HostKernel:
    """A kernel compiled for the host."""

    name: str
    parameters: int
    max_threads: int
    entry: int
    synchronises: bool
    library: llvm.ResourceTracker
    text: str
    """The module whose line numbers a fault reports."""


class Machine:
    """One scheduler, with its stacks and shared memory. It runs one launch at a time."""

    def __init__(self, addresses: AddressMap) -> None:
        self._addresses = addresses
        self._stacks = mmap.mmap(-1, STACKS_BYTES, mmap.MAP_PRIVATE)
        # Fibers touch only the tops of their stacks, and huge pages would make all the rest resident.
        with contextlib.suppress(AttributeError, OSError):
            self._stacks.madvise(mmap.MADV_NOHUGEPAGE)
        self._library = binding.link(_scheduler_object(), _SCHEDULER_EXPORTS)
        stacks = ctypes.addressof(ctypes.c_char.from_buffer(self._stacks))
        ctypes.c_void_p.from_address(self._library["stacks"]).value = stacks
        ctypes.c_void_p.from_address(self._library["directory"]).value = addresses.directory.ctypes.data
        self._launch = _LaunchFunction(self._library["launch"])

    def load(self, llvm_text: str, kernel_names: Sequence[str]) -> list[HostKernel]:
        with assembly.parse(llvm_text) as module:
            signatures = assembly.signatures(llvm_text, module, kernel_names)
            text = str(module)
        if not signatures:
            return []
        lines = text.split("\n")
        synchronising = translation.synchronising_functions(lines)
        # Most kernels in a test run once, on little data, so compiling them quickly matters most.
        code = _compile(translation.host_text(lines, signatures), optimise=False)
        imports = [(name, self._library[name]) for name in (*SERVICES, "shared")]
        library = binding.link(code, map(translation.entry_name, signatures), imports)
        return [
            HostKernel(
                name,
                signature.parameters,
                signature.max_threads,
                library[translation.entry_name(name)],
                name in synchronising,
                library,
                text,
            )
            for name, signature in signatures.items()
        ]

    def run(self, kernel: HostKernel, launch: Launch, arguments: bytes, reverse: bool) -> None:
        """Run a checked launch to its end, or raise `DeviceError` at its first fault."""
        dimensions = (launch.blocks, launch.threads, launch.shared_bytes)
        if fault := self._launch(kernel.entry, arguments, *dimensions, kernel.synchronises, reverse):
            raise DeviceError(self._describe(Fault(fault), kernel, launch))

    def _describe(self, fault: Fault, kernel: HostKernel, launch: Launch) -> str:
        block, thread, site, detail = (ctypes.c_int64 * 4).from_address(self._library["report"])[:]
        places = ["  the end of the kernel", *kernel.text.split("\n")]
        problem = _FAULT_MESSAGES[fault].format(detail=detail, shared_bytes=launch.shared_bytes)
        message = f"Kernel {kernel.name}, block {block}, thread {thread}: {problem}\n{places[abs(site)]}"
        if fault is Fault.DIVERGED:
            message += f"\nwhile earlier ones are at{' another' if site and detail else ''}\n{places[abs(detail)]}"
        return message


@functools.cache
def _scheduler_object() -> bytes:
    return _compile(scheduler_text(context_switch(llvm.get_process_triple())) + services_text(), optimise=True)


@functools.cache
def _host(level: int) -> llvm.TargetMachine:
    llvm.initialize_native_asmparser()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    features = llvm.get_host_cpu_features().flatten()
    return target.create_target_machine(llvm.get_host_cpu_name(), features, level, reloc="pic", codemodel="small")


def _compile(text: str, optimise: bool) -> bytes:
    processor = f"{llvm.get_process_triple()} {llvm.get_host_cpu_name()} {llvm.get_host_cpu_features().flatten()}"
    key = (text, binding.VERSIONS, processor, f"simulator, optimise={optimise}")
    return cached(key, lambda: _object_code(text, optimise))


def _object_code(text: str, optimise: bool) -> bytes:
    host = _host(2 if optimise else 0)
    with binding.parsed(text) as module:
        module.triple = host.triple
        module.data_layout = str(host.target_data)
        if optimise:
            builder = llvm.create_pass_builder(host, llvm.create_pipeline_tuning_options(speed_level=1))
            builder.getModulePassManager().run(module, builder)
        return host.emit_object(module)
