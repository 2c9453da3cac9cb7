"""The wire format of protocol buffers, for the few small messages of a checkpoint, which must need no extra.

Whatever reads raises `ValueError` for bytes that are malformed.
"""

import io

_VARINT, _FIXED_64, _DELIMITED, _FIXED_32 = 0, 1, 2, 5


def varints(*numbers: int) -> bytes:
    encoded = bytearray()
    for number in numbers:
        while number >= 0x80:
            encoded.append(number & 0x7F | 0x80)
            number >>= 7
        encoded.append(number)
    return bytes(encoded)


def integer_field(field: int, value: int) -> bytes:
    """Zero is the default, and is left out."""
    return varints(field << 3 | _VARINT, value) if value else b""


def fixed32_field(field: int, value: int) -> bytes:
    return varints(field << 3 | _FIXED_32) + value.to_bytes(4, "little")


def message_field(field: int, contents: bytes) -> bytes:
    return varints(field << 3 | _DELIMITED, len(contents)) + contents


def read_varint(stream: io.BytesIO) -> int:
    """Only numbers that are not negative as an int64."""
    number = 0
    for shift in range(0, 63, 7):
        (byte,) = read_exactly(stream, 1)
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number
    raise ValueError("a number in it is out of range")


def read_exactly(stream: io.BytesIO, size: int) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        raise ValueError("an entry is cut short")
    return data


class Message:
    """The fields of a message, by their numbers."""

    def __init__(self, data: bytes = b"") -> None:
        self.integers: dict[int, int] = {}
        self._nested: dict[int, list[bytes]] = {}
        stream = io.BytesIO(data)
        while stream.tell() < len(data):
            field, kind = divmod(read_varint(stream), 8)
            if kind == _DELIMITED:
                self._nested.setdefault(field, []).append(read_exactly(stream, read_varint(stream)))
            elif kind == _VARINT:
                self.integers[field] = read_varint(stream)
            elif kind in (_FIXED_32, _FIXED_64):
                self.integers[field] = int.from_bytes(read_exactly(stream, 4 if kind == _FIXED_32 else 8), "little")
            else:
                raise ValueError("a field in it is of no known kind")

    def integer(self, field: int) -> int:
        return self.integers.get(field, 0)

    def messages(self, field: int) -> list["Message"]:
        return list(map(Message, self._nested.get(field, ())))

    def message(self, field: int) -> "Message":
        return Message(b"".join(self._nested.get(field, ())))
