"""Along one axis of a resized image: which pixels each new one reads, and with what weights.

Positions are worked out in float32, as in TensorFlow, since rounding decides which pixel is nearest.
"""

from typing import NamedTuple

import numpy as np

_CUBIC_STEPS = 1024
"""TensorFlow rounds a position to this many steps between pixels before it takes the cubic's weights."""


class Grid(NamedTuple):
    extent: int
    new_extent: int
    align_corners: bool
    half_pixel_centers: bool

    @property
    def scale(self) -> np.float32:
        ends = self.align_corners and self.new_extent > 1
        return np.float32(self.extent - ends) / np.float32(self.new_extent - ends)

    def positions(self, offset: float) -> np.ndarray:
        """Where the point `offset` into each new pixel lies among the old ones."""
        return (np.arange(self.new_extent, dtype=np.float32) + offset) * self.scale

    def centres(self) -> np.ndarray:
        return self.positions(0.5) - 0.5 if self.half_pixel_centers else self.positions(0)


class Taps(NamedTuple):
    """Both are `[taps, new extent]`. An index past an edge stands for that edge."""

    indices: np.ndarray
    weights: np.ndarray

    def transposed(self, extent: int) -> "Taps":
        """For each old pixel, the new ones that read it, filled up with weights of zero. Indices must be in range."""
        order = np.argsort(self.indices, None, stable=True)
        pixels = self.indices.ravel()[order]
        slots = np.arange(pixels.size) - np.searchsorted(pixels, pixels)
        indices, weights = np.zeros((slots.max() + 1, extent), np.int64), np.zeros((slots.max() + 1, extent))
        indices[slots, pixels], weights[slots, pixels] = order % self.indices.shape[1], self.weights.ravel()[order]
        return Taps(indices, weights)


def nearest(grid: Grid) -> Taps:
    positions = grid.positions(0.5 * grid.half_pixel_centers).astype(np.float64)
    return Taps(np.floor(positions + 0.5 * grid.align_corners)[None], np.ones((1, grid.new_extent)))


def linear(grid: Grid) -> Taps:
    centres = grid.centres()
    fraction = (centres - np.floor(centres)).astype(np.float64)
    return Taps(np.stack([np.floor(centres), np.ceil(centres)]), np.stack([1 - fraction, fraction]))


def cubic(grid: Grid) -> Taps:
    """Keys's cubic convolution. With half-pixel centres, taps past an edge are dropped and the rest scaled up."""
    centres, steps = grid.centres(), np.arange(-1, 3)[:, None]
    fraction = np.rint((centres - np.floor(centres)) * _CUBIC_STEPS) / _CUBIC_STEPS
    indices, d, a = np.floor(centres) + steps, abs(steps - fraction), -0.5 if grid.half_pixel_centers else -0.75
    weights = np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4))
    if grid.half_pixel_centers:
        weights = weights * ((indices >= 0) & (indices < grid.extent))
    return Taps(indices, weights / weights.sum(0))


def area(grid: Grid) -> Taps:
    """Each old pixel counts by how much of the new one it covers."""
    starts, ends = grid.positions(0), grid.positions(1)
    indices = np.floor(starts) + np.arange(max((np.ceil(ends) - np.floor(starts)).max(), 1))[:, None]
    covered = np.maximum(np.minimum(indices + 1, ends) - np.maximum(indices, starts), 0)
    return Taps(indices, covered / grid.scale if grid.scale else covered + 1)
