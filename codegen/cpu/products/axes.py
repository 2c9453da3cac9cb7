"""Rearranges the axes of accesses without changing which elements they reach, or in what order within a group."""

from collections.abc import Mapping, Sequence

from codegen.ir import Shape
from codegen.kernels import Access, Affine, Bound, pick_axes

SHORT_RUN = 8
"""An axis shorter than this joins the one before it even if a bound must then be tested inside the run."""


def scale_axes(access: Access, factors: Mapping[int, int]) -> Access:
    """Longer steps along some axes."""

    def scale(position: Affine) -> Affine:
        return Affine(position.offset, tuple(x * factors.get(axis, 1) for axis, x in enumerate(position.strides)))

    bounds = tuple(Bound(scale(bound.position), bound.limit) for bound in access.bounds)
    return Access(access.buffer, scale(access.position), bounds)


def steps_along(access: Access, axis: int) -> tuple[int, ...]:
    """How far the position moves, and then each bound's."""
    return access.position.strides[axis], *(bound.position.strides[axis] for bound in access.bounds)


def swap_groups(access: Access, batch_rank: int, first_rank: int) -> Access:
    """Exchange the two groups that follow the batch."""
    middle = batch_rank + first_rank
    return pick_axes(
        access, [*range(batch_rank), *range(middle, len(access.position.strides)), *range(batch_rank, middle)]
    )


def simplify_groups(groups: Sequence[Shape], accesses: Sequence[Access]) -> tuple[list[Shape], list[Access]]:
    """Give each empty group an axis, and after the batch join neighbours that all these accesses walk as one."""
    numbers = iter(range(sum(map(len, groups))))
    axes = [axis for group in groups for axis in ([next(numbers) for _ in group] if group else (None,))]
    accesses = [pick_axes(access, axes) for access in accesses]
    joined = [groups[0] or (1,)]
    for group in groups[1:]:
        extents = list(group[:1] or (1,))
        for extent in group[1:]:
            outer = sum(map(len, joined)) + len(extents) - 1
            candidates = [_join(access, outer, extent) for access in accesses]
            if None in candidates:
                extents.append(extent)
            else:
                accesses, extents[-1] = list(filter(None, candidates)), extents[-1] * extent
        joined.append(tuple(extents))
    return joined, accesses


def _join(access: Access, outer: int, extent: int) -> Access | None:
    """The access with axis `outer` and the next, which has `extent`, as one."""

    def is_even(position: Affine) -> bool:
        return position.strides[outer] == extent * position.strides[outer + 1]

    def refined(bound: Bound) -> Bound:
        """A bound on pixels, as the same bound on their channels."""
        offset, strides = bound.position
        if extent >= SHORT_RUN or strides[outer : outer + 2] != (1, 0):
            return bound
        scaled = tuple(1 if axis == outer + 1 else stride * extent for axis, stride in enumerate(strides))
        return Bound(Affine(offset * extent, scaled), bound.limit * extent)

    bounds = tuple(map(refined, access.bounds))
    if not is_even(access.position) or not all(is_even(bound.position) for bound in bounds):
        return None
    others = [axis for axis in range(len(access.position.strides)) if axis != outer]
    return pick_axes(access._replace(bounds=bounds), others)
