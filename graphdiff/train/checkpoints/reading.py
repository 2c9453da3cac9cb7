"""Reading a checkpoint. Every byte is held to a checksum before it is used."""

import io
import math
import os
from typing import Any

import numpy as np

from graphdiff.formats.checksums import masked_crc32c
from graphdiff.formats.messages import DATA_TYPES
from graphdiff.formats.sizes import read_whole
from graphdiff.formats.tables import read_table
from graphdiff.formats.tensors import read_dtype
from graphdiff.formats.wire import read_exactly, read_varint
from graphdiff.graph import DType, dtypes, errors
from graphdiff.train.checkpoints.files import reporting
from graphdiff.train.checkpoints.index import FORMAT_VERSION, WHOLE_AXIS, Entry, Header


def data_path(prefix: str, shard: int, shards: int) -> str:
    return f"{prefix}.data-{shard:05d}-of-{shards:05d}"


class Checkpoint:
    """The files with one prefix. The index is read at once, and each tensor when it is asked for."""

    def __init__(self, prefix: Any) -> None:
        self._prefix = os.fsdecode(prefix)
        self.index_path = self._prefix + ".index"
        try:
            with reporting(f"open the checkpoint index '{self.index_path}'"):
                table = read_table(read_whole(self.index_path))
            header = Header.decode(table.pop(b"", b""))
            self._entries = {key: Entry.decode(value) for key, value in table.items()}
            # The keys of a partitioned variable's parts start with a zero.
            self.names = [key.decode() for key in table if key[0]]
        except ValueError as error:
            raise errors.DataLossError(None, None, f"'{self.index_path}' is damaged: {error}") from None
        if header.is_big_endian or header.oldest_reader > FORMAT_VERSION:
            reason = "is big-endian" if header.is_big_endian else "has a newer format than graphdiff reads"
            raise errors.UnimplementedError(None, None, f"'{self.index_path}' {reason}")
        self.shards = header.shards

    def __contains__(self, name: str) -> bool:
        return os.fsencode(name) in self._entries

    def entry(self, name: str) -> Entry:
        if name not in self:
            raise errors.NotFoundError(None, None, f"Key {name} not found in checkpoint '{self.index_path}'")
        return self._entries[os.fsencode(name)]

    def dtype(self, name: str) -> DType:
        try:
            return read_dtype(self.entry(name).dtype)
        except TypeError as error:
            reason = f"cannot read '{name}' from '{self.index_path}': {error}"
            raise errors.UnimplementedError(None, None, reason) from None

    def array(self, name: str) -> np.ndarray:
        entry, dtype = self.entry(name), self.dtype(name)
        return self._assembled(name, entry, dtype) if entry.parts else self._read(name, entry, dtype)

    def _read(self, name: str, entry: Entry, dtype: DType) -> np.ndarray:
        path, shape = data_path(self._prefix, entry.shard, self.shards), entry.shape
        action = f"read '{name}' from '{path}'"
        with reporting(action), open(path, "rb") as file:
            length = os.fstat(file.fileno()).st_size
            if entry.offset + entry.size > length:
                reason = f"the file is cut short: it has {length} bytes, and needs {entry.offset + entry.size}"
                raise errors.OutOfRangeError(None, None, f"cannot {action}: {reason}")
            data = np.empty(entry.size, np.uint8)
            file.seek(entry.offset)
            file.readinto(data.data)
        try:
            checked, elements = _strings(data, math.prod(shape)) if dtype is dtypes.string else (data, None)
            if masked_crc32c(checked) != entry.checksum:
                raise ValueError("its bytes do not match their checksum")
            return (data.view(dtype.numpy) if elements is None else elements).reshape(shape)
        except ValueError as error:
            raise errors.DataLossError(None, None, f"cannot {action}, which is damaged: {error}") from None

    def _assembled(self, name: str, entry: Entry, dtype: DType) -> np.ndarray:
        """A variable that TensorFlow saved in parts."""
        failure = errors.DataLossError(None, None, f"the parts of '{name}' in '{self.index_path}' do not make it up")
        parts, shape = [], entry.shape
        for extents in entry.parts:
            stored = self._entries.get(_part_key(name, extents))
            if stored is None or len(extents) != len(shape):
                raise failure
            place = tuple(slice(start, None if count == WHOLE_AXIS else start + count) for start, count in extents)
            parts.append((place, self._read(name, stored, dtype)))
        if sum(part.size for _, part in parts) != math.prod(shape):
            raise failure
        whole, filled = np.empty(shape, dtype.numpy), np.zeros(shape, bool)
        for place, part in parts:
            if part.shape != filled[place].shape or filled[place].any():
                raise failure
            whole[place], filled[place] = part, True
        return whole


class CheckpointReader:
    """The tensors of the checkpoint with this prefix, by name. Each is read when it is asked for."""

    def __init__(self, filepattern: Any) -> None:
        self._checkpoint = Checkpoint(filepattern)

    def has_tensor(self, tensor_str: str | bytes) -> bool:
        """Whether the checkpoint has a tensor of this name."""
        return os.fsdecode(tensor_str) in self._checkpoint

    def get_variable_to_shape_map(self) -> dict[str, list[int]]:
        """The shape of each tensor."""
        return {name: list(self._checkpoint.entry(name).shape) for name in self._checkpoint.names}

    def get_variable_to_dtype_map(self) -> dict[str, DType]:
        """The dtype of each tensor."""
        return {name: self._checkpoint.dtype(name) for name in self._checkpoint.names}

    def debug_string(self) -> bytes:
        """A line for each tensor, with its name, dtype and shape."""
        lines = []
        for name in self._checkpoint.names:
            entry = self._checkpoint.entry(name)
            dtype = f"DT_{DATA_TYPES[entry.dtype]}" if entry.dtype < len(DATA_TYPES) else entry.dtype
            lines.append(f"{name} ({dtype}) [{','.join(map(str, entry.shape))}]\n")
        return "".join(lines).encode()

    def get_tensor(self, tensor_str: str | bytes) -> Any:
        """The value of one tensor, as a new array or a scalar."""
        array = self._checkpoint.array(os.fsdecode(tensor_str))
        return array if array.ndim else array[()]


def _strings(data: np.ndarray, count: int) -> tuple[bytes, np.ndarray]:
    """What the checksum covers, and the strings. They follow their lengths, and a checksum of those."""
    stream = io.BytesIO(data.tobytes())
    lengths = [read_varint(stream) for _ in range(count)]
    own_checksum, strings = read_exactly(stream, 4), [read_exactly(stream, length) for length in lengths]
    widened = (length.to_bytes(4 if length < 2**32 else 8, "little") for length in lengths)
    return b"".join([*widened, own_checksum, *strings]), np.array(strings, object)


def _part_key(name: str, extents: list[tuple[int, int]]) -> bytes:
    """The name, the rank, and each start and length, in TensorFlow's code that sorts as the numbers do."""
    key = b"\0" + name.encode() + b"\0\1" + (bytes([1, len(extents)]) if extents else b"\0")
    for number in (number for extent in extents for number in extent):
        size = max(number, ~number).bit_length() // 7 + 1
        marker = (1 << size) - 1 << 7 * size
        key += (number % (1 << 8 * size) ^ marker).to_bytes(size, "big")
    return key
