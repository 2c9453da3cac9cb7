"""Training steps of dense networks with nested derivatives, built straight in the IR."""

from itertools import pairwise

import numpy as np

from codegen import ir


def gradients(y, xs):
    """The gradient of `sum(y)` for each of `xs`, for the few primitives that these networks use."""
    order = ir.topological_order([y])
    live = set(xs)
    for value in order:
        if any(operand in live for operand in value.operands):
            live.add(value)
    totals = {y: ir.full(y.shape, 1, y.dtype)}
    for value in reversed(order):
        if value in totals and value not in xs:
            for operand, part in zip(value.operands, _pull_back(value, totals[value]), strict=True):
                if operand in live:
                    totals[operand] = totals[operand] + part if operand in totals else part
    return [totals[x] for x in xs]


_SLOPES = {
    "add": lambda g, y, a, b: (g, g),
    "sub": lambda g, y, a, b: (g, -g),
    "mul": lambda g, y, a, b: (g * b, g * a),
    "div": lambda g, y, a, b: (g / b, -g * y / b),
    "neg": lambda g, y, a: (-g,),
    "tanh": lambda g, y, a: (g * (1 - y * y),),
    "sin": lambda g, y, a: (g * ir.cos(a),),
    "cos": lambda g, y, a: (-g * ir.sin(a),),
    "exp": lambda g, y, a: (g * y,),
    "sqrt": lambda g, y, a: (0.5 * g / y,),
}


def _pull_back(value, g):
    x = value.operand
    match value:
        case ir.Elementwise(function=function):
            return _SLOPES[function](g, value, *value.operands)
        case ir.Contract(operands=(left, right)):
            return ir.contract(g, ir.transpose(right, [1, 0])), ir.contract(ir.transpose(left, [1, 0]), g)
        case ir.Transpose(perm=perm):
            return [ir.transpose(g, np.argsort(perm))]
        case ir.Reshape():
            return [ir.reshape(g, x.shape)]
        case ir.Broadcast():
            return [ir.reduce("add", g, [a for a in range(x.rank) if x.shape[a] != value.shape[a]], keepdims=True)]
        case ir.Reduce(combiner="add", axes=axes):
            return [ir.broadcast_to(ir.reshape(g, [1 if a in axes else n for a, n in enumerate(x.shape)]), x.shape)]
        case ir.Slice(starts=starts):
            return [ir.pad(g, starts, np.subtract(x.shape, value.shape) - starts)]
        case ir.Pad(before=before):
            return [ir.strided_slice(g, before, x.shape)]
        case ir.Concat(axis=axis):
            ends = np.cumsum([0, *(piece.shape[axis] for piece in value.operands)])
            return [ir.slice_axis(g, axis, slice(start, end)) for start, end in pairwise(ends)]
    raise NotImplementedError(value)


def column(x, index):
    return ir.slice_axis(x, 1, slice(index, index + 1))


def mean_square(x):
    return ir.reduce("add", x * x) / x.size


def layers(sizes, dtype):
    return [ir.placeholder(dtype, shape) for m, n in pairwise(sizes) for shape in ((m, n), (n,))]


def dense(weights, x, activation):
    for w, b in zip(weights[:-2:2], weights[1:-2:2], strict=True):
        x = activation(ir.contract(x, w) + b)
    return ir.contract(x, weights[-2]) + weights[-1]


def adam_step(loss, weights, feeds):
    """A program that returns `loss` and updates `weights`."""
    decay = ir.placeholder(loss.dtype, ())
    rate = 0.01 * ir.sqrt(1 + decay * decay)
    writes = {decay: decay * 0.9}
    for weight, slope in zip(weights, gradients(loss, weights), strict=True):
        m, v = ir.placeholder(loss.dtype, weight.shape), ir.placeholder(loss.dtype, weight.shape)
        writes[m], writes[v] = m + (slope - m) * 0.1, v + (slope * slope - v) * 0.001
        writes[weight] = weight - rate * writes[m] / (ir.sqrt(abs(writes[v])) + 1e-3)
    return ir.Program(tuple(feeds), (loss,), tuple(writes), writes)


def burgers(width=20, depth=8, points=10000, edge_points=100, dtype="float32"):
    """Second derivatives on one batch, and plain regression on another."""
    weights = layers([2, *[width] * depth, 1], dtype)
    feeds = xt, edge, edge_u = [ir.placeholder(dtype, s) for s in ((points, 2), (edge_points, 2), (edge_points, 1))]
    u = dense(weights, xt, ir.tanh)
    (du,) = gradients(u, [xt])
    (ddu,) = gradients(column(du, 0), [xt])
    residual = column(du, 1) + u * column(du, 0) - 0.9 * column(ddu, 0)
    return adam_step(mean_square(residual) + mean_square(dense(weights, edge, ir.tanh) - edge_u), weights, feeds)


def kdv(width=50, depth=4, points=5000, dtype="float32"):
    """Third derivatives, of two columns that are fed apart and then joined and rescaled."""
    weights = layers([2, *[width] * depth, 1], dtype)
    feeds = x, t, seen = [ir.placeholder(dtype, (points, 1)) for _ in range(3)]
    u = dense(weights, ir.concat([x, t], 1) * np.array([0.7, 1.3]) - 1, ir.tanh)
    u_x, u_t = gradients(u, [x, t])
    (u_xxx,) = gradients(gradients(u_x, [x])[0], [x])
    return adam_step(mean_square(u_t + u * u_x + 0.9 * u_xxx) + mean_square(u - seen), weights, feeds)


def eikonal(width=64, depth=4, points=4096, dtype="float64"):
    """A penalty on the gradient's length, which reduces over features."""
    weights = layers([3, *[width] * depth, 1], dtype)
    feeds = xyz, distance = ir.placeholder(dtype, (points, 3)), ir.placeholder(dtype, (points, 1))
    u = dense(weights, xyz, ir.sin)
    (du,) = gradients(u, [xyz])
    return adam_step(
        mean_square(ir.sqrt(ir.reduce("add", du * du, [1])) - 1) + mean_square(u - distance), weights, feeds
    )


def arrays_for(inputs, seed=0):
    """Values for a program's feeds or state, scaled so that no layer saturates."""
    rng = np.random.default_rng(seed)
    return [np.asarray(rng.uniform(-1, 1, x.shape) / min([*x.shape[:1], 25]) ** 0.5, x.dtype) for x in inputs]
