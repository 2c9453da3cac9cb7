"""The context switch between fibers, for each processor that the simulator runs on."""

from dataclasses import dataclass

from codegen.ptx.device import DeviceError


@dataclass(frozen=True)
class ContextSwitch:
    """The body of `switch(save, load)`.

    It pushes the registers that a callee must preserve, stores the stack pointer at `save`, takes another from
    `load`, pops the same registers, and returns on that stack.
    """

    instructions: tuple[str, ...]
    frame_bytes: int
    """How far below a new fiber's 16-byte aligned top its first saved stack pointer lies."""
    return_offset: int
    """Where, above a saved stack pointer, the return address is."""


_X86_REGISTERS = ("rbp", "rbx", "r12", "r13", "r14", "r15")
_X86 = ContextSwitch(
    (
        *(f"pushq %{register}" for register in _X86_REGISTERS),
        "movq %rsp, (%rdi)",
        "movq (%rsi), %rsp",
        *(f"popq %{register}" for register in reversed(_X86_REGISTERS)),
        "retq",
    ),
    # A function starts 8 bytes below an aligned stack, as if it had been called.
    frame_bytes=64,
    return_offset=48,
)

_ARM_PAIRS = (*(f"x{n}, x{n + 1}" for n in range(19, 31, 2)), *(f"d{n}, d{n + 1}" for n in range(8, 16, 2)))
_ARM = ContextSwitch(
    (
        "sub sp, sp, #160",
        *(f"stp {pair}, [sp, #{16 * index}]" for index, pair in enumerate(_ARM_PAIRS)),
        "mov x9, sp",
        "str x9, [x0]",
        "ldr x9, [x1]",
        "mov sp, x9",
        *(f"ldp {pair}, [sp, #{16 * index}]" for index, pair in enumerate(_ARM_PAIRS)),
        "add sp, sp, #160",
        "ret",
    ),
    frame_bytes=160,
    return_offset=88,
)


def context_switch(triple: str) -> ContextSwitch:
    """The context switch for an LLVM target triple."""
    switch = {"x86_64": _X86, "aarch64": _ARM, "arm64": _ARM}.get(triple.partition("-")[0])
    if switch is None or "windows" in triple:
        raise DeviceError(f"The simulated GPU needs Linux or macOS on x86-64 or AArch64, not {triple}.")
    return switch
