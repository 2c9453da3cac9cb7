"""The records that TensorFlow's event files consist of."""

from graphdiff.formats.checksums import masked_crc32c


def as_record(data: bytes) -> bytes:
    """The length and the data, each followed by its checksum."""
    parts = (len(data).to_bytes(8, "little"), data)
    return b"".join(part + masked_crc32c(part).to_bytes(4, "little") for part in parts)
