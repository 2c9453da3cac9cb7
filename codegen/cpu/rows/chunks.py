"""Cuts a region's tiles into chunks. Each has its own partial sums, so the cuts never depend on the threads."""

from itertools import accumulate

from codegen.cpu.routines import ceil_div

MOST_CHUNKS = 256
MOST_PARTIAL_BYTES = 256 << 20
MOST_TILES, MOST_CYCLES = 256, 10**9
"""In a chunk, since rounding errors grow with a sum's length and an interrupt waits for it. Memory is bounded first."""
SHARING_CYCLES = 8000
"""The least work that is worth giving to another thread."""
REPAYMENT = 8
"""A further round of chunks must have this many times more work than opening and closing them takes."""


def cut_chunks(tiles: int, tile_cycles: float, chunk_cycles: float, partial_bytes: int, cores: int) -> list[int]:
    """Where each chunk starts, and where the last one ends.

    A round gives every core a chunk, and takes half of what is left. So there are few chunks, and yet the last ones are
    small enough that threads finish together (Hummel, Schonberg and Flynn, 1992).
    """
    most = max(2, min(MOST_CHUNKS, MOST_PARTIAL_BYTES // max(partial_bytes, 1)))
    worthwhile = int(tiles * tile_cycles / (chunk_cycles + SHARING_CYCLES))
    count = max(1, min(cores, most, tiles, worthwhile))
    smallest = max(int(REPAYMENT * (chunk_cycles + SHARING_CYCLES) / tile_cycles), ceil_div(tiles, most))
    largest = max(smallest, min(MOST_TILES, int(MOST_CYCLES / tile_cycles)))
    rounds, left = [], tiles
    while left:
        each = min(left // 2 // count, largest)
        rounds.append(each * count if each >= smallest else left)
        left -= rounds[-1]
    # A thread starts on neighbouring chunks, so those of one core follow each other.
    return [0, *accumulate((size + core) // count for core in range(count) for size in rounds)]
