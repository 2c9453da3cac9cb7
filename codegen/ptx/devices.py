"""Which GPUs this process can use. `GRAPHDIFF_GPU` is unset for the real cards, "simulate" or "off"."""

import ctypes
import os
import sys
import threading
from dataclasses import dataclass

from codegen.backend import OutOfMemory
from codegen.ptx.device import Device, DeviceError

_DRIVER_LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"


@dataclass(frozen=True)
class _Survey:
    devices: tuple[Device, ...] = ()
    why_none: str = ""


_surveys: dict[tuple[int, str], _Survey] = {}
_locks: dict[int, threading.Lock] = {}


def visible_devices() -> list[Device]:
    """The usable GPUs. A process gets the same objects each time."""
    return list(_survey().devices)


def why_no_device() -> str:
    """A sentence that says what is missing, or "" when there is a device."""
    return _survey().why_none


def _survey() -> _Survey:
    process, setting = os.getpid(), os.environ.get("GRAPHDIFF_GPU", "")
    # Each process has its own lock, since a fork may copy one that is held.
    with _locks.setdefault(process, threading.Lock()):
        if (process, setting) not in _surveys:
            _surveys[process, setting] = _find(setting)
        return _surveys[process, setting]


def _find(setting: str) -> _Survey:
    if setting == "off":
        return _Survey(why_none="GRAPHDIFF_GPU is set to 'off'.")
    if setting == "simulate":
        from codegen.ptx.simulator import SimulatedDevice

        return _Survey((SimulatedDevice(),))
    if setting:
        raise ValueError(f"GRAPHDIFF_GPU must be 'simulate', 'off' or unset, not {setting!r}.")
    return _find_cards()


def _find_cards() -> _Survey:
    if any(survey.devices and not setting for (_, setting), survey in list(_surveys.items())):
        return _Survey(
            why_none="This process was forked after its parent had initialised CUDA, which makes CUDA unusable here. "
            "Start it with multiprocessing's 'spawn' method."
        )
    try:
        ctypes.CDLL(_DRIVER_LIBRARY)
    except OSError:
        return _Survey(
            why_none=f"No NVIDIA driver was found ({_DRIVER_LIBRARY}). A GPU needs an NVIDIA card, its driver, "
            "and the gpu extra: pip install 'graphdiff[gpu]'."
        )
    try:
        from codegen.ptx import cuda
    except ImportError as error:
        return _Survey(why_none=f"The gpu extra is missing ({error}). Install it with: pip install 'graphdiff[gpu]'.")
    try:
        cards = tuple(cuda.cards())
    except (DeviceError, OutOfMemory) as error:
        return _Survey(why_none=f"The NVIDIA driver found no usable card: {error}")
    except RuntimeError as error:
        return _Survey(why_none=f"The NVIDIA driver does not work with the installed cuda-bindings: {error}")
    return _Survey(cards, "" if cards else "The NVIDIA driver found no card.")
