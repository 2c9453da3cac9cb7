"""Compiled code on disk. The cache only ever saves time: whatever is wrong with it, the code is built again."""

import hashlib
import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

# Entries are spread over shelves that are bounded one by one, so that a write lists only a small part of the cache.
_SHELVES = 64
SHELF_BYTES = 4 << 20
_BLOCK_BYTES = 4096
_SUFFIX = ".kernel"


def cached(key: Sequence[str], build: Callable[[], bytes]) -> bytes:
    """What `build` returns, from disk if it is there. `key` must hold everything that shapes the result."""
    content = recall(key)
    if content is None:
        remember(key, content := build())
    return content


def recall(key: Sequence[str]) -> bytes | None:
    return _read(*_locate(key))


def remember(key: Sequence[str], content: bytes) -> None:
    path, digest = _locate(key)
    with suppress(OSError):
        _write(path, _seal(digest, content) + content)
        _trim(path)


def folder() -> Path:
    if chosen := os.environ.get("GRAPHDIFF_CACHE_DIR"):
        return Path(os.path.expanduser(chosen))
    usual = "~/Library/Caches" if sys.platform == "darwin" else os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.path.expanduser(usual), "graphdiff")


def entries() -> dict[Path, int]:
    """The cache's own files, with their sizes. The folder may hold others."""
    sizes = {}
    for path in folder().glob(f"kernels-*/*{_SUFFIX}"):
        with suppress(FileNotFoundError):  # Another process trimmed it.
            sizes[path] = path.stat().st_size
    return sizes


def _locate(key: Sequence[str]) -> tuple[Path, bytes]:
    digest = hashlib.sha256(b"".join(hashlib.sha256(part.encode()).digest() for part in key)).digest()
    return folder() / f"kernels-{digest[0] % _SHELVES:02}" / f"{digest.hex()}{_SUFFIX}", digest


def _seal(digest: bytes, content: bytes) -> bytes:
    return hashlib.sha256(digest + content).digest()


def _read(path: Path, digest: bytes) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    seal, content = stored[: len(digest)], stored[len(digest) :]
    if seal != _seal(digest, content):
        return None
    with suppress(OSError):
        os.utime(path)
    return content


def _write(path: Path, stored: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # A file that a killed writer leaves behind has the usual suffix, so it is trimmed in its turn.
    descriptor, unfinished = tempfile.mkstemp(_SUFFIX, "unfinished-", path.parent)
    try:
        with open(descriptor, "wb") as file:
            file.write(stored)
        os.replace(unfinished, path)
    except OSError:
        os.unlink(unfinished)
        raise


def _trim(newest: Path) -> None:
    """Delete the least recently used of an entry's neighbours, until their shelf is within its bound."""
    with os.scandir(newest.parent) as listing:
        entries = [entry for entry in listing if entry.name.endswith(_SUFFIX)]
    used = 0
    for entry in sorted(entries, key=lambda entry: entry.stat().st_mtime_ns, reverse=True):
        used += max(entry.stat().st_size, _BLOCK_BYTES)
        if used > SHELF_BYTES and entry.name != newest.name:
            os.unlink(entry.path)
