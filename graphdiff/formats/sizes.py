"""The limit on a file that is read all at once."""

import os

MOST_BYTES = 2**31
"""No protocol buffer is larger."""


def read_whole(path: str | os.PathLike[str]) -> bytes:
    """Raises `ValueError`, before reading any of it, for a file past the limit."""
    with open(path, "rb") as file:
        if (size := os.fstat(file.fileno()).st_size) > MOST_BYTES:
            raise ValueError(f"{os.fspath(path)} has {size:,} bytes, and the limit is {MOST_BYTES:,}")
        return file.read()
