"""Questions about the GPU."""

from graphdiff.session import placement

__all__ = ["gpu_device_name", "is_built_with_cuda", "is_gpu_available"]


def is_gpu_available(cuda_only: bool = False, min_cuda_compute_capability: tuple[int, int] | None = None) -> bool:
    """Whether a session can use a GPU, of at least a capability such as `(8, 0)`. Every such GPU is a CUDA one."""
    capabilities = [divmod(int(gpu.architecture.removeprefix("sm_")), 10) for gpu in placement.find_gpus()]
    return any(capability >= tuple(min_cuda_compute_capability or ()) for capability in capabilities)


def is_built_with_cuda() -> bool:
    """There is only one build of graphdiff, so this is the same as `is_gpu_available()`."""
    return is_gpu_available()


def gpu_device_name() -> str:
    """The name of the first usable GPU, or an empty string."""
    return "/device:GPU:0" if is_gpu_available() else ""
