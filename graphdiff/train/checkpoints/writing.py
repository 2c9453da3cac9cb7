"""Writing and removing the files of one checkpoint. At every moment, its index describes data that are whole."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from graphdiff.formats.checksums import masked_crc32c
from graphdiff.formats.tables import write_table
from graphdiff.formats.tensors import dtype_number
from graphdiff.graph import as_dtype, errors
from graphdiff.train.checkpoints import files
from graphdiff.train.checkpoints.index import Entry, Header
from graphdiff.train.checkpoints.reading import Checkpoint, data_path


def write_checkpoint(prefix: str, arrays: Mapping[str, np.ndarray]) -> None:
    """Save numeric arrays by name.

    The index and the data cannot be replaced in one step. But the name of the data file depends on the number of
    shards in the index. So over an existing checkpoint, the new one first goes in as the first of two shards, the
    other being empty, and is then given its usual name.
    """
    entries, pieces = _laid_out(arrays)
    usual, interim = data_path(prefix, 0, 1), data_path(prefix, 0, 2)

    def write_index(shards: int) -> None:
        files.write(prefix + ".index", [write_table({b"": Header(shards).encode(), **entries})])

    with files.reporting(f"save the checkpoint '{prefix}'"):
        shards = _shards_in_use(prefix)
        _remove_data(prefix, shards_to_keep=shards)
        if shards == 1:
            files.write(interim, pieces)
            write_index(2)
            try:
                files.link(interim, usual)
            except OSError:  # Some file systems have no hard links.
                files.write(usual, pieces)
        else:
            files.write(usual, pieces)
        write_index(1)
        _remove_data(prefix, shards_to_keep=1)


def _laid_out(arrays: Mapping[str, np.ndarray]) -> tuple[dict[bytes, bytes], list[np.ndarray]]:
    """The index's entries, and the bytes of each array in the order of the data file."""
    entries, pieces, offset = {}, [], 0
    for name, array in sorted(arrays.items()):
        piece = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        entry = Entry(dtype_number(as_dtype(array.dtype)), array.shape, 0, offset, piece.size, masked_crc32c(piece))
        entries[name.encode()] = entry.encode()
        pieces.append(piece)
        offset += piece.size
    return entries, pieces


def _shards_in_use(prefix: str) -> int:
    try:
        return Checkpoint(prefix).shards
    except (errors.NotFoundError, errors.DataLossError):
        return 0


def _remove_data(prefix: str, shards_to_keep: int = 0) -> None:
    """Remove data files that belong to another count of shards, and whatever an interrupted save left."""
    folder, stem = os.path.split(prefix)
    data = r"\.data-\d{5}-of-\d{5}"
    ours = re.compile(rf"{re.escape(stem)}({data}|({data}|\.index){files.TEMPORARY})")
    for name in filter(ours.fullmatch, os.listdir(folder or ".")):
        if not name.endswith(f"-of-{shards_to_keep:05d}"):
            files.remove(os.path.join(folder, name))


def remove_checkpoint(
    checkpoint_prefix: Any, checkpoint_format_version: int = 2, meta_graph_suffix: str = "meta"
) -> None:
    """Delete the files of a checkpoint, if it has any."""
    require_v2("checkpoint_format_version", checkpoint_format_version)
    prefix = os.fsdecode(checkpoint_prefix)
    with files.reporting(f"remove the checkpoint '{prefix}'"), suppress(FileNotFoundError):
        # The index goes first, so that no checkpoint is ever seen without its data.
        files.remove(prefix + ".index")
        files.remove(f"{prefix}.{meta_graph_suffix}")
        _remove_data(prefix)


def require_v2(argument: str, version: int) -> None:
    if version != 2:
        raise NotImplementedError(f"{argument}={version} is not supported: checkpoints are in TensorFlow's V2 format")
