"""TensorFlow's checksums, and the records that its event files consist of."""

import numpy as np

from graphdiff.formats.extras import require


def masked_crc32c(data: bytes | np.ndarray) -> int:
    """The CRC-32C, rotated and offset so that data which holds checksums still gets a good one."""
    crc = require("google_crc32c", "formats").value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def as_record(data: bytes) -> bytes:
    """The length and the data, each followed by its checksum."""
    parts = (len(data).to_bytes(8, "little"), data)
    return b"".join(part + masked_crc32c(part).to_bytes(4, "little") for part in parts)
