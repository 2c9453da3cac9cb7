"""The records that Python and the runtime share. Every field is an int64, and is named here by its position."""

from enum import IntEnum


class Plan(IntEnum):
    POOL = 0
    THREADS = 1
    SCRATCH = 2
    """The calling thread's."""
    ARRAY_COUNT = 3
    ARRAYS = 4
    """For each feed and result: its size in bytes, and how many patches it has."""
    PATCHES = 5
    """For each argument that points into a feed or a result: the argument's address, and its offset in bytes."""
    STEPS = 6
    FIRST_COMMIT = 7
    STEP_COUNT = 8
    VERDICTS = 9
    VERDICT_COUNT = 10
    INTERRUPTIBLE = 11
    CURSORS = 12
    """For each thread's share of the present step, the next chunk. They are `CURSOR_STRIDE` fields apart."""


CURSOR_STRIDE = 16


class Step(IntEnum):
    FUNCTION = 0
    ARGUMENTS = 1
    CHUNKS = 2
    PARALLEL = 3
    SCRATCH_BYTES = 4
    JUMP = 5
    JUMPS_IF_ZERO = 6


class Pool(IntEnum):
    """Fields that different threads write lie in different cache lines."""

    BUSY = 0
    WORKERS = 1
    MAIN_THREAD = 2
    MAIN_THREAD_RUNS = 3
    GATE = 16
    """The free seats at the present job in the high half, and the workers inside it in the low half."""
    STEP = 17
    PLAN = 18
    CLOSING = 19
    """Tells workers to start no more chunks."""
    NUMBERED_WORKERS = 32
    SLEEPERS = 48
    MUTEX = 64
    CONDITION = 80
    END = 96


class Status(IntEnum):
    """What a run returns. A positive number is that of the check that failed, counted from 1."""

    DONE = 0
    WRONG_ARRAYS = -1
    RAISED = -2
    DISTURBED = -3
