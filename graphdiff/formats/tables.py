"""LevelDB's sorted table, in which a checkpoint keeps its index.

A table is blocks of keys and values, a block that lists those, and a footer that points to the list.
"""

import io
from collections.abc import Iterable, Iterator, Mapping

from graphdiff.formats.checksums import masked_crc32c
from graphdiff.formats.wire import read_exactly, read_varint, varints

_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
_FOOTER_BYTES = 48
_PLAIN, _SNAPPY = b"\0", b"\1"


def write_table(entries: Mapping[bytes, bytes]) -> bytes:
    table = bytearray()

    def append_block(items: Iterable[tuple[bytes, bytes]]) -> bytes:
        block, starts = bytearray(), []
        for key, value in items:
            starts.append(len(block))
            block += varints(0, len(key), len(value)) + key + value
        starts = starts or [0]
        block += b"".join(number.to_bytes(4, "little") for number in [*starts, len(starts)])
        handle = varints(len(table), len(block))
        table.extend(block + _PLAIN + masked_crc32c(bytes(block + _PLAIN)).to_bytes(4, "little"))
        return handle

    contents = append_block(sorted(entries.items()))
    handles = append_block([]) + append_block([(max(entries), contents)])
    return bytes(table + handles.ljust(_FOOTER_BYTES - len(_MAGIC), b"\0") + _MAGIC)


def read_table(table: bytes) -> dict[bytes, bytes]:
    """Raises `ValueError` for a table that is damaged."""
    if len(table) < _FOOTER_BYTES or not table.endswith(_MAGIC):
        raise ValueError("it is cut short, or is another kind of file")
    footer = io.BytesIO(table[-_FOOTER_BYTES:])
    _, _, *directory = (read_varint(footer) for _ in range(4))
    entries: dict[bytes, bytes] = {}
    for _key, handle in _block_entries(table, *directory):
        stream = io.BytesIO(handle)
        entries.update(_block_entries(table, read_varint(stream), read_varint(stream)))
    return entries


def _block_entries(table: bytes, start: int, size: int) -> Iterator[tuple[bytes, bytes]]:
    end = start + size + 1
    if end + 4 > len(table) or masked_crc32c(table[start:end]) != int.from_bytes(table[end : end + 4], "little"):
        raise ValueError("a block does not match its checksum")
    block, compression = table[start : end - 1], table[end - 1 : end]
    if compression not in (_PLAIN, _SNAPPY):
        raise ValueError("a block is compressed in an unknown way")
    block = _from_snappy(block) if compression == _SNAPPY else block
    length = len(block) - 4 * (int.from_bytes(block[-4:], "little") + 1)
    stream, key = io.BytesIO(block), b""
    while stream.tell() < length:
        shared, fresh, value_size = (read_varint(stream) for _ in range(3))
        key = key[:shared] + read_exactly(stream, fresh)
        yield key, read_exactly(stream, value_size)


def _from_snappy(data: bytes) -> bytes:
    """Early releases of TensorFlow 1 compressed the index."""
    stream, plain = io.BytesIO(data), bytearray()

    def number(size: int) -> int:
        return int.from_bytes(read_exactly(stream, size), "little")

    total = read_varint(stream)
    while len(plain) < total:
        field, kind = divmod(number(1), 4)
        if kind == 0:
            plain += read_exactly(stream, 1 + (field if field < 60 else number(field - 59)))
            continue
        count, back = (4 + field % 8, field // 8 << 8 | number(1)) if kind == 1 else (field + 1, number(2 * kind - 2))
        if not 0 < back <= len(plain):
            raise ValueError("a compressed block is malformed")
        for _ in range(count):  # A copy may overlap its own output.
            plain.append(plain[-back])
    return bytes(plain)
