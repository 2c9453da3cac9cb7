"""Workloads for Jacobians, batching and Taylor mode, and each way that JAX has to write them.

`f` maps a batch of rows to a batch of rows. `o.jacobian(f, x)` is for a batch of one, and `o.derivatives(f, x, order,
axis)` gives the value and its derivatives along one column of `x`.
"""

from functools import partial

import numpy as np
from engines import Graph, Jax
from workloads import dense, draw, layers, one_hot


def jacobian(size=100, width=100, depth=4):
    """The whole Jacobian of a network at one point."""
    params = layers([size, *[width] * depth, size])

    def evaluate(o, _, x):
        weights = list(map(o.state, params))
        return o.jacobian(lambda x: dense(weights, x, o.tanh), x)

    return evaluate, [], [draw(1, size)]


def per_example(inputs=64, width=64, batch=256, clipped=True):
    """A classifier's gradient for each example. Either they are clipped and averaged, as for privacy, or all kept."""
    params = layers([inputs, width, width, 10])

    def evaluate(o, _, x, labels):
        def loss(weights, x, label):
            return o.cross_entropy(dense(weights, x[None], o.tanh), label[None])

        grads = [o.reshape(g, (batch, -1)) for g in o.per_example(loss, list(map(o.state, params)), x, labels)]
        if not clipped:
            return o.concat(grads, 1)
        scale = 1 / o.maximum(o.sqrt(sum(o.sum(g * g, 1) for g in grads)), 1.0)
        return o.concat([scale[None] @ g for g in grads], 1) / batch

    return evaluate, [], [draw(batch, inputs), one_hot(batch, 10)]


def poisson(dimensions=10, width=64, depth=4, points=2048):
    """A training step on Poisson's equation: a Laplacian."""

    def loss(o, params, x, source):
        u, laplacian = o.laplacian(lambda x: dense(params, x, o.tanh), x)
        return o.mean((laplacian - source) ** 2) + o.mean(u**2)

    return loss, layers([dimensions, *[width] * depth, 1]), [draw(points, dimensions), draw(points, 1)]


def kuramoto(width=50, depth=4, points=5000):
    """A training step on the Kuramoto-Sivashinsky equation: a fourth derivative."""

    def loss(o, params, xt, seen):
        network = partial(dense, params, activation=o.tanh)
        u, u_x, u_xx, _, u_xxxx = o.derivatives(network, xt, 4, 0)
        _, u_t = o.derivatives(network, xt, 1, 1)
        return o.mean((u_t + u * u_x + u_xx + u_xxxx) ** 2) + o.mean((u - seen) ** 2)

    return loss, layers([2, *[width] * depth, 1]), [draw(points, 2), draw(points, 1)]


class GraphModes(Graph):
    def __init__(self):
        super().__init__("graphdiff")
        self.state, self.concat, self.maximum = self.tf.Variable, self.tf.concat, self.tf.maximum

    def jacobian(self, f, x):
        return self.tf.jacobian(f(x), x)

    def per_example(self, loss, weights, *data):
        return self.tf.vectorized_map(lambda row: self.tf.gradients(loss(weights, *row), weights), data)

    def laplacian(self, f, x):
        u = f(x)
        return u, self.tf.laplacian(u, x)

    def derivatives(self, f, x, order, axis):
        u = f(x)
        return [u, *self.tf.derivatives(u, x, order, np.eye(x.shape[1])[axis])]


class JaxModes(Jax):
    """`mode` is "reverse" (jacrev, nested vjp, jvp over grad), "forward" (jacfwd, nested jvp) or "jet".

    A Laplacian takes its axes through vmap, or with `unrolls`, one by one.
    """

    def __init__(self, mode, unrolls=False):
        super().__init__()
        self.mode, self.unrolls = mode, unrolls
        self.state, self.concat, self.maximum = self.jnp.asarray, self.jnp.concatenate, self.jnp.maximum

    def jacobian(self, f, x):
        return (self.jax.jacrev if self.mode == "reverse" else self.jax.jacfwd)(f)(x)

    def per_example(self, loss, weights, *data):
        return self.jax.vmap(partial(self.jax.grad(loss), weights))(*data)

    def laplacian(self, f, x):
        jax, jnp = self.jax, self.jnp

        def second(unit):
            along = jnp.broadcast_to(unit, x.shape)
            if self.mode == "reverse":
                return jax.jvp(jax.grad(lambda x: f(x).sum()), (x,), (along,))[1] @ unit[:, None]
            return self._along(f, x, 2, along)[2]

        units = jnp.eye(x.shape[1], dtype=x.dtype)
        return f(x), sum(map(second, units)) if self.unrolls else jax.vmap(second)(units).sum(0)

    def derivatives(self, f, x, order, axis):
        return self._along(f, x, order, self.jnp.zeros_like(x).at[:, axis].set(1))

    def _along(self, f, x, order, direction):
        if self.mode == "jet":
            from jax.experimental.jet import jet

            value, terms = jet(f, (x,), ([direction, *[self.jnp.zeros_like(x)] * (order - 1)],))
            return [value, *terms]

        def last_and_earlier(x, order):
            if order == 0:
                return f(x), []
            lower = partial(last_and_earlier, order=order - 1)
            if self.mode == "forward":
                value, rate, earlier = self.jax.jvp(lower, (x,), (direction,), has_aux=True)
            else:
                slope, value, earlier = self.grad(lower, x)
                rate = self.sum(slope * direction, 1, keepdims=True)
            return rate, [*earlier, value]

        last, earlier = last_and_earlier(x, order)
        return [*earlier, last]


WORKLOADS = {w.__name__: w for w in (jacobian, per_example, poisson, kuramoto)}
MODES = ("forward", "reverse", "jet")
ENGINES = {
    "graphdiff": GraphModes,
    **{f"jax-{mode}": partial(JaxModes, mode) for mode in MODES},
    **{f"jax-{mode}*": partial(JaxModes, mode, unrolls=True) for mode in MODES},
}
PEERS = {
    "jacobian": "jax-forward,jax-reverse",
    "per_example": "jax-reverse",
    "poisson": "jax-forward,jax-reverse,jax-jet,jax-forward*,jax-reverse*,jax-jet*",
    "kuramoto": "jax-forward,jax-reverse,jax-jet",
}
