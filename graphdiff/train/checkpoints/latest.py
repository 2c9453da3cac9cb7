"""The text file, usually `checkpoint`, that names the checkpoints of a folder, and finding one through it."""

import codecs
import os
import re
import warnings
from collections.abc import Iterable
from typing import Any

from graphdiff.formats.sizes import read_whole
from graphdiff.train.checkpoints import files
from graphdiff.train.checkpoints.reading import CheckpointReader

_FIELD = rb"""\s*(?:#.*|(\w+)\s*:\s*(?:"((?:[^"\\\n]|\\.)*)"|'((?:[^'\\\n]|\\.)*)'|([-+.\w]+)))\s*"""
"""A comment, or a name with a quoted string or a number."""


class CheckpointState:
    """The contents of the file, which is a protocol buffer as text."""

    def __init__(self, latest: str, paths: list[str], timestamps: list[float], preserved: float) -> None:
        self.model_checkpoint_path, self.all_model_checkpoint_paths = latest, paths
        self.all_model_checkpoint_timestamps, self.last_preserved_timestamp = timestamps, preserved

    def __str__(self) -> str:
        escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})
        return "".join(
            f'{name}: "{value.translate(escapes)}"\n' if isinstance(value, str) else f"{name}: {float(value)}\n"
            for name, values in vars(self).items()
            for value in (values if isinstance(values, list) else filter(None, [values]))
        )


def _parse(text: bytes) -> CheckpointState:
    found: dict[str, list[Any]] = {name: [] for name in vars(CheckpointState("", [], [], 0))}
    pattern, position = re.compile(_FIELD), 0
    while position < len(text):
        match = pattern.match(text, position)
        if match is None or (match[1] and match[1].decode() not in found):
            raise ValueError(f"{text[position : position + 40]!r} is not one of its fields")
        if match[1]:
            name, value = match[1].decode(), match[2] or match[3] or match[4] or b""
            found[name].append(os.fsdecode(codecs.escape_decode(value)[0]) if "path" in name else float(value))
        position = match.end()
    latest, paths, timestamps, preserved = found.values()
    return CheckpointState(latest[-1] if latest else "", paths, timestamps, preserved[-1] if preserved else 0.0)


def state_path(folder: str, latest_filename: str | None) -> str:
    return os.path.join(folder, latest_filename or "checkpoint")


def update_checkpoint_state(
    save_dir: Any,
    model_checkpoint_path: Any,
    all_model_checkpoint_paths: Iterable[Any] | None = None,
    latest_filename: str | None = None,
    all_model_checkpoint_timestamps: Iterable[float] | None = None,
    last_preserved_timestamp: float | None = None,
) -> None:
    """Record the latest checkpoint of a folder, and the ones before it, oldest first."""
    folder, latest = os.fsdecode(save_dir), os.fsdecode(model_checkpoint_path)
    paths = [os.fsdecode(path) for path in all_model_checkpoint_paths or ()]
    paths += [] if paths[-1:] == [latest] else [latest]
    if not os.path.isabs(folder):
        paths = [path if os.path.isabs(path) else _from_folder(path, folder) for path in paths]
    timestamps = list(all_model_checkpoint_timestamps or ())
    if timestamps and len(timestamps) != len(paths):
        raise ValueError(f"there are {len(timestamps)} timestamps for {len(paths)} checkpoints")
    state = CheckpointState(paths[-1], paths, timestamps, last_preserved_timestamp or 0.0)
    path = state_path(folder, latest_filename)
    with files.reporting(f"write '{path}'"):
        files.write(path, [os.fsencode(str(state))])


def _from_folder(prefix: str, folder: str) -> str:
    """A prefix is no file's name, and may even end in a slash."""
    return os.path.relpath(prefix + ".index", folder or ".").removesuffix(".index") or "./"


def get_checkpoint_state(checkpoint_dir: Any, latest_filename: str | None = None) -> CheckpointState | None:
    """An object with the folder's `model_checkpoint_path` and `all_model_checkpoint_paths`, or `None`."""
    folder = os.fsdecode(checkpoint_dir)
    path = state_path(folder, latest_filename)
    if not os.path.isfile(path):
        return None
    try:
        with files.reporting(f"read '{path}'"):
            state = _parse(read_whole(path).rstrip())
    except ValueError as error:
        warnings.warn(f"'{path}' is damaged, and is ignored: {error}", stacklevel=2)
        return None
    if not state.model_checkpoint_path:
        raise ValueError(f"'{path}' names no checkpoint")
    state.model_checkpoint_path = os.path.join(folder, state.model_checkpoint_path)
    state.all_model_checkpoint_paths = [os.path.join(folder, path) for path in state.all_model_checkpoint_paths]
    return state


def checkpoint_exists(checkpoint_prefix: Any) -> bool:
    """Whether there is a checkpoint with this prefix."""
    return os.path.isfile(os.fsdecode(checkpoint_prefix) + ".index")


def latest_checkpoint(checkpoint_dir: Any, latest_filename: str | None = None) -> str | None:
    """The prefix of the checkpoint that was last saved in a folder, or `None`."""
    state = get_checkpoint_state(checkpoint_dir, latest_filename)
    if state is None:
        return None
    if not checkpoint_exists(state.model_checkpoint_path):
        warnings.warn(f"the latest checkpoint, '{state.model_checkpoint_path}', has no index file", stacklevel=2)
        return None
    return state.model_checkpoint_path


def load_checkpoint(ckpt_dir_or_file: Any) -> CheckpointReader:
    """A reader for the checkpoint with this prefix, or for the latest one of this folder."""
    if checkpoint_exists(ckpt_dir_or_file) or not os.path.isdir(ckpt_dir_or_file):
        return CheckpointReader(ckpt_dir_or_file)
    prefix = latest_checkpoint(ckpt_dir_or_file)
    if prefix is None:
        raise ValueError(f"the folder '{os.fsdecode(ckpt_dir_or_file)}' has no 'checkpoint' file, or no checkpoint")
    return CheckpointReader(prefix)


def list_variables(ckpt_dir_or_file: Any) -> list[tuple[str, list[int]]]:
    """The name and shape of each tensor in a checkpoint, sorted by name."""
    return sorted(load_checkpoint(ckpt_dir_or_file).get_variable_to_shape_map().items())


def load_variable(ckpt_dir_or_file: Any, name: str) -> Any:
    """The value of one tensor in a checkpoint. The name may end in `:0`."""
    return load_checkpoint(ckpt_dir_or_file).get_tensor(name.removesuffix(":0"))
