"""Links tasks to code and memory, in the table that the runtime walks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, chain

import numpy as np

from codegen.cpu import jit
from codegen.cpu.host import Host
from codegen.cpu.memory import SharedArena, address_of, require_room
from codegen.cpu.runtime.layout import CURSOR_STRIDE, Plan, Step
from codegen.cpu.runtime.pool import pool_address
from codegen.cpu.runtime.runner import runner, runtime_text
from codegen.cpu.task import ALIGNMENT, Address, Routine, Slot, Task
from codegen.kernels import Buffer, Window
from codegen.passes.memory import across_loops, first_and_last_uses, plan_arena
from codegen.sizes import round_up


@dataclass(eq=False)
class Work:
    """Run `tasks`. Then, if every byte of `verdicts` is true, run `commit`."""

    tasks: Sequence[Task]
    commit: Sequence[Task] = ()
    verdicts: Buffer | None = None
    passed: Sequence[Buffer] = ()
    """The buffers that each call supplies."""
    bound: Mapping[Buffer, np.ndarray] = field(default_factory=dict)
    """The memory of the buffers that are neither passed, constant nor temporary."""

    @property
    def steps(self) -> list[Task]:
        return [*self.tasks, *self.commit]

    @property
    def routines(self) -> list[Routine]:
        named = chain.from_iterable((task.routine, *task.arguments) for task in self.steps)
        return list(dict.fromkeys(routine for routine in named if isinstance(routine, Routine)))

    @property
    def scratch_bytes(self) -> int:
        return round_up(max((task.scratch_bytes for task in self.steps), default=0), ALIGNMENT)

    def lay_out_temporaries(self) -> tuple[dict[Buffer, int], int]:
        """Each one's offset in the arena, and the arena's size."""
        uses = first_and_last_uses([*(task.buffers for task in self.steps), [self.verdicts] if self.verdicts else []])
        lifetimes = {
            x: (*times, x.nbytes) for x, times in uses.items() if x.kind == "temporary" and x not in self.bound
        }
        ends = ((time + 1, task.jump.distance) for time, task in enumerate(self.tasks) if task.jump)
        loops = [range(end + distance, end) for end, distance in ends if distance < 0]
        return plan_arena(across_loops(lifetimes, loops) if loops else lifetimes, ALIGNMENT)

    def first_arguments(self) -> dict[Task, int]:
        """Where each step's arguments start, in the table of them all."""
        return dict(zip(self.steps, accumulate((len(task.arguments) for task in self.steps), initial=0), strict=False))


class LinkedPlan:
    """`run(*arrays)` takes an array for each passed buffer, and returns a `Status`. It is valid while this lives."""

    def __init__(self, work: Work, host: Host, threads: int, memory: SharedArena) -> None:
        offsets, arena_bytes = work.lay_out_temporaries()
        require_room(arena_bytes + work.scratch_bytes + sum(x.nbytes for x in (*work.passed, *work.bound)))
        self._arena = memory.reserve(arena_bytes + work.scratch_bytes)
        self._arrays = list(work.bound.values())
        # The first plan compiles the runtime beside its own routines.
        self._code = jit.load([runtime_text(host), *(routine.text for routine in work.routines)], host, threads)

        arena = address_of(self._arena)
        addresses = {buffer: arena + offset for buffer, offset in offsets.items()}
        addresses |= {buffer: address_of(array) for buffer, array in work.bound.items()}
        table = np.empty(sum(len(task.arguments) for task in work.steps), np.int64)
        self._arrays.append(table)
        first_argument = address_of(table)
        table[:], patches = self._resolve(work, addresses, first_argument)

        steps: list[int] = []
        position = first_argument
        for task in work.steps:
            step = {
                Step.FUNCTION: self._code[task.routine.text].address,
                Step.ARGUMENTS: position,
                Step.CHUNKS: task.chunks,
                Step.PARALLEL: task.parallel,
                Step.SCRATCH_BYTES: round_up(task.scratch_bytes, ALIGNMENT),
                Step.JUMP: task.jump.distance if task.jump else 0,
                Step.JUMPS_IF_ZERO: task.jump.if_zero if task.jump else 0,
            }
            steps += map(step.__getitem__, Step)
            position += 8 * len(task.arguments)

        every_patch = chain.from_iterable(patches.values())
        header = {
            Plan.POOL: pool_address(),
            Plan.THREADS: threads,
            Plan.SCRATCH: arena + arena_bytes,
            Plan.ARRAY_COUNT: len(work.passed),
            Plan.ARRAYS: self._keep([(buffer.nbytes, len(patches[buffer])) for buffer in work.passed]),
            Plan.PATCHES: self._keep([(first_argument + 8 * slot, offset) for slot, offset in every_patch]),
            Plan.STEPS: self._keep(steps),
            Plan.FIRST_COMMIT: len(work.tasks),
            Plan.STEP_COUNT: len(work.steps),
            Plan.VERDICTS: addresses[work.verdicts] if work.verdicts else 0,
            Plan.VERDICT_COUNT: work.verdicts.size if work.verdicts else 0,
            Plan.INTERRUPTIBLE: any(task.parallel or task.jump for task in work.tasks),
            Plan.CURSORS: self._keep([0] * threads * CURSOR_STRIDE),
        }
        self.run = runner(self._keep([header[name] for name in Plan]), host)

    def _resolve(
        self, work: Work, addresses: dict[Buffer, int], table: int
    ) -> tuple[list[int], dict[Buffer, list[tuple[int, int]]]]:
        """All the arguments as integers, and for each passed buffer the slots that point into it, with offsets."""
        words: list[int] = []
        patches: dict[Buffer, list[tuple[int, int]]] = {buffer: [] for buffer in work.passed}
        starts = work.first_arguments()
        for argument in chain.from_iterable(task.arguments for task in work.steps):
            if isinstance(argument, Routine):
                words.append(self._code[argument.text].address)
            elif isinstance(argument, Slot):
                words.append(table + 8 * (starts[argument.task] + argument.position))
            elif isinstance(argument, Address):
                buffer, offset = argument.buffer, argument.offset * argument.buffer.dtype.itemsize
                if buffer in patches:
                    patches[buffer].append((len(words), offset))
                elif buffer not in addresses and not isinstance(buffer, Window):
                    assert buffer.data is not None, f"a {buffer.kind} buffer has no memory"
                    self._arrays.append(np.require(buffer.data, requirements=["C", "A"]))
                    addresses[buffer] = address_of(self._arrays[-1])
                words.append(addresses.get(buffer, 0) + offset)
            else:
                words.append(argument)
        return words, patches

    def _keep(self, words: Sequence[int] | Sequence[tuple[int, int]]) -> int:
        """The address of a copy of `words` that lives as long as the plan."""
        self._arrays.append(np.array(words, np.int64))
        return address_of(self._arrays[-1])
