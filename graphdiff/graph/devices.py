"""Device names, in the spellings that TensorFlow accepts."""

import re
from functools import lru_cache
from typing import NamedTuple

_PART = re.compile(r"(job|replica|task):[\w*]+|(?:device:(\w+)|(cpu|gpu))(?::(\d+|\*))?", re.IGNORECASE)


class DeviceName(NamedTuple):
    """A request for a device. Either part may be left open."""

    kind: str | None = None
    number: int | None = None

    def __str__(self) -> str:
        return "" if self.kind is None else f"/device:{self.kind}:{'*' if self.number is None else self.number}"


@lru_cache(maxsize=256)
def parse_device(name: str) -> DeviceName:
    """Reads `/gpu:0`, `GPU:0`, `/device:GPU:0` and the like. A job, replica or task means this process."""
    found = DeviceName()
    for part in filter(None, name.split("/")):
        match = _PART.fullmatch(part)
        if match is None:
            raise ValueError(f"{name!r} is not a device name; write one such as '/cpu:0' or '/gpu:0'")
        if not match[1]:
            found = DeviceName((match[2] or match[3]).upper(), None if match[4] in (None, "*") else int(match[4]))
    return found


def merge_devices(outer: str, inner: str) -> str:
    """`inner`, with what it leaves open taken from `outer`."""
    base, given = parse_device(outer), parse_device(inner)
    return str(DeviceName(given.kind or base.kind, base.number if given.number is None else given.number))
