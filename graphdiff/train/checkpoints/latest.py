"""The text file, usually `checkpoint`, that names the checkpoints of a folder, and finding one through it."""

import os
import warnings
from collections.abc import Iterable
from typing import Any

from graphdiff.formats.messages import message_class
from graphdiff.train.checkpoints import files
from graphdiff.train.checkpoints.reading import CheckpointReader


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
    from google.protobuf import text_format

    folder, latest = os.fsdecode(save_dir), os.fsdecode(model_checkpoint_path)
    paths = [os.fsdecode(path) for path in all_model_checkpoint_paths or ()]
    paths += [] if paths[-1:] == [latest] else [latest]
    if not os.path.isabs(folder):
        paths = [path if os.path.isabs(path) else _from_folder(path, folder) for path in paths]
    timestamps = list(all_model_checkpoint_timestamps or ())
    if timestamps and len(timestamps) != len(paths):
        raise ValueError(f"there are {len(timestamps)} timestamps for {len(paths)} checkpoints")
    state = message_class("CheckpointState")(
        model_checkpoint_path=paths[-1],
        all_model_checkpoint_paths=paths,
        all_model_checkpoint_timestamps=timestamps,
        last_preserved_timestamp=last_preserved_timestamp,
    )
    path = state_path(folder, latest_filename)
    with files.reporting(f"write '{path}'"):
        files.write(path, [text_format.MessageToString(state, as_utf8=True).encode()])


def _from_folder(prefix: str, folder: str) -> str:
    """A prefix is no file's name, and may even end in a slash."""
    return os.path.relpath(prefix + ".index", folder or ".").removesuffix(".index") or "./"


def get_checkpoint_state(checkpoint_dir: Any, latest_filename: str | None = None) -> Any:
    """An object with the folder's `model_checkpoint_path` and `all_model_checkpoint_paths`, or `None`."""
    from google.protobuf import text_format

    folder = os.fsdecode(checkpoint_dir)
    path = state_path(folder, latest_filename)
    if not os.path.isfile(path):
        return None
    try:
        with files.reporting(f"read '{path}'"), open(path, encoding="utf-8") as file:
            state = text_format.Merge(file.read(), message_class("CheckpointState")())
    except (text_format.ParseError, UnicodeError) as error:
        warnings.warn(f"'{path}' is damaged, and is ignored: {error}", stacklevel=2)
        return None
    if not state.model_checkpoint_path:
        raise ValueError(f"'{path}' names no checkpoint")
    state.model_checkpoint_path = os.path.join(folder, state.model_checkpoint_path)
    state.all_model_checkpoint_paths[:] = [os.path.join(folder, x) for x in state.all_model_checkpoint_paths]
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
