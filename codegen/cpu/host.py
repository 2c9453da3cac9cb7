"""The processor that code is made for."""

import math
import os
import resource
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import llvmlite.binding as llvm
import numpy as np

CONTROL_GROUP = Path("/sys/fs/cgroup")

_SSE2 = ("64bit", "cmov", "sse", "sse2")
_SSE4 = (*_SSE2, "sse3", "ssse3", "sse4.1", "sse4.2", "popcnt")
_AVX2 = (*_SSE4, "avx", "avx2", "fma", "f16c", "bmi", "bmi2", "lzcnt", "movbe")
_AVX512 = (*_AVX2, "avx512f", "avx512vl", "avx512bw", "avx512dq", "avx512cd")

# The values of GRAPHDIFF_CPU: the architecture, LLVM's name for the processor, and the features that it needs.
PROCESSORS = {
    "x86-64": ("x86_64", "x86-64", _SSE2),
    "nehalem": ("x86_64", "x86-64-v2", _SSE4),
    "haswell": ("x86_64", "x86-64-v3", _AVX2),
    "skylake-avx512": ("x86_64", "x86-64-v4", _AVX512),
    "neon": ("aarch64", "generic", ("neon",)),
}


@dataclass(frozen=True)
class Host:
    triple: str
    cpu: str
    features: str
    """In LLVM's form, as in "+avx2,-avx512f"."""
    vector_bytes: int
    registers: int
    """How many vector registers there are."""
    fma: bool
    l1_bytes: int = 32 << 10
    l2_bytes: int = 512 << 10
    l3_bytes: int = 8 << 20
    cores: int = os.cpu_count() or 1
    """Of the whole machine, so that work is cut the same way whichever of them a process may use."""

    def lanes(self, dtype: np.dtype) -> int:
        return self.vector_bytes // dtype.itemsize

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")


def current_host() -> Host:
    """This machine, or the lesser processor that GRAPHDIFF_CPU names."""
    return _host(os.environ.get("GRAPHDIFF_CPU", ""))


def named_host(name: str) -> Host:
    """One of `PROCESSORS`, whether or not this machine can run its code."""
    architecture, cpu, features = PROCESSORS[name]
    triple = llvm.get_process_triple()
    if _architecture(triple) != architecture:
        triple = f"{architecture}-unknown-linux-gnu"
    return _describe(triple, cpu, dict.fromkeys(features, True))


def default_threads() -> int:
    """What GRAPHDIFF_THREADS says, or if that is unset or 0, one for each usable core."""
    chosen = os.environ.get("GRAPHDIFF_THREADS", "").strip() or "0"
    if not chosen.isdecimal():
        raise ValueError(f"GRAPHDIFF_THREADS is {chosen!r}, but it must be a number of threads, or 0 for all cores.")
    return int(chosen) or usable_cores()


def usable_cores() -> int:
    """The cores that this process may run on, within its container's share of them."""
    return min(len(allowed_cores()), core_quota())


def allowed_cores() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


@cache
def core_quota() -> int:
    """How many cores all the processes of this container may keep busy."""
    # The second version of control groups has both numbers in one file, and the first has a file for each.
    names = "cpu.max", "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"
    match " ".join(_read(CONTROL_GROUP / name) for name in names).split():
        case [quota, period] if quota.isdigit():
            return math.ceil(int(quota) / int(period))
    return os.cpu_count() or 1


def usable_memory() -> int:
    """In bytes: the machine's memory, within the limits of this container and this process."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    quotas = (_read(CONTROL_GROUP / name) for name in ("memory.max", "memory/memory.limit_in_bytes"))
    limits += map(int, filter(str.isdigit, quotas))
    if (space := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        limits.append(space)
    return min(limits)


@cache
def _host(name: str) -> Host:
    triple = llvm.get_process_triple()
    if _architecture(triple) not in ("x86_64", "aarch64"):
        raise RuntimeError(f"Native code can be made for x86-64 and AArch64, but this machine is {triple}.")
    try:
        features = dict(llvm.get_host_cpu_features())
    except RuntimeError:  # LLVM cannot list them on every system.
        features = {}
    features |= dict.fromkeys(_SSE2 if _architecture(triple) == "x86_64" else ("neon",), True)
    if not name:
        return _describe(triple, llvm.get_host_cpu_name(), features)
    if name not in PROCESSORS:
        raise ValueError(f"GRAPHDIFF_CPU is {name!r}, but it must be one of {', '.join(PROCESSORS)}.")
    if missing := [feature for feature in PROCESSORS[name][2] if not features.get(feature)]:
        raise ValueError(f"GRAPHDIFF_CPU is {name!r}, but this processor lacks {', '.join(missing)}.")
    return named_host(name)


def _describe(triple: str, cpu: str, features: dict[str, bool]) -> Host:
    if _architecture(triple) == "aarch64":
        vector_bytes, registers, fma = 16, 32, True
    elif all(features.get(name) for name in _AVX512):
        vector_bytes, registers, fma = 64, 32, True
    else:
        vector_bytes, registers, fma = 32 if features.get("avx2") else 16, 16, bool(features.get("fma"))
    text = ",".join(f"{'+' if present else '-'}{name}" for name, present in sorted(features.items()))
    return Host(triple, cpu, text, vector_bytes, registers, fma, **_cache_sizes())


def _architecture(triple: str) -> str:
    return triple.split("-")[0].replace("arm64", "aarch64")


@cache
def _cache_sizes() -> dict[str, int]:
    sizes = {}
    for folder in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*"):
        level, kibibytes = _read(folder / "level"), _read(folder / "size").removesuffix("K")
        holds_data = level in ("1", "2", "3") and _read(folder / "type") != "Instruction"
        if holds_data and kibibytes.isdigit() and int(kibibytes):
            sizes[f"l{level}_bytes"] = int(kibibytes) << 10
    return sizes


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
