"""Runs random programs, and prints a shrunken form of each that fails.

python -m tests.reliability.fuzzing.campaign FIRST_SEED COUNT [--tensorflow]
"""

import argparse
import faulthandler
import random
import traceback
from collections import Counter
from contextlib import suppress
from functools import partial
from unittest import mock

import graphdiff as tf
from codegen.cpu import backend
from codegen.cpu.bands import chain_kernels
from codegen.kernels import Contraction, leaves
from codegen.passes import simplify
from tests.reliability.fuzzing.checks import compare_with_differences, differentiable_slopes, disagreement
from tests.reliability.fuzzing.engines import INTERPRETER, engine_for
from tests.reliability.fuzzing.generator import random_program
from tests.reliability.fuzzing.programs import Built
from tests.reliability.fuzzing.shrinking import shrink
from tests.support.registry import built_in_ops


def fault_on(engine, program, seen):
    """Words for what is wrong with a program on an engine, or `None`. Adds to the set `seen` what it exercised."""
    built = Built.of(program, tf)
    expected = INTERPRETER.run(built)
    with _watching(seen):
        actual = engine.run(built)
    seen |= {f"on {engine.processor}", *(f"op {op.type}" for op in built.graph.get_operations())}
    seen |= {"row tiles off"} if not engine.row_tiles else set()
    seen |= {"a check fails"} if expected is None else set()
    seen |= {f"order {max(op.derivative_order for op in built.graph.get_operations())}"}
    if found := disagreement(built, expected, actual):
        return found
    for derivative in differentiable_slopes(built)[-1:]:
        if pair := compare_with_differences(built, *derivative):
            seen.add("finite differences")
            if abs(pair[0] - pair[1]) > 1e-5:
                return "a derivative is {}, but its finite difference is {}".format(*pair)
    return None


def _watching(seen):
    """Notes which optimisations the CPU back end applies."""
    schedule, merge = backend.schedule, simplify.merged_sweeps

    def merged_sweeps(*arguments):
        replacements = merge(*arguments)
        seen.update(["merged sweeps"] if replacements else [])
        return replacements

    def emit_schedule(scheduled, host, emit=backend.emit_schedule):
        kernels = [*scheduled.kernels, *leaves(scheduled.kernels), *chain_kernels(scheduled.kernels, scheduled, host)]
        seen.update(type(kernel).__name__ for kernel in kernels)
        seen.update(f"{type(kernel).__name__} in a commit" for kernel in scheduled.commit)
        seen.update("epilogue" for x in kernels if isinstance(x, Contraction) and x.finish.body.instructions)
        work = emit(scheduled, host)
        seen.update("Winograd" for routine in work.routines if routine.label == "guard")
        return work

    def watched_schedule(*arguments):
        with mock.patch.object(simplify, "merged_sweeps", merged_sweeps):
            return schedule(*arguments)

    return mock.patch.multiple(backend, schedule=watched_schedule, emit_schedule=emit_schedule)


def fault_against_tensorflow(program, seen):
    """Compares TensorFlow with the interpreter, unless TensorFlow refuses the program."""
    import tensorflow.compat.v1 as real

    real.disable_v2_behavior()
    real.logging.set_verbosity("ERROR")
    config = real.ConfigProto(inter_op_parallelism_threads=1, intra_op_parallelism_threads=1)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    try:
        theirs = Built.of(program, real)
        with real.Session(graph=theirs.graph, config=config) as session:
            actual = theirs.run(session)
    except Exception:
        seen.add("refused by TensorFlow")
        return None
    seen.add("compared with TensorFlow")
    built = Built.of(program, tf)
    return disagreement(built, INTERPRETER.run(built), actual)


def examine(seed, seen, against_tensorflow=False):
    """A report on the seed's program if it fails, or else `None`."""
    try:
        program = random_program(seed, against_tensorflow)
    except Exception:
        return f"seed {seed} cannot be built\n{traceback.format_exc(-4)}"
    engine = engine_for(random.Random(f"engine {seed}"))
    check = fault_against_tensorflow if against_tensorflow else partial(fault_on, engine)

    def fault(candidate, seen):
        try:
            return check(candidate, seen)
        except Exception as error:
            return f"{type(error).__name__} is raised\n{traceback.format_exc(-4)}"

    def fails_alike(candidate):
        return (fault(candidate, set()) or "nothing").split()[0] == found.split()[0]

    if (found := fault(program, seen)) is None:
        return None
    smallest = shrink(program, fails_alike)
    return f"seed {seed} on {'TensorFlow' if against_tensorflow else engine}: {fault(smallest, set())}\n{smallest}\n"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--tensorflow", action="store_true")
    options, tally = parser.parse_args(), Counter()
    faulthandler.enable()
    with suppress(KeyboardInterrupt):
        for seed in range(options.first, options.first + options.count):
            print(f"seed {seed}", end="\r", flush=True)
            seen = {"programs"}
            if report := examine(seed, seen, options.tensorflow):
                seen.add("failures")
                print(report, flush=True)
            tally.update(seen)
    print(*(f"{count:8} {name}" for name, count in sorted(tally.items()) if name[:3] != "op "), sep="\n")
    if not options.tensorflow:
        print("never built:", *(name for name in built_in_ops() if f"op {name}" not in tally))
    raise SystemExit(tally["failures"] > 0)


if __name__ == "__main__":
    main()
