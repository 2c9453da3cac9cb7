"""The values of a checkpoint's index: TensorFlow's messages BundleHeaderProto and BundleEntryProto."""

from typing import NamedTuple

from graphdiff.formats.wire import Message, fixed32_field, integer_field, message_field

FORMAT_VERSION = 1
WHOLE_AXIS = -1


class Header(NamedTuple):
    shards: int
    is_big_endian: bool = False
    oldest_reader: int = 0

    def encode(self) -> bytes:
        return integer_field(1, self.shards) + message_field(3, integer_field(1, FORMAT_VERSION))

    @staticmethod
    def decode(data: bytes) -> "Header":
        message = Message(data)
        if not message.integer(1):
            raise ValueError("its header is missing")
        return Header(message.integer(1), bool(message.integer(2)), message.message(3).integer(2))


class Entry(NamedTuple):
    """Where one tensor is."""

    dtype: int
    shape: tuple[int, ...]
    shard: int
    offset: int
    size: int
    checksum: int
    parts: tuple[list[tuple[int, int]], ...] = ()
    """For a partitioned variable, each part's start and length along each axis. The parts have entries of their own."""

    def encode(self) -> bytes:
        shape = b"".join(message_field(2, integer_field(1, extent)) for extent in self.shape)
        place = b"".join(map(integer_field, (3, 4, 5), (self.shard, self.offset, self.size)))
        return integer_field(1, self.dtype) + message_field(2, shape) + place + fixed32_field(6, self.checksum)

    @staticmethod
    def decode(data: bytes) -> "Entry":
        message = Message(data)
        shape = tuple(axis.integer(1) for axis in message.message(2).messages(2))
        parts = tuple(
            [(axis.integer(1), axis.integers.get(2, WHOLE_AXIS)) for axis in part.messages(1)]
            for part in message.messages(7)
        )
        dtype, shard, offset, size, checksum = map(message.integer, (1, 3, 4, 5, 6))
        return Entry(dtype, shape, shard, offset, size, checksum, parts)
