"""TensorFlow's masked CRC-32C, in NumPy, so that checkpoints need no extra.

The remainder is linear in the data. So two runs of words fold into one: the first is moved on by the length of the
second, and added to it.
"""

from functools import cache

import numpy as np

_POLYNOMIAL = 0x82F63B78
_START = bytes.fromhex("54641f64")
"""These bytes take a remainder of zero to all ones, where the CRC starts. Zeros before them change nothing."""
_LONGEST_RUN = 1 << 14


@cache
def _tables(distance: int) -> np.ndarray:
    """For each byte of a word, what its 256 values become `distance` words later. That is a power of two."""
    if distance > 1:
        return _moved(_tables(distance // 2).ravel(), distance // 2).reshape(4, 256)
    words = np.arange(256, dtype="<u4") << np.arange(0, 32, 8, dtype="<u4")[:, None]
    for _ in range(32):
        words = words >> 1 ^ (words & 1) * _POLYNOMIAL
    return words


def _moved(words: np.ndarray, distance: int) -> np.ndarray:
    a, b, c, d = map(np.take, _tables(distance), words.view(np.uint8).reshape(-1, 4).T)
    return a ^ b ^ c ^ d


def masked_crc32c(data: bytes | np.ndarray) -> int:
    """The CRC-32C, rotated and offset so that data which holds checksums still gets a good one."""
    octets = np.frombuffer(data, np.uint8)
    run = min(_LONGEST_RUN, 1 << (octets.size // 4 + 1).bit_length())
    odd = octets.size % (4 * run)
    head = _START + octets[:odd].tobytes()
    pieces = np.frombuffer(bytes(-len(head) % (4 * run)) + head, "<u4"), octets[odd:].view("<u4")
    words, *rest = (row for piece in pieces for row in piece.reshape(-1, run))
    for row in rest:
        words = _moved(words, run) ^ row
    while run := run // 2:
        words = _moved(words[:run], run) ^ words[run:]
    crc = int(_moved(words, 1)[0]) ^ 0xFFFFFFFF
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
