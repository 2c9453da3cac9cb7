"""Local files: `tf.gfile`, and the same functions under their later names in `tf.io.gfile`."""

import glob
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Any

import graphdiff as tf
from graphdiff.compat.namespaces import Namespace

__all__ = ["Copy", "DeleteRecursively", "Exists", "FastGFile", "GFile", "Glob", "IsDirectory", "ListDirectory"]
__all__ += ["MakeDirs", "MkDir", "Open", "Remove", "Rename", "Walk"]

_Path = str | bytes | os.PathLike[str]


@contextmanager
def _tensorflow_errors() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise tf.errors.NotFoundError(None, None, str(error)) from None
    except FileExistsError as error:
        raise tf.errors.AlreadyExistsError(None, None, str(error)) from None
    except PermissionError as error:
        raise tf.errors.PermissionDeniedError(None, None, str(error)) from None
    except OSError as error:
        raise tf.errors.FailedPreconditionError(None, None, str(error)) from None


@_tensorflow_errors()
def GFile(name: _Path, mode: str = "r") -> IO[Any]:
    """An open file. Text is UTF-8."""
    return open(name, mode) if "b" in mode else open(name, mode, encoding="utf-8", newline="")


Open = FastGFile = GFile


def Exists(filename: _Path) -> bool:
    """Whether there is a file or a folder."""
    return os.path.exists(filename)


def IsDirectory(dirname: _Path) -> bool:
    """Whether there is a folder."""
    return os.path.isdir(dirname)


@_tensorflow_errors()
def ListDirectory(dirname: _Path) -> list[str]:
    """The names in a folder."""
    return os.listdir(os.fsdecode(dirname))


def Glob(filename: _Path | Iterable[_Path]) -> list[str]:
    """The paths that match a pattern, or any of several."""
    patterns = [filename] if isinstance(filename, str | bytes | os.PathLike) else filename
    return [path for pattern in patterns for path in sorted(glob.glob(os.fsdecode(pattern)))]


def Walk(top: _Path, in_order: bool = True) -> Iterator[tuple[str, list[str], list[str]]]:
    """Each folder under `top` with the names of its folders and files. With `in_order`, parents come first."""
    return os.walk(os.fsdecode(top), in_order)


@_tensorflow_errors()
def MakeDirs(dirname: _Path) -> None:
    """Make a folder and its parents, unless it exists."""
    os.makedirs(dirname or ".", exist_ok=True)


@_tensorflow_errors()
def MkDir(dirname: _Path) -> None:
    """Make a folder in one that exists, unless it exists."""
    if not os.path.isdir(dirname):
        os.mkdir(dirname)


@_tensorflow_errors()
def Remove(filename: _Path) -> None:
    """Delete a file."""
    os.remove(filename)


@_tensorflow_errors()
def DeleteRecursively(dirname: _Path) -> None:
    """Delete a folder and all that is in it."""
    shutil.rmtree(dirname)


def _target(path: _Path, overwrite: bool) -> _Path:
    if not overwrite and os.path.exists(path):
        raise FileExistsError(f"'{os.fsdecode(path)}' already exists: pass overwrite=True to replace it")
    return path


@_tensorflow_errors()
def Copy(oldpath: _Path, newpath: _Path, overwrite: bool = False) -> None:
    """Copy a file."""
    shutil.copyfile(oldpath, _target(newpath, overwrite))


@_tensorflow_errors()
def Rename(oldname: _Path, newname: _Path, overwrite: bool = False) -> None:
    """Move a file or a folder."""
    os.replace(oldname, _target(newname, overwrite))


io = Namespace(
    "io",
    gfile=Namespace(
        "io.gfile",
        GFile=GFile,
        copy=Copy,
        exists=Exists,
        glob=Glob,
        isdir=IsDirectory,
        listdir=ListDirectory,
        makedirs=MakeDirs,
        mkdir=MkDir,
        remove=Remove,
        rename=Rename,
        rmtree=DeleteRecursively,
        walk=Walk,
    ),
    write_graph=tf.train.write_graph,
)
