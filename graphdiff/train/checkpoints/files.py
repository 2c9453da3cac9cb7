"""Changing files so that a kill, a power cut or a full disk leaves each of them whole, old or new."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from graphdiff.graph import errors

TEMPORARY = r"\.tempstate[0-9a-f]{16}"
"""The suffix of a file that is not in place yet, as a regular expression."""

_ERRORS = {
    **dict.fromkeys([errno.ENOSPC, errno.EDQUOT, errno.EFBIG], errors.ResourceExhaustedError),
    **dict.fromkeys([errno.EACCES, errno.EPERM], errors.PermissionDeniedError),
    errno.ENOENT: errors.NotFoundError,
}


@contextmanager
def reporting(action: str) -> Iterator[None]:
    """Raise the operating system's errors as TensorFlow's."""
    try:
        yield
    except OSError as error:
        kind = _ERRORS.get(error.errno or 0, errors.FailedPreconditionError)
        raise kind(None, None, f"cannot {action}: {error.strerror}") from error


@contextmanager
def _replacing(path: str) -> Iterator[str]:
    """Yields the name for a new file, which then takes the place of `path` in one step."""
    temporary = f"{path}.tempstate{os.urandom(8).hex()}"
    try:
        yield temporary
        os.replace(temporary, path)
    finally:
        remove(temporary)
    # What is done next relies on this name having reached the disk.
    folder = os.open(os.path.dirname(path) or ".", os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def write(path: str, pieces: Iterable[Any]) -> None:
    """Make the buffers in `pieces` the contents of `path`."""
    with _replacing(path) as temporary, open(temporary, "xb") as file:
        file.writelines(pieces)
        file.flush()
        os.fsync(file.fileno())


def link(source: str, path: str) -> None:
    """Make `path` another name for `source`."""
    with _replacing(path) as temporary:
        os.link(source, temporary)


def remove(path: str) -> None:
    with suppress(FileNotFoundError):
        os.remove(path)
