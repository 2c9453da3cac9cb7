"""From LLVM IR text to code in this process."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import NamedTuple

import llvmlite.binding as llvm

from codegen.cache import cached
from codegen.cpu.host import Host
from codegen.cpu.task import ENTRY
from codegen.llvm.binding import VERSIONS, lock, parsed

_MOST_UNUSED_ROUTINES = 2048
_TARGET_OPTIONS = {"opt": 2, "reloc": "pic", "codemodel": "small"}

_library_numbers = itertools.count()


class Code(NamedTuple):
    """A loaded routine. Its `address` is good for as long as its `library` lives."""

    address: int
    library: llvm.ResourceTracker


@lru_cache(_MOST_UNUSED_ROUTINES)
def load(text: str, host: Host) -> Code:
    key = (text, VERSIONS, host.triple, host.cpu, host.features, repr(_TARGET_OPTIONS))
    image = cached(key, lambda: object_code(text, host))
    builder = llvm.JITLibraryBuilder().add_object_img(image).add_current_process().export_symbol(ENTRY)
    with lock:
        library = builder.link(_engine(), f"routine{next(_library_numbers)}")
    return Code(library[ENTRY], library)


def object_code(text: str, host: Host) -> bytes:
    with _module_for(text, host) as module:
        return _target_machine(host).emit_object(module)


def assembly(text: str, host: Host) -> str:
    with _module_for(text, host) as module:
        return _target_machine(host).emit_assembly(module)


@contextmanager
def _module_for(text: str, host: Host) -> Iterator[llvm.ModuleRef]:
    with parsed(text) as module:
        module.triple = host.triple
        module.data_layout = str(_target_machine(host).target_data)
        yield module


@cache
def _target_machine(host: Host) -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(host.triple).create_target_machine(host.cpu, host.features, **_TARGET_OPTIONS)


@cache
def _engine() -> llvm.LLJIT:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.check_jit_execution()
    # JITLink keeps an object's code and constants together, which the small code model relies on.
    return llvm.create_lljit_compiler(use_jit_link=True)
