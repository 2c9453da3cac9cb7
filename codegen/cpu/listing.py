"""What a program becomes on the CPU, as text."""

from codegen.backend import Listing
from codegen.cpu import objects
from codegen.cpu.host import Host
from codegen.cpu.plan import Work
from codegen.ir.printer import format_program
from codegen.kernels import Schedule
from codegen.kernels.printer import format_schedule


def listing(scheduled: Schedule, work: Work, host: Host, threads: int) -> Listing:
    routines, steps = work.routines, work.steps
    shared = sum(task.parallel and task.chunks > 1 for task in steps)
    summary = [
        f"CPU: {host.cpu}, {8 * host.vector_bytes}-bit vectors, threads: {threads}",
        f"Kernels: {len(scheduled.kernels) + len(scheduled.commit)}, as {len(steps)} tasks "
        f"({shared} shared between threads) of {len(routines)} distinct routines",
        f"Memory: {work.lay_out_temporaries()[1]:,} bytes of arena, {work.scratch_bytes:,} of scratch for each thread",
        *scheduled.notes,
    ]
    titled = [(f"routine {number}: {routine.label}", routine.text) for number, routine in enumerate(routines)]
    comment = "#" if host.is_x86 else "//"
    return Listing(
        summary="\n".join(summary),
        ir=f"{format_program(scheduled.simplified)}\n\n{format_schedule(scheduled, steps=True)}",
        llvm="\n".join(f"; {title}\n{text}" for title, text in titled),
        asm="\n".join(f"{comment} {title}\n{objects.assembly(text, host)}" for title, text in titled),
        schedule=scheduled,
    )
