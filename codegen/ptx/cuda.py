"""An NVIDIA card, through the CUDA driver."""

from __future__ import annotations

import gc
import os
import threading
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from cuda.bindings import driver
from numpy.typing import NDArray

from codegen.backend import OutOfMemory
from codegen.ptx.device import DeviceError, Kernel, Launch, Memory, PinnedMemory, Replay, check_download_target

_Result = driver.CUresult
_JIT_LOG_BYTES = 16384
# Two levels are joined through an empty node when joining every pair would take more edges than this.
_MAX_EDGES_BETWEEN_LEVELS = 64


def cards() -> list[CudaDevice]:
    """Initialise the driver, and list its cards. No card holds a context until it is first used."""
    _call(driver.cuInit, 0)
    return [CudaDevice(ordinal) for ordinal in range(_call(driver.cuDeviceGetCount))]


def _call(function: Callable[..., tuple[Any, ...]], *arguments: Any) -> Any:
    """Call the driver, which returns a status and at most one value."""
    status, *values = function(*arguments)
    if status:
        raise _error(function.__name__, status)
    return values[0] if values else None


def _error(action: str, status: Any) -> Exception:
    message = f"{action} failed with {status.name}."
    if status == _Result.CUDA_ERROR_OUT_OF_MEMORY:
        return OutOfMemory(message)
    if status == _Result.CUDA_ERROR_NOT_INITIALIZED:
        message += " CUDA cannot be used in a process that was forked after its parent had used it."
    return DeviceError(message)


def _is_pinned(address: int) -> bool:
    # Unlike the singular call, this one accepts ordinary host memory, and gives it the type 0.
    attributes = [driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMORY_TYPE]
    (memory_type,) = _call(driver.cuPointerGetAttributes, 1, attributes, address)
    return int(memory_type) == int(driver.CUmemorytype.CU_MEMORYTYPE_HOST)


class _Context:
    """A card's primary context, which other CUDA libraries in the process share, and our stream in it."""

    def __init__(self, card: Any) -> None:
        self.handle = _call(driver.cuDevicePrimaryCtxRetain, card)
        _call(driver.cuCtxSetCurrent, self.handle)
        self.stream = _call(driver.cuStreamCreate, int(driver.CUstream_flags.CU_STREAM_NON_BLOCKING))
        self._process = os.getpid()

    def release_with(self, owner: object, release: Callable[[Any], Any], resource: Any) -> None:
        """Release a resource when its owner is collected. At exit the driver takes everything back itself."""
        weakref.finalize(owner, self._release, release, resource).atexit = False

    def _release(self, release: Callable[[Any], Any], resource: Any) -> None:
        # The collector can run on any thread, between any two calls, so the thread's context is put back.
        # Errors are dropped: they mean that a kernel has faulted, which the next ordinary call reports.
        if os.getpid() != self._process or driver.cuCtxPushCurrent(self.handle)[0]:
            return
        driver.cuStreamSynchronize(self.stream)
        release(resource)
        driver.cuCtxPopCurrent()


@dataclass(eq=False)
class _Module:
    handle: Any


@dataclass(eq=False)
class _Kernel:
    name: str
    parameters: int
    max_threads: int
    function: Any
    module: _Module


class CudaDevice:
    """A card. See `Device` for what each method promises."""

    def __init__(self, ordinal: int) -> None:
        self._card = _call(driver.cuDeviceGet, ordinal)
        self._context: _Context | None = None
        self._context_lock = threading.Lock()
        self.name: str = _call(driver.cuDeviceGetName, 256, self._card).partition(b"\0")[0].decode()
        major, minor = self._attribute("COMPUTE_CAPABILITY_MAJOR"), self._attribute("COMPUTE_CAPABILITY_MINOR")
        self.architecture = f"sm_{major}{minor}"
        self.multiprocessors = self._attribute("MULTIPROCESSOR_COUNT")
        self.shared_bytes_per_block = self._attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        self.launches = 0

    def load(self, llvm_text: str, kernel_names: Sequence[str]) -> dict[str, Kernel]:
        from codegen.ptx import assembly

        with assembly.parse(llvm_text) as parsed:
            signatures = assembly.signatures(llvm_text, parsed, kernel_names)
        module = self._load_ptx(assembly.to_cached_ptx(llvm_text, self.architecture))
        return {name: self._kernel(module, name, signature.parameters) for name, signature in signatures.items()}

    def allocate(self, nbytes: int) -> Memory:
        context = self._enter()
        memory = Memory(self._reserve("device", driver.cuMemAlloc, nbytes), nbytes)
        context.release_with(memory, driver.cuMemFree, memory.address)
        return memory

    def allocate_pinned(self, nbytes: int) -> PinnedMemory:
        context = self._enter()
        # With unified addressing, which every 64-bit platform has, kernels see this memory at the host's address.
        flags = driver.CU_MEMHOSTALLOC_PORTABLE | driver.CU_MEMHOSTALLOC_DEVICEMAP
        memory = PinnedMemory(self._reserve("pinned", driver.cuMemHostAlloc, nbytes, flags), nbytes)
        context.release_with(memory, driver.cuMemFreeHost, memory.address)
        return memory

    def upload(self, address: int, array: NDArray[Any]) -> None:
        if not array.nbytes:
            return
        array = np.ascontiguousarray(array)
        source = array.ctypes.data
        stream = self._enter().stream
        _call(driver.cuMemcpyHtoDAsync, address, source, array.nbytes, stream)
        # The driver has staged ordinary memory by now, but it reads pinned memory in place, later.
        if _is_pinned(source):
            _call(driver.cuStreamSynchronize, stream)

    def download(self, array: NDArray[Any], address: int) -> None:
        check_download_target(array)
        stream = self._enter().stream
        if array.nbytes:
            _call(driver.cuMemcpyDtoHAsync, array.ctypes.data, address, array.nbytes, stream)
        _call(driver.cuStreamSynchronize, stream)

    def synchronize(self) -> None:
        _call(driver.cuStreamSynchronize, self._enter().stream)

    def record(self, levels: Sequence[Sequence[Launch]]) -> Replay:
        context = self._enter()
        graph = _call(driver.cuGraphCreate, 0)
        try:
            previous: list[Any] = []
            for level in levels:
                if min(len(previous), len(level)) > 1 and len(previous) * len(level) > _MAX_EDGES_BETWEEN_LEVELS:
                    previous = [_call(driver.cuGraphAddEmptyNode, graph, previous, len(previous))]
                previous = [self._add_node(graph, previous, launch) for launch in level] or previous
            executable = _call(driver.cuGraphInstantiate, graph, 0)
        finally:
            driver.cuGraphDestroy(graph)
        kernels = [launch.kernel for level in levels for launch in level]
        return _GraphReplay(self, context, executable, kernels)

    def _attribute(self, name: str) -> int:
        attribute = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return _call(driver.cuDeviceGetAttribute, attribute, self._card)

    def _enter(self) -> _Context:
        """Make the context current. That is a property of the thread, and other libraries may change it."""
        if self._context is None:
            with self._context_lock:
                self._context = self._context or _Context(self._card)
        _call(driver.cuCtxSetCurrent, self._context.handle)
        return self._context

    def _reserve(self, kind: str, allocate: Callable[..., tuple[Any, Any]], nbytes: int, *flags: int) -> int:
        # The driver refuses a size of 0, and calls an absurd size an invalid value.
        too_large = (_Result.CUDA_ERROR_OUT_OF_MEMORY, _Result.CUDA_ERROR_INVALID_VALUE)
        size = min(max(nbytes, 1), 2**62)
        status, address = allocate(size, *flags)
        if status in too_large:
            gc.collect()  # Unreachable sessions may still hold memory.
            status, address = allocate(size, *flags)
        if status in too_large:
            raise OutOfMemory(f"{self.name} has no room for {nbytes:,} bytes of {kind} memory.")
        if status:
            raise _error(allocate.__name__, status)
        return int(address)

    def _load_ptx(self, ptx: bytes) -> _Module:
        context = self._enter()
        log = bytearray(_JIT_LOG_BYTES)
        options = [driver.CUjit_option.CU_JIT_ERROR_LOG_BUFFER, driver.CUjit_option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
        try:
            handle = _call(driver.cuModuleLoadDataEx, ptx + b"\0", len(options), options, [log, len(log)])
        except DeviceError as error:
            messages = log.partition(b"\0")[0].decode(errors="replace")
            raise DeviceError(f"{error}\n{messages}".strip()) from None
        module = _Module(handle)
        context.release_with(module, driver.cuModuleUnload, handle)
        return module

    def _kernel(self, module: _Module, name: str, parameters: int) -> _Kernel:
        attributes = driver.CUfunction_attribute
        function = _call(driver.cuModuleGetFunction, module.handle, name.encode())
        static_bytes = _call(driver.cuFuncGetAttribute, attributes.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function)
        dynamic_bytes = self.shared_bytes_per_block - static_bytes
        _call(
            driver.cuFuncSetAttribute,
            function,
            attributes.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
            dynamic_bytes,
        )
        max_threads = _call(driver.cuFuncGetAttribute, attributes.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function)
        return _Kernel(name, parameters, max_threads, function, module)

    def _add_node(self, graph: Any, previous: list[Any], launch: Launch) -> Any:
        launch.check(self.shared_bytes_per_block)
        # The driver copies the arguments, through an array of pointers to them, before it returns.
        arguments = launch.packed_arguments()
        pointers = np.array([arguments.ctypes.data + 8 * index for index in range(len(arguments))], np.uint64)
        node = driver.CUDA_KERNEL_NODE_PARAMS()
        node.func = cast(_Kernel, launch.kernel).function
        node.gridDimX, node.gridDimY, node.gridDimZ = launch.blocks, 1, 1
        node.blockDimX, node.blockDimY, node.blockDimZ = launch.threads, 1, 1
        node.sharedMemBytes = launch.shared_bytes
        node.kernelParams = pointers.ctypes.data if len(pointers) else 0
        return _call(driver.cuGraphAddKernelNode, graph, previous, len(previous), node)


class _GraphReplay:
    """A CUDA graph. A step takes tens of microseconds, so `start` calls the driver without `_call`."""

    def __init__(self, device: CudaDevice, context: _Context, executable: Any, kernels: list[Kernel]) -> None:
        self._device = device
        self._context = context.handle
        self._stream = context.stream
        self._executable = executable
        self._kernels = kernels
        context.release_with(self, driver.cuGraphExecDestroy, executable)

    def start(self) -> None:
        status = driver.cuCtxSetCurrent(self._context)[0] or driver.cuGraphLaunch(self._executable, self._stream)[0]
        if status:
            raise _error("Launching a graph", status)
        self._device.launches += len(self._kernels)
