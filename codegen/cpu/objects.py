"""From LLVM IR text to object code and assembly for a host."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import llvmlite.binding as llvm

from codegen.cpu.host import Host
from codegen.cpu.task import ENTRY
from codegen.llvm.binding import VERSIONS, emit_object, parsed

_TARGET_OPTIONS = {"opt": 2, "reloc": "pic", "codemodel": "small"}


def cache_key(text: str, host: Host) -> tuple[str, ...]:
    """Everything that shapes a routine's code."""
    return text, VERSIONS, host.triple, host.cpu, host.features, repr(_TARGET_OPTIONS)


def object_code(text: str, host: Host) -> bytes:
    with parsed(text) as module, _machine_for(module, host) as machine:
        return machine.emit_object(module)


def assembly(text: str, host: Host) -> str:
    with parsed(text) as module, _machine_for(module, host) as machine:
        return machine.emit_assembly(module)


def joint_object_code(texts: Mapping[str, str], host: Host) -> bytes:
    """One object for several routines, each with its key for the name of its entry.

    Several threads may be in here at once, while whoever started them holds `binding.lock`.
    """
    with llvm.create_context() as context, llvm.parse_assembly("", context) as joint:
        for symbol, text in texts.items():
            with llvm.parse_assembly(text, context) as module:
                module.get_function(ENTRY).name = symbol
                joint.link_in(module)
        joint.verify()
        with _machine_for(joint, host) as machine:
            return emit_object(machine, joint)


@contextmanager
def _machine_for(module: llvm.ModuleRef, host: Host) -> Iterator[llvm.TargetMachine]:
    """A machine of the module's own, since threads cannot share one."""
    target = llvm.Target.from_triple(host.triple)
    with target.create_target_machine(host.cpu, host.features, **_TARGET_OPTIONS) as machine:
        module.triple, module.data_layout = host.triple, str(machine.target_data)
        yield machine
