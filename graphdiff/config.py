"""The devices of this machine."""

from typing import NamedTuple

from graphdiff import _lazy
from graphdiff.session import placement

__all__ = ["PhysicalDevice", "list_physical_devices"]
__getattr__, __dir__ = _lazy.lazy_names(globals(), {"compat.tuning": "experimental optimizer"})


class PhysicalDevice(NamedTuple):
    """A device, with a name such as `/physical_device:GPU:0`."""

    name: str
    device_type: str


def list_physical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """The CPU and the usable GPUs, or only those of one type, `"CPU"` or `"GPU"`."""
    found = [PhysicalDevice("/physical_device:CPU:0", "CPU")] if device_type in (None, "CPU") else []
    if device_type in (None, "GPU"):
        found += [PhysicalDevice(f"/physical_device:GPU:{n}", "GPU") for n in range(len(placement.find_gpus()))]
    return found
