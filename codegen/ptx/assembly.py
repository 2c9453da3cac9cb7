"""LLVM text to PTX.

An error in LLVM's NVPTX target ends the process, so `parse` first refuses what that target is not known to lower.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import llvmlite.binding as llvm

from codegen.cache import cached
from codegen.llvm import binding
from codegen.ptx.device import MAX_PARAMETERS, MAX_THREADS

_TRIPLE = "nvptx64-nvidia-cuda"
# Every supported LLVM knows these. The driver compiles PTX for any later card as well.
_TARGETS = (50, 52, 60, 61, 70, 75, 80, 86, 89, 90, 100, 120)

FLOAT_INTRINSICS = (
    *("fabs", "sqrt", "floor", "ceil", "trunc", "rint", "nearbyint", "round", "roundeven"),
    *("copysign", "minnum", "maxnum", "minimum", "maximum", "fma"),
)
INTEGER_INTRINSICS = ("ctpop", "bitreverse", "abs", "ctlz", "cttz", "smin", "smax", "umin", "umax", "fshl", "fshr")
_FLOAT = r"(v\d+)?f(32|64)"
_INTEGER = r"(v\d+)?i(8|16|32|64)"
_LOWERABLE = re.compile(
    rf"""llvm\.(
        ({"|".join(FLOAT_INTRINSICS)})\.{_FLOAT}
      | ({"|".join(INTEGER_INTRINSICS)})\.{_INTEGER}
      | fpto[su]i\.sat\.{_INTEGER}\.{_FLOAT}
      | vector\.reduce\.(or|and)\.v\d+i1
      | assume
      | nvvm\.read\.ptx\.sreg\.n?(tid|ctaid)\.x
      | nvvm\.shfl\.sync\.(bfly|up|down|idx)\.i32
      | nvvm\.vote\.ballot\.sync
      | nvvm\.cp\.async\.(cg\.shared\.global\.16|wait\.all)
      | nvvm\.barrier0
      | nvvm\.barrier\.cta\.sync\.aligned\.all  # what LLVM 21 and later turn barrier0 into
    )""",
    re.VERBOSE,
)
_SYMBOL = re.compile(r"[A-Za-z][\w$]*|[_$][\w$]+", re.ASCII)
_LOCAL_LINKAGES = (llvm.Linkage.internal, llvm.Linkage.private)
_LAUNCH_BOUND = re.compile(r'"nvvm\.(maxntid|minctasm)"="(\d+)"')
_KERNEL = re.compile(r"^\s*define [^@\n]*\bptx_kernel void @\"?([\w$]+)\"?\(", re.MULTILINE)


class UnsupportedModule(ValueError):
    """The module is not valid, or holds something that cannot become PTX."""


@dataclass(frozen=True)
class Signature:
    """What a launch of a kernel must respect."""

    parameters: int
    max_threads: int


def to_ptx(llvm_text: str, architecture: str) -> str:
    """Compile a module for a card such as "sm_90", with every float operation rounded as written."""
    target = _known_target(architecture)
    if target < 80 and "@llvm.nvvm.cp.async" in llvm_text:
        raise UnsupportedModule(f"The kernels use cp.async, which needs sm_80 or later, not {architecture}.")
    with parse(llvm_text) as module, _target_machine(target) as machine:
        module.triple = _TRIPLE
        module.data_layout = str(machine.target_data)
        for function in module.functions:
            if not function.is_declaration:
                # Without this, LLVM may move or duplicate a call that holds a barrier.
                function.add_function_attribute("convergent")
        _optimise(module, machine)
        return machine.emit_assembly(module)


def to_cached_ptx(llvm_text: str, architecture: str) -> bytes:
    """`to_ptx`, through the cache on disk."""
    # This file stands for the choice of passes and options.
    key = (llvm_text, architecture, binding.VERSIONS, Path(__file__).read_bytes().hex())
    return cached(key, lambda: to_ptx(llvm_text, architecture).encode())


@contextmanager
def parse(llvm_text: str) -> Iterator[llvm.ModuleRef]:
    """Parse and verify a module of kernels. Raises `UnsupportedModule`."""
    if "= frem " in llvm_text:
        raise UnsupportedModule("The kernels use frem, which is exact on a host but not in PTX.")
    with ExitStack() as stack:
        try:
            module = stack.enter_context(binding.parsed(llvm_text))
            if llvm.llvm_version_info < (21,) and (annotations := _annotations(module)):
                module = stack.enter_context(binding.parsed(llvm_text + annotations))
        except RuntimeError as error:
            raise UnsupportedModule(f"The kernels are not valid LLVM: {error}") from None
        _refuse_what_cannot_be_lowered(module)
        yield module


def _refuse_what_cannot_be_lowered(module: llvm.ModuleRef) -> None:
    for function in module.functions:
        if function.is_declaration and not _LOWERABLE.fullmatch(function.name):
            raise UnsupportedModule(f"The kernels declare {function.name}, which is not known to lower to PTX.")
        # LLVM itself renames the internal functions that PTX could not spell.
        is_exported = not function.is_declaration and function.linkage not in _LOCAL_LINKAGES
        if is_exported and not _SYMBOL.fullmatch(function.name):
            raise UnsupportedModule(f"{function.name!r} is not a valid name in PTX.")
    for variable in module.global_variables:
        if variable.name != "shared" or not variable.is_declaration:
            raise UnsupportedModule(
                f"The kernels have a global {variable.name!r}, but only an external 'shared' works."
            )


def signatures(llvm_text: str, module: llvm.ModuleRef, kernel_names: Sequence[str]) -> dict[str, Signature]:
    """The signatures of the named kernels, given a module's text and its parsed form."""
    kernels = set(_KERNEL.findall(llvm_text))
    found = {}
    for name in kernel_names:
        if name not in kernels:
            raise UnsupportedModule(f"The module has no kernel named {name!r}.")
        function = module.get_function(name)
        types = [str(argument.type) for argument in function.arguments]
        if set(types) - {"i64"} or len(types) > MAX_PARAMETERS:
            raise UnsupportedModule(f"Kernel {name} must have at most {MAX_PARAMETERS} parameters, all i64.")
        found[name] = Signature(len(types), min(_launch_bounds(function).get("maxntid", MAX_THREADS), MAX_THREADS))
    return found


def _launch_bounds(function: llvm.ValueRef) -> dict[str, int]:
    attributes = b" ".join(function.attributes).decode()
    return {name: int(value) for name, value in _LAUNCH_BOUND.findall(attributes)}


def _annotations(module: llvm.ModuleRef) -> str:
    """The launch bounds as metadata, which is the only form that LLVM 20 reads."""
    nodes = [
        f'!{{ptr @"{function.name}", !"{"maxntidx" if name == "maxntid" else name}", i32 {value}}}'
        for function in module.functions
        for name, value in _launch_bounds(function).items()
    ]
    # These numbers are far above those of the module's own metadata.
    return "".join(f"\n!{n} = {node}\n!nvvm.annotations = !{{!{n}}}" for n, node in enumerate(nodes, 1 << 30))


def _known_target(architecture: str) -> int:
    match = re.fullmatch(r"sm_(\d+)", architecture)
    if not match or int(match[1]) < _TARGETS[0]:
        raise ValueError(f"A GPU target is 'sm_{_TARGETS[0]}' or later, such as 'sm_90', not {architecture!r}.")
    return max(known for known in _TARGETS if known <= int(match[1]))


def _target_machine(target: int) -> llvm.TargetMachine:
    # LLVM picks the oldest PTX that the target allows, and before sm_70 that has no shfl.sync.
    features = "+ptx60" if target < 70 else ""
    return llvm.Target.from_triple(_TRIPLE).create_target_machine(f"sm_{target}", features, opt=2)


def _optimise(module: llvm.ModuleRef, machine: llvm.TargetMachine) -> None:
    # Level 1 is the least that hoists loop invariants, which llvmlite does not offer as a pass of its own.
    options = llvm.create_pipeline_tuning_options(speed_level=1)
    options.loop_unrolling = options.loop_vectorization = options.loop_interleaving = options.slp_vectorization = False
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
