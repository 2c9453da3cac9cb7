"""Losses of networks with nested derivatives, written as people write them.

Each function takes the number of rows and a `Model`, and returns a loss.
"""

from itertools import pairwise

import numpy as np

import graphdiff as tf


class Model:
    """Makes weights and inputs, and keeps the arrays to feed."""

    def __init__(self, width=12, depth=3, dtype="float32", activation=tf.tanh):
        self.hidden, self.dtype, self.activation = [width] * depth, np.dtype(dtype), activation
        self.rng, self.feeds = np.random.default_rng(0), {}

    def array(self, *shape, scale=1.0):
        return (scale * self.rng.uniform(-1, 1, shape)).astype(self.dtype)

    def input(self, *shape):
        placeholder = tf.placeholder(self.dtype, [None, *shape[1:]])
        self.feeds[placeholder] = self.array(*shape)
        return placeholder

    def variable(self, *shape):
        return tf.Variable(self.array(*shape, scale=(3 / max(shape)) ** 0.5))

    def network(self, inputs, outputs, skips=False):
        layers = [(self.variable(m, n), self.variable(1, n)) for m, n in pairwise([inputs, *self.hidden, outputs])]

        def apply(h):
            for index, (w, b) in enumerate(layers[:-1]):
                new = self.activation(tf.add(tf.matmul(h, w), b))
                h = h + new if skips and index else new
            return tf.matmul(h, layers[-1][0]) + layers[-1][1]

        return apply

    def rescaled(self, *columns):
        low = self.array(len(columns)) - 2
        return 2.0 * (tf.concat(columns, 1) - low) / (1 - low) - 1.0


def d(y, x):
    return tf.gradients(y, x)[0]


def mean_square(x):
    return tf.reduce_mean(tf.square(x))


def burgers_residual(net, model, x, t):
    u = net(model.rescaled(x, t))
    u_t, u_x = d(u, t), d(u, x)
    return u_t + u * u_x - (0.5 / np.pi) * d(u_x, x)


def burgers(rows, model, edge_rows=24, skips=False):
    net = model.network(2, 1, skips)
    misfit = net(model.rescaled(model.input(edge_rows, 1), model.input(edge_rows, 1))) - model.input(edge_rows, 1)
    return mean_square(misfit) + mean_square(burgers_residual(net, model, model.input(rows, 1), model.input(rows, 1)))


def equal_batches(rows, model):
    return burgers(rows, model, edge_rows=rows)


def skip_connections(rows, model):
    return burgers(rows, model, skips=True)


def schrodinger(rows, model):
    net, x, t = model.network(2, 2), model.input(rows, 1), model.input(rows, 1)
    uv = net(model.rescaled(x, t))
    u, v = uv[:, 0:1], uv[:, 1:2]
    power = u**2 + v**2
    return mean_square(d(u, t) + 0.5 * d(d(v, x), x) + power * v) + mean_square(
        d(v, t) - 0.5 * d(d(u, x), x) - power * u
    )


def navier_stokes(rows, model):
    """A stream function, with two coefficients to learn."""
    net, (x, y, t) = model.network(3, 2), (model.input(rows, 1) for _ in range(3))
    inertia, viscosity = model.variable(1), model.variable(1)
    out = net(model.rescaled(x, y, t))
    psi, p = out[:, 0:1], out[:, 1:2]
    u, v = d(psi, y), -d(psi, x)
    loss = 0
    for w, along in (u, x), (v, y):
        w_t, w_x, w_y = d(w, t), d(w, x), d(w, y)
        residual = w_t + inertia * (u * w_x + v * w_y) + d(p, along) - viscosity * (d(w_x, x) + d(w_y, y))
        loss += tf.reduce_sum(tf.square(residual)) + tf.reduce_sum(tf.square(w - model.input(rows, 1)))
    return loss


def third_derivative(rows, model):
    x, t = model.input(rows, 1), model.input(rows, 1)
    u = model.network(2, 1)(model.rescaled(x, t))
    u_x = d(u, x)
    return mean_square(d(u, t) + u * u_x + 0.9 * d(d(u_x, x), x))


def fourier_features(rows, model):
    x, t = model.input(rows, 1), model.input(rows, 1)
    phases = tf.matmul(tf.concat([x, t], 1), model.array(2, 5))
    u = model.network(10, 1)(tf.concat([tf.sin(phases), tf.cos(phases)], 1))
    return mean_square(d(u, t) + u * d(u, x) - d(d(u, x), x))


def operator_network(rows, model):
    """The dot product of two networks' outputs, as in DeepONet."""
    points = model.input(rows, 2)
    u = tf.einsum("bi,bi->b", model.network(30, 5)(model.input(rows, 30)), model.network(2, 5)(points))
    return mean_square(d(u, points)[:, 0] - u)


def deformation(rows, model):
    """A product of small matrices in each row."""
    points = model.input(rows, 2)
    out = model.network(2, 2)(points)
    stretch = tf.stack([d(out[:, k], points) for k in range(2)], 1) + np.eye(2)
    return mean_square(tf.matmul(stretch, stretch, transpose_a=True) - np.eye(2))


def vectors(rows, model):
    """Inputs and outputs of rank 1, stacked and unstacked."""
    x, y = model.input(rows), model.input(rows)
    u, v = tf.unstack(model.network(2, 2)(tf.stack([x, y], 1)), axis=1)
    slopes = tf.stack([d(u, x) + d(v, y), d(u, y) - tf.sin(np.pi * x)])
    return tf.reduce_mean(tf.reduce_sum(slopes * slopes, 0))


def eikonal(rows, model):
    points = model.input(rows, 3)
    u = tf.squeeze(model.network(3, 1)(points), 1)
    return mean_square(tf.norm(d(u, points), axis=1) - 1) + tf.reduce_mean(tf.abs(u))


def jacobian(rows, model):
    """Each row has a small matrix."""
    points = model.input(rows, 2)
    out = model.network(2, 2)(points)
    matrix = tf.stack([d(out[:, k], points) for k in range(2)], 1)
    strain = matrix + tf.transpose(matrix, [0, 2, 1]) + out[:, :, None] * out[:, None, :]
    return mean_square(tf.reshape(strain, [-1, 4])) + mean_square(tf.reduce_sum(matrix, 2))


def constant_batch(rows, model):
    x, t = (tf.constant(model.array(rows, 1)) for _ in range(2))
    return mean_square(burgers_residual(model.network(2, 1), model, x, t))


def learned_points(rows, model):
    """The points, and a weight for each, are variables too."""
    x, t, weights = (tf.Variable(model.array(rows, 1)) for _ in range(3))
    return mean_square(weights * burgers_residual(model.network(2, 1), model, x, t))


def one_batch_in_parts(rows, model):
    """The boundary's points come first in the batch, and each loss takes its own rows, as in DeepXDE."""
    points, edge = model.input(rows, 2), rows // 5
    u = model.network(2, 1)(points)
    du = d(u, points)
    residual = du[:, 1:2] + u * du[:, 0:1] - 0.1 * d(du[:, 0:1], points)[:, 0:1]
    return mean_square(residual[edge:]) + mean_square(u[:edge] - model.array(edge, 1))


def joined_batches(rows, model):
    x, t, edge = model.input(rows, 1), model.input(rows, 1), model.input(24, 2)
    u = model.network(2, 1)(tf.concat([tf.concat([x, t], 1), edge], 0))
    inner = u[:rows]
    return mean_square(d(inner, t) - d(inner, x) * inner) + mean_square(u[rows:])


def columns(rows, model):
    """Points are columns, and weights multiply from the left."""
    h = points = tf.transpose(model.input(rows, 2))
    for m, n in pairwise([2, *model.hidden]):
        h = model.activation(tf.matmul(model.variable(n, m), h) + model.variable(n, 1))
    u = tf.matmul(model.variable(1, model.hidden[-1]), h)
    return mean_square(d(u, points)[0] - u[0])


def normalised_weights(rows, model):
    """Weights that are computed, and a layer norm."""
    h = points = model.input(rows, 2)
    for m, n in pairwise([2, *model.hidden]):
        h = tf.matmul(h, tf.nn.l2_normalize(model.variable(m, n), 0) * model.variable(n))
        mean, variance = tf.nn.moments(h, [1], keep_dims=True)
        h = model.activation((h - mean) * tf.rsqrt(variance + 1))
    return mean_square(d(tf.matmul(h, model.variable(model.hidden[-1], 1)), points))


def logarithm_of_mean(rows, model):
    """The backward pass must wait for the loss."""
    return tf.log(mean_square(burgers_residual(model.network(2, 1), model, model.input(rows, 1), model.input(rows, 1))))


def batch_norm(rows, model):
    h = model.input(rows, 3)
    for m, n in pairwise([3, *model.hidden]):
        h = tf.matmul(h, model.variable(m, n))
        mean, variance = tf.nn.moments(h, [0])
        h = model.activation((h - mean) * tf.rsqrt(variance + 0.1))
    return mean_square(h - 1)
