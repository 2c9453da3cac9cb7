"""Names what fills the memory of a plan that does not fit."""

from collections.abc import Iterator
from contextlib import contextmanager

from codegen.backend import Occupant, OutOfMemory
from codegen.kernels import Buffer, Schedule, leaves, memory_of

_NAMED_OCCUPANTS = 5


@contextmanager
def naming_largest(scheduled: Schedule) -> Iterator[None]:
    """An `OutOfMemory` that leaves this block knows the schedule's largest arrays."""
    try:
        yield
    except OutOfMemory as error:
        error.largest = sorted(_occupants(scheduled), key=lambda x: -x.nbytes)[:_NAMED_OCCUPANTS]
        raise


def _occupants(scheduled: Schedule) -> list[Occupant]:
    program = scheduled.program
    given = zip(scheduled.feeds + scheduled.state, program.feeds + program.state, strict=True)
    origins: dict[Buffer, list[object]] = {buffer: [value.origin] for buffer, value in given}
    origins |= {buffer: [value.origin] for buffer, value in zip(scheduled.results, program.results, strict=True)}
    for kernel in leaves(scheduled.kernels):
        for buffer in map(memory_of, kernel.writes):
            origins.setdefault(buffer, scheduled.origins.get(kernel, []))
    return [Occupant(buffer.nbytes, found) for buffer, found in origins.items()]
