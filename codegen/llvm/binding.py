"""Safe use of llvmlite, whose state is shared by the whole process."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import llvmlite
import llvmlite.binding as llvm

VERSIONS = f"llvmlite {llvmlite.__version__}, LLVM {llvm.llvm_version_info}"

lock = threading.RLock()
"""Held while compiling, and across a fork, so that no child starts with LLVM in another thread's hands."""
os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


@contextmanager
def parsed(text: str) -> Iterator[llvm.ModuleRef]:
    """A verified module, with the lock held.

    A context keeps every constant that it has seen, so each module gets its own. Both are closed here, since the
    collector might free the context first, which crashes.
    """
    with lock, llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.verify()
        yield module
