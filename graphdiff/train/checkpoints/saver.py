"""`Saver`: from a session's variables to a checkpoint, and back."""

import math
import numbers
import os
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from graphdiff.graph import control_dependencies, errors, format_dims, name_scope
from graphdiff.ops.state.placeholders import group, placeholder
from graphdiff.ops.state.updates import assign
from graphdiff.ops.state.variables import Variable, global_variables
from graphdiff.session import Session
from graphdiff.train.checkpoints import files
from graphdiff.train.checkpoints.latest import checkpoint_exists, state_path, update_checkpoint_state
from graphdiff.train.checkpoints.reading import Checkpoint
from graphdiff.train.checkpoints.writing import remove_checkpoint, require_v2, write_checkpoint


class SaverDef:
    """The formats that `write_version` can name. Only `V2` is supported."""

    LEGACY, V1, V2 = range(3)


class Saver:
    """Saves and restores `var_list`: a list of variables, a dict from names in the checkpoint, or all global ones.

    `reshape` lets a variable be restored from another shape of the same size. The last `max_to_keep` checkpoints stay,
    or all of them with `None`, and so does one for every `keep_checkpoint_every_n_hours`. `sharded`,
    `restore_sequentially` and `filename` change nothing: one process writes one data file, and the graph names none.
    """

    def __init__(
        self,
        var_list: Any = None,
        reshape: bool = False,
        sharded: bool = False,
        max_to_keep: int | None = 5,
        keep_checkpoint_every_n_hours: float = 10000.0,
        name: str | None = None,
        restore_sequentially: bool = False,
        saver_def: None = None,
        builder: None = None,
        defer_build: bool = False,
        allow_empty: bool = False,
        write_version: int = SaverDef.V2,
        pad_step_number: bool = False,
        save_relative_paths: bool = False,
        filename: str | None = None,
    ) -> None:
        if saver_def is not None or builder is not None:
            raise NotImplementedError("saver_def and builder are not supported: give a var_list")
        require_v2("write_version", write_version)
        if defer_build and var_list:
            raise ValueError("defer_build is for a Saver of all variables, and cannot go with a var_list")
        if max_to_keep is not None and max_to_keep < 0:
            raise ValueError(f"max_to_keep must not be negative, but is {max_to_keep}")
        self._var_list, self._reshape, self._name, self._allow_empty = var_list, reshape, name, allow_empty
        self._max_to_keep, self._keep_every = max_to_keep, 3600 * keep_checkpoint_every_n_hours
        self._step_digits, self._save_relative_paths = 8 if pad_step_number else 1, save_relative_paths
        self._keep_after = time.time() + self._keep_every
        self._last_checkpoints: list[tuple[str, float]] = []
        self._is_built = False
        if not defer_build:
            self.build()

    def build(self) -> None:
        """Add the ops that restore, for the variables that exist now. Only `defer_build` calls for this."""
        if self._is_built:
            return
        self._variables = _by_name(global_variables() if self._var_list is None else self._var_list)
        if not self._variables and not self._allow_empty:
            raise ValueError("No variables to save")
        variables = list(self._variables.values())
        with name_scope(self._name, "save", variables), control_dependencies(None):
            self._inputs = [placeholder(variable.dtype, variable.shape, "value") for variable in variables]
            self._restore_op = group(list(map(assign, variables, self._inputs)), name="restore_all")
        self._is_built = True

    def _require_ready(self, sess: Any) -> None:
        if not self._is_built:
            raise RuntimeError("this Saver was made with defer_build=True, so call build() first")
        if not isinstance(sess, Session):
            raise TypeError(f"sess must be a Session, not {sess!r}")

    def save(
        self,
        sess: Session,
        save_path: Any,
        global_step: Any = None,
        latest_filename: str | None = None,
        meta_graph_suffix: str = "meta",
        write_meta_graph: bool = True,
        write_state: bool = True,
        strip_default_attrs: bool = False,
        save_debug_info: bool = False,
    ) -> str | None:
        """Write a checkpoint, and give its prefix: `save_path`, and then `global_step` (a number or a tensor) if given.

        Whatever stops it, the previous checkpoint or the new one can be restored. The graph is not saved, so
        `write_meta_graph`, `strip_default_attrs` and `save_debug_info` change nothing.
        """
        self._require_ready(sess)
        if latest_filename and os.path.dirname(latest_filename):
            raise ValueError(f"latest_filename must be a name without a folder, not {latest_filename!r}")
        prefix = os.fsdecode(save_path)
        if global_step is not None:
            step = global_step if isinstance(global_step, numbers.Integral) else sess.run(global_step)
            prefix += f"-{int(step):0{self._step_digits}d}"
        folder = os.path.dirname(prefix)
        if prefix == state_path(folder, latest_filename):
            raise ValueError(f"save_path '{prefix}' collides with latest_filename, the list of checkpoints")
        if not self._variables:
            return None
        values = sess.run(self._variables)
        _make_folder(folder, prefix)
        write_checkpoint(prefix, values)
        if write_state:
            self._record(prefix, latest_filename, meta_graph_suffix)
        return prefix

    def _record(self, prefix: str, latest_filename: str | None, meta_graph_suffix: str) -> None:
        """An old checkpoint goes only after the state file has ceased to name it."""
        folder, real = os.path.dirname(prefix), os.path.realpath(prefix + ".index")
        saved = [x for x in self._last_checkpoints if os.path.realpath(x[0] + ".index") != real]
        saved.append((prefix, time.time()))
        count = self._max_to_keep or 0
        expired, kept = (saved[:-count], saved[-count:]) if count else ([], [])
        paths = [path for path, _ in kept] or [prefix]
        if self._save_relative_paths:
            folder = os.path.relpath(folder or ".")
            paths = [os.path.relpath(path + ".index").removesuffix(".index") for path in paths]
        update_checkpoint_state(folder, paths[-1], paths, latest_filename)
        self._last_checkpoints = kept
        for path, moment in expired:
            if moment > self._keep_after:
                self._keep_after += self._keep_every
            else:
                remove_checkpoint(path, meta_graph_suffix=meta_graph_suffix)

    def restore(self, sess: Session, save_path: Any) -> None:
        """Set the variables, which need not be initialised, from a checkpoint. If anything is wrong, none changes."""
        self._require_ready(sess)
        if not self._variables:
            return
        if save_path is None:
            raise ValueError("Can't load save_path when it is None")
        if not checkpoint_exists(save_path):
            hint = "Give the prefix that save() or tf.train.latest_checkpoint() returns."
            raise ValueError(f"The passed save_path is not a valid checkpoint: {os.fsdecode(save_path)}\n  {hint}")
        checkpoint = Checkpoint(save_path)
        for name, variable in self._variables.items():
            self._require_match(checkpoint, name, variable)
        values = (checkpoint.array(name).reshape(v.shape.as_list()) for name, v in self._variables.items())
        sess.run(self._restore_op, dict(zip(self._inputs, values, strict=True)))

    def _require_match(self, checkpoint: Checkpoint, name: str, variable: Variable) -> None:
        dtype, shape, wanted = checkpoint.dtype(name), checkpoint.entry(name).shape, variable.handle.spec
        fits = math.prod(shape) == math.prod(wanted.shape) if self._reshape else shape == wanted.shape
        if dtype is not wanted.dtype or not fits:
            stored = f"'{name}' in '{checkpoint.index_path}' is {dtype.name} {format_dims(shape)}"
            raise errors.InvalidArgumentError.at(variable.op, f"this variable is {wanted}, but {stored}")

    @property
    def last_checkpoints(self) -> list[str]:
        """The prefixes that count towards `max_to_keep`, oldest first."""
        return [path for path, _ in self._last_checkpoints]

    def set_last_checkpoints_with_time(self, last_checkpoints_with_time: Iterable[tuple[Any, float]]) -> None:
        """Replace the checkpoints that count towards `max_to_keep` with these prefixes and times, oldest first."""
        self._last_checkpoints = [(os.fsdecode(path), moment) for path, moment in last_checkpoints_with_time]

    def recover_last_checkpoints(self, checkpoint_paths: Iterable[Any]) -> None:
        """Count those of these checkpoints that exist towards `max_to_keep`, as after a restart."""
        found = [os.fsdecode(path) for path in checkpoint_paths if checkpoint_exists(path)]
        self._last_checkpoints = [(path, os.path.getmtime(path + ".index")) for path in found]


def _by_name(var_list: Any) -> dict[str, Variable]:
    if not isinstance(var_list, Iterable) or isinstance(var_list, Variable | str):
        raise TypeError(f"var_list must be a list or a dict of variables, not {var_list!r}")
    named: dict[str, Variable] = {}
    pairs = var_list.items() if isinstance(var_list, Mapping) else [(None, variable) for variable in var_list]
    for name, variable in pairs:
        if not isinstance(variable, Variable):
            raise TypeError(f"only a tf.Variable can be saved, not {variable!r}")
        if isinstance(var_list, Mapping) and not (isinstance(name, str) and name[:1] > "\0"):
            raise TypeError(f"the keys of var_list must be names, not {name!r}")
        if (name := name or variable.op.name) in named:
            raise ValueError(f"two variables in var_list are named '{name}'")
        named[name] = variable
    if len(set(named.values())) < len(named):
        raise ValueError("var_list gives one variable two names, so it would be restored twice")
    return named


def _make_folder(folder: str, prefix: str) -> None:
    """As TensorFlow does, this makes one folder but not its parents."""
    if not folder or os.path.isdir(folder):
        return
    with (
        files.reporting(f"make the folder '{folder}'"),
        suppress(FileExistsError, FileNotFoundError, NotADirectoryError),
    ):
        os.mkdir(folder)
    if not os.path.isdir(folder):
        raise ValueError(f"Parent directory of {prefix} doesn't exist, can't save")
