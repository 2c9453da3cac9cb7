"""The ways to run a program."""

from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import NamedTuple
from unittest import mock

import numpy as np

import graphdiff as tf
from codegen import ir
from codegen.cpu import backend, host
from codegen.cpu.products.winograd import Tiling
from codegen.ir import interpreter
from codegen.ptx.backend import GpuBackend
from codegen.ptx.devices import visible_devices
from graphdiff.session import placement
from tests.support.guard_pages import guard_pages
from tests.support.interpreter_backend import InterpreterBackend

NOISE_ULPS = 4
_EXACT_FUNCTIONS = ("neg", "abs", "max", "min", "floor", "rint", "select", "real", "imag", "complex", "bitcast", "rem")


class Engine(NamedTuple):
    """`processor` is a name in `PROCESSORS`, `native`, `gpu` or `interpreter`.

    With `as_if_large`, small arrays get the blocks, bands and Winograd tiles that otherwise only large ones do.
    """

    processor: str
    row_tiles: bool = True
    as_if_large: bool = False

    def open(self):
        if self.processor == "interpreter":
            return InterpreterBackend()
        if self.processor == "gpu":
            with mock.patch.dict("os.environ", GRAPHDIFF_GPU="simulate"):
                return GpuBackend(visible_devices()[0])
        chosen = host.current_host() if self.processor == "native" else host.named_host(self.processor)
        if self.as_if_large:
            chosen = replace(chosen, l1_bytes=4 << 10, l2_bytes=16 << 10, l3_bytes=64 << 10, cores=3)
        return backend.CpuBackend(3, chosen)

    def session(self, built):
        """On the CPU, each run happens between guard pages, on one thread and on three, which must give equal bits."""
        stack = ExitStack()
        stack.enter_context(mock.patch.object(placement, "open_cpu", lambda config: self.open()))
        stack.enter_context(mock.patch.object(placement, "find_gpus", list))
        stack.enter_context(guard_pages())
        if self.as_if_large:
            cycles = Tiling.cycles
            stack.enter_context(mock.patch.object(Tiling, "cycles", lambda *arguments: cycles(*arguments) / 1000))
        if not self.row_tiles:
            usual = backend.tuning
            stack.enter_context(mock.patch.object(backend, "tuning", lambda x: replace(usual(x), widest_row_product=0)))
        return stack, stack.enter_context(tf.Session(graph=built.graph))

    def run(self, built):
        """The results, or `None` if a check fails."""
        stack, session = self.session(built)
        with stack, suppress(tf.errors.InvalidArgumentError):
            return built.run(session)
        return None


INTERPRETER = Engine("interpreter")


def processors():
    """This machine, and those with narrower vectors whose code it can run."""
    native = host.current_host()
    lesser = [name for name in ("haswell", "x86-64") if all(map(native.has, host.PROCESSORS[name][2]))]
    return ["native", *lesser]


def engine_for(random):
    processor = random.choice([*processors() * 2, "native", "native", "native", "gpu"])
    return Engine(processor) if processor == "gpu" else Engine(processor, random.random() < 0.85, random.random() < 0.6)


def noisy_run(built, seed):
    """The interpreter's results when each step rounds a little wrongly, as any correct implementation may."""
    random, exact = np.random.default_rng(seed), interpreter.apply

    def apply(value, operands):
        result = exact(value, operands)
        if value.dtype.kind not in "fc" or not value.size or isinstance(value, ir.View | ir.Concat | ir.Gather):
            return result
        with np.errstate(all="ignore"):
            return _disturbed(value, operands, result, exact, random)

    with mock.patch.object(interpreter, "apply", apply):
        return INTERPRETER.run(built)


def _disturbed(value, operands, result, exact, random):
    limits, size = np.finfo(value.dtype), abs(result)
    if not operands or getattr(value, "function", None) in _EXACT_FUNCTIONS:
        size = 0
    elif getattr(value, "combiner", "add") != "add":
        size = size * (value.combiner == "mul")
    elif not isinstance(value, ir.Elementwise) or value.function in ("add", "sub"):
        summed = replace(value, function="add") if isinstance(value, ir.Elementwise) else value
        size = abs(exact(summed, [abs(x).astype(x.dtype) if x.dtype.kind in "fc" else x for x in operands]))
    # Errors may also lean one way over a whole array.
    noise = random.uniform(-1, 1, value.shape) + random.uniform(-1, 1)
    noise = noise + 1j * random.uniform(-2, 2, value.shape) if value.dtype.kind == "c" else noise
    moved = np.where(np.isfinite(size), result + noise * NOISE_ULPS * float(limits.eps) * size, result)
    # A denormal may be flushed, and the sign of a computed zero is not kept.
    zeros = random.choice([0.0, -0.0], value.shape)
    flushed = (abs(moved) < limits.tiny * (value.dtype != np.float16)) | (moved == 0)
    return np.asarray(np.where(flushed & (random.random() < 0.7), zeros, moved), value.dtype)
