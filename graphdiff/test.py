"""Questions about the GPU."""

from graphdiff.session import placement

__all__ = ["gpu_device_name", "is_gpu_available"]


def is_gpu_available(cuda_only: bool = False) -> bool:
    """Whether a session can use a GPU. Every such GPU is a CUDA one."""
    return bool(placement.find_gpus())


def gpu_device_name() -> str:
    """The name of the first usable GPU, or an empty string."""
    return "/device:GPU:0" if is_gpu_available() else ""
