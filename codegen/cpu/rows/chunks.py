"""Cuts a region's tiles into chunks. Each has its own partial sums, so the cuts never depend on the threads."""

from itertools import accumulate

from codegen.cpu.task import MOST_CHUNK_CYCLES
from codegen.sizes import ceil_div

MOST_CHUNKS = 256
MOST_PARTIAL_BYTES = 256 << 20
MOST_TILES = 256
"""In a chunk, since rounding errors grow with a sum's length."""
SHARING_CYCLES = 8000
"""The least work that is worth giving to another thread."""
REPAYMENT = 8
"""A further round of chunks must have this many times more work than opening and closing them takes."""


def _most_chunks(partial_bytes: int) -> int:
    return max(2, min(MOST_CHUNKS, MOST_PARTIAL_BYTES // max(partial_bytes, 1)))


def _most_tiles(tile_cycles: float) -> int:
    return max(1, min(MOST_TILES, int(MOST_CHUNK_CYCLES / tile_cycles)))


def cut_passes(tiles: int, tile_cycles: float, partial_bytes: int) -> list[range]:
    """A batch that would need too many chunks, or too long ones, runs in passes that reuse the partial sums' memory."""
    count = ceil_div(tiles, _most_chunks(partial_bytes) * _most_tiles(tile_cycles))
    return [range(tiles * number // count, tiles * (number + 1) // count) for number in range(count)]


def cut_chunks(tiles: int, tile_cycles: float, chunk_cycles: float, partial_bytes: int, cores: int) -> list[int]:
    """Where each chunk starts, and where the last one ends.

    A round gives every core a chunk, and takes half of what is left. So there are few chunks, and yet the last ones are
    small enough that threads finish together (Hummel, Schonberg and Flynn, 1992).
    """
    most = _most_chunks(partial_bytes)
    worthwhile = int(tiles * tile_cycles / (chunk_cycles + SHARING_CYCLES))
    count = max(1, min(cores, most, tiles, worthwhile))
    smallest = max(int(REPAYMENT * (chunk_cycles + SHARING_CYCLES) / tile_cycles), ceil_div(tiles, most))
    largest = max(smallest, _most_tiles(tile_cycles))
    rounds, left = [], tiles
    while left:
        each = min(left // 2 // count, largest)
        rounds.append(each * count if each >= smallest else left)
        left -= rounds[-1]
    # A thread starts on neighbouring chunks, so those of one core follow each other.
    return [0, *accumulate((size + core) // count for core in range(count) for size in rounds)]
