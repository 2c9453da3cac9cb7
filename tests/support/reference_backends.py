"""Back ends that run in NumPy, to test the passes apart from any code generator."""

import numpy as np

from codegen import ir
from codegen.ir.verifier import verify
from tests.support.run_schedule import run_schedule


class ArrayStorage:
    def __init__(self, dtype, shape):
        self.dtype, self.shape, self.array = dtype, shape, np.zeros(shape, dtype)

    def read(self):
        return self.array.copy()

    def write(self, array):
        self.array[...] = array


class ScheduleBackend:
    """Runs the `Schedule` that `transform` makes of a program."""

    allocate = ArrayStorage

    def __init__(self, transform):
        self.transform = transform

    def compile(self, program, state):
        run = self.runner(program)

        def executable(*feeds):
            results, new_state = run(feeds, [storage.read() for storage in state])
            for storage, array in zip(state, new_state, strict=True):
                storage.write(array)
            return results

        return executable

    def runner(self, program):
        schedule = self.transform(program)
        return lambda feeds, state: run_schedule(schedule, feeds, state)


class PassBackend(ScheduleBackend):
    """Verifies and interprets the program that `transform` makes of a program, on the same bytes."""

    def runner(self, program):
        transformed = self.transform(program)
        verify(transformed)

        def run(feeds, state):
            results, state = ir.interpret(
                transformed, _retyped(feeds, transformed.feeds), _retyped(state, transformed.state)
            )
            return _retyped(results, program.results), _retyped(state, program.state)

        return run


def _retyped(arrays, values):
    return [np.frombuffer(a.tobytes(), x.dtype).reshape(x.shape) for a, x in zip(arrays, values, strict=True)]
