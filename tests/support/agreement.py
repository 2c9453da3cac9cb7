"""Compares a back end with the interpreter."""

from dataclasses import dataclass, field

import numpy as np
import pytest

from codegen import ir
from codegen.ir.printer import format_program
from tests.support.error_bounds import Reference, wide


@dataclass
class Case:
    """A program, with an array for each of its feeds and for each of its variables."""

    program: ir.Program
    feeds: list
    state: list = field(default_factory=list)
    reference: Reference = None

    def __post_init__(self):
        inputs = zip(self.program.feeds + self.program.state, [*self.feeds, *self.state], strict=True)
        self.reference = self.reference or Reference(inputs)

    def failed_check(self):
        return next((check for check in self.program.checks if not self.reference(check.holds)[0]), None)


def assert_backend_agrees(backend, case):
    """Runs twice. Results and new state must be within rounding of the interpreter's, and the same bits each time."""
    program, failed = case.program, case.failed_check()
    storages = [backend.allocate(x.dtype, x.shape) for x in program.state]
    executable = backend.compile(program, storages)
    runs = []
    for _ in range(2):
        for storage, array in zip(storages, case.state, strict=True):
            storage.write(array)
        feeds, results = [np.array(array, order="C") for array in case.feeds], []
        if failed:
            with pytest.raises(ir.CheckFailed) as raised:
                executable(*feeds)
            assert (raised.value.message, raised.value.origin) == (failed.message, failed.origin)
        else:
            results = executable(*feeds)
        assert _bytes(feeds) == _bytes(case.feeds), "a feed was written"
        runs.append([*results, *(storage.read() for storage in storages)])
    expected = program.state if failed else [*program.results, *(program.writes.get(x, x) for x in program.state)]
    assert len(runs[0]) == len(expected)
    for index, (actual, value) in enumerate(zip(runs[0], expected, strict=True)):
        assert_value_agrees(actual, value, case, f"output {index} (results, then state)")
    assert _bytes(runs[0]) == _bytes(runs[1]), "two runs differ"


def assert_value_agrees(actual, value, case, label="the value"):
    """The sign of a zero and the bits of a NaN are not compared."""
    expected, bound = case.reference(value)
    assert (actual.dtype, actual.shape) == (value.dtype, value.shape), f"{label} should be {value}"
    with np.errstate(all="ignore"):
        right = (actual == expected) | ((actual != actual) & (expected != expected))
        right |= (bound > 0) & ~(abs(wide(actual) - expected) > bound) & ((actual == actual) | np.isinf(bound))
    if not right.all():
        at = tuple(map(int, np.argwhere(~right)[0]))
        raise AssertionError(
            f"{label} is wrong in {(~right).sum()} of {right.size} elements. At {at} it is {actual[at]!r}, "
            f"not {expected[at]!r} ± {bound[at]:.2g}.\n{format_program(case.program)}"
        )


def _bytes(arrays):
    return [array.tobytes() for array in arrays]
