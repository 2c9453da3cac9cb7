"""Local files: `tf.gfile`."""

import glob
import os
import shutil
from typing import IO, Any

__all__ = ["DeleteRecursively", "Exists", "FastGFile", "GFile", "Glob", "IsDirectory", "ListDirectory", "MakeDirs"]
__all__ += ["MkDir", "Open", "Remove"]

_Path = str | os.PathLike[str]

Exists, IsDirectory, ListDirectory = os.path.exists, os.path.isdir, os.listdir
Remove, DeleteRecursively = os.remove, shutil.rmtree


def GFile(name: _Path, mode: str = "r") -> IO[Any]:
    """An open file. Text is UTF-8."""
    return open(name, mode) if "b" in mode else open(name, mode, encoding="utf-8", newline="")


Open = FastGFile = GFile


def Glob(filename: _Path) -> list[str]:
    """The paths that match a pattern."""
    return sorted(glob.glob(os.fspath(filename)))


def MakeDirs(dirname: _Path) -> None:
    """Make a folder and its parents, unless it exists."""
    os.makedirs(dirname, exist_ok=True)


def MkDir(dirname: _Path) -> None:
    """Make a folder in one that exists, unless it exists."""
    if not os.path.isdir(dirname):
        os.mkdir(dirname)
