"""Builds the gradient of a system of equations a second time, through forward mode, where that is cheaper.

A network with several outputs takes a reverse sweep for each output and for each derivative that is differentiated
again. If rows never mix, a forward sweep along one column of the input serves all the outputs at once. Both are the
same formula in the network's own tensors, regrouped, so only rounding changes, and where NaN appears beside infinity.
"""

from collections import ChainMap, Counter
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from graphdiff.autodiff.forward import tangent_for
from graphdiff.autodiff.paths import ancestors
from graphdiff.autodiff.series import Series
from graphdiff.autodiff.sweep import Gradient, Sweep
from graphdiff.autodiff.systems.slopes import Path, Slope, path_of, slopes_in, width_of
from graphdiff.autodiff.twins import Twins
from graphdiff.graph import Tensor
from graphdiff.graph.restatement import Restatement
from graphdiff.ops.arrays.broadcasting import broadcast_like, sum_like
from graphdiff.ops.arrays.fills import zeros_like
from graphdiff.ops.arrays.identity import identity
from graphdiff.ops.arrays.joining import concat
from graphdiff.ops.arrays.shapes import reshape
from graphdiff.ops.math.casts import cast
from graphdiff.ops.math.reductions import reduce_sum

HIGHEST_ORDER = 3

Direction = tuple[Tensor, int]
"""A column of an input."""
Pass = tuple[Tensor, tuple[Direction, ...]]
"""A matrix product, differentiated along each of some directions in turn."""


def offer_forward_mode(
    sweep: Sweep, seeds: Sequence[tuple[Tensor, Gradient | None]], weights: list[Tensor], results: list[Gradient | None]
) -> list[Gradient | None]:
    """The `results` of a sweep from losses to `weights`. If they have a cheaper form, sessions are told of it."""
    losses = [loss for loss, seed in seeds if seed is not None]
    if not losses or not (restatement := _restate_slopes(losses, sweep.wanted)).equals:
        return results
    second = Sweep(sweep.graph, losses, weights, set(), restated=restatement)
    for loss, seed in seeds:
        if seed is not None:
            second.send(seed, loss)
    second.run()
    offered: list[Gradient | None] = []
    for weight, result in zip(weights, results, strict=True):
        if isinstance(result, Tensor) and isinstance(cheaper := second.total(weight), Tensor):
            # A tensor of its own, since the sweep may have used the result for more.
            result = identity(result)
            restatement.equals[result] = cheaper
            restatement.gradients.add(result.op)
        offered.append(result)
    sweep.graph.builder.restatements.append(restatement)
    return offered


def _restate_slopes(losses: Sequence[Tensor], wanted: Collection[Tensor]) -> Restatement:
    """New forms for the slopes in `losses` that gain by it."""
    restatement = Restatement()
    if not (slopes := slopes_in(losses, wanted)):
        return restatement
    # Programs often build the network again for each of its outputs.
    repeats = Twins({*slopes, *(slope.x for slope in slopes.values())}, with_users_ops=True)
    ops = ancestors([*losses, *(slope.y for slope in slopes.values())], [], ())
    repeats.add(op for op in ops if not op.derivative_order)
    restatement.repeats = repeats
    paths: dict[Tensor, Path] = {}
    for tensor, slope in slopes.items():
        paths[tensor] = path_of(slope, slopes, paths)
        restatement.inside |= paths[tensor].moving
    along: dict[Direction, Series] = {}
    first_new = losses[0].graph.version
    for tensor in _worth_restating(slopes, paths, repeats):
        restatement.equals[tensor] = equal = _restated(tensor, slopes[tensor], along, restatement)
        pending = [equal.op]
        while pending:
            if (op := pending.pop()).index >= first_new and op not in restatement.places:
                restatement.places[op] = tensor.op.index
                pending += [*(x.op for x in op.inputs), *op.control_inputs]
    return restatement


def _worth_restating(
    slopes: dict[Tensor, Slope], paths: dict[Tensor, Path], repeats: Mapping[Tensor, Tensor]
) -> list[Tensor]:
    """Those whose products would take under three forward sweeps, the value's included, for two reverse ones.

    The two modes take about the same time there, since reverse mode's own gradient needs forward sweeps as well.
    """
    products = {tensor: {repeats.get(z, z) for z in path.products} for tensor, path in paths.items()}
    forward: dict[Tensor, set[Pass]] = {}
    reverse: set[tuple[Tensor, Tensor]] = set()
    barred: set[Tensor] = set()
    for tensor, (y, x, columns) in slopes.items():
        own = products[tensor]
        lower: set[Pass] = {(product, ()) for product in own}
        lower.update(each for inner in paths[tensor].slopes for each in forward[inner] if each[0] in own)
        if not paths[tensor].is_row_wise or any(len(directions) == HIGHEST_ORDER for _, directions in lower):
            barred |= own
            lower.clear()
        forward[tensor] = lower | {(product, (*earlier, (x, k))) for product, earlier in lower for k in columns}
        reverse.update((product, repeats.get(y, y)) for product in own)
    reverse_counts = Counter(product for product, _ in reverse)
    forward_counts = Counter(product for product, _ in set().union(*forward.values()))
    return [
        tensor
        for tensor, own in products.items()
        if barred.isdisjoint(own) and sum(3 * reverse_counts[z] - 2 * forward_counts[z] for z in own) > 0
    ]


def _restated(tensor: Tensor, slope: Slope, along: dict[Direction, Series], restatement: Restatement) -> Tensor:
    y, x, columns = slope
    rank = len(y.shape)
    model = reshape(x, [-1, width_of(x)])[:, :1]
    pieces = []
    for k in columns:
        if (x, k) not in along:
            unit = np.eye(width_of(x))[k]
            along[x, k] = Series(x, tangent_for(x, unit), ChainMap(restatement.equals, restatement.repeats))
        rate = along[x, k].derivative(y, 1)
        if rate is None:
            pieces.append(zeros_like(model))
            continue
        total = reduce_sum(broadcast_like(rate, y), list(range(1, rank)))
        # If `x` has one row that was repeated, its gradient is the sum over the rows.
        pieces.append(sum_like(reshape(cast(total, x.dtype), [-1, 1]), model))
    equal = identity(reshape(concat(pieces, 1), [-1, *tensor.shape.as_list()[1:]]))
    equal.set_shape(tensor.shape)
    return equal
