"""Seeded random nests of conditionals and loops, built once with graph-level control flow and once unrolled."""

import random

import numpy as np

import graphdiff as tf


class InGraph:
    """Trip counts and predicates come from `counts`, which is fed."""

    def __init__(self, counts):
        self.counts = counts

    def cond(self, number, then, otherwise):
        return tf.cond(tf.equal(number % 2, 0), then, otherwise)

    def switch(self, number, branches):
        return tf.switch_case(tf.convert_to_tensor(number) % len(branches), branches)

    def repeat(self, count, step, start, by_condition=False, shape=None):
        test = (lambda i, *_: tf.not_equal(i, count)) if by_condition else (lambda i, *_: i < count)
        shapes = [tf.TensorShape([]), *(x.shape if shape is None else tf.TensorShape(shape) for x in start)]
        return tf.while_loop(test, lambda i, *state: [i + 1, *step(i, *state)], [0, *start], shapes)[1:]

    def collect(self, count, step, start, grows):
        """Each element comes from the one before it."""
        array = tf.TensorArray(tf.float64, 1 if grows else count + 1, dynamic_size=grows).write(0, start)

        def body(i, array):
            return i + 1, array.write(i + 1, step(i, array.read(i)))

        array = tf.while_loop(lambda i, _: i < count, body, [0, array])[1]
        return array.read(count) + 0.3 * array.read(count // 2)

    def scan(self, step, rows, start, reverse):
        return tf.scan(step, rows, start, reverse=reverse)

    def map(self, function, rows):
        return tf.map_fn(function, rows)

    def on_host(self, number):
        result = tf.py_func(lambda n: n, [number], tf.int32)
        result.set_shape([])
        return result


class Unrolled:
    def __init__(self, counts):
        self.counts = [int(count) for count in counts]

    def cond(self, number, then, otherwise):
        return otherwise() if number % 2 else then()

    def switch(self, number, branches):
        return branches[number % len(branches)]()

    def repeat(self, count, step, start, by_condition=False, shape=None):
        for i in range(count):
            start = step(i, *start)
        return start

    def collect(self, count, step, start, grows):
        array = [start]
        for i in range(count):
            array.append(step(i, array[i]))
        return array[count] + 0.3 * array[count // 2]

    def scan(self, step, rows, start, reverse):
        states = [start]
        for row in tf.unstack(rows)[:: -1 if reverse else 1]:
            states.append(step(states[-1], row))
        return tf.stack(states[1:][:: -1 if reverse else 1])

    def map(self, function, rows):
        return tf.stack([function(row) for row in tf.unstack(rows)])

    def on_host(self, number):
        return number


KINDS = ["cond", "switch", "loop", "pair", "collect", "scan", "map", "slope", "grow", "host", "both"]


def expression(flow, seed, depth, values, numbers, weights):
    """A vector of two from some others, a few small integers, and a variable of 2 by 2."""
    rng = random.Random(seed)
    a, b, number = rng.choice(values), values[-1], rng.choice(numbers)
    first, second, third, flag = rng.random(), rng.random(), rng.random(), rng.random() < 0.5
    count = rng.choice([2, number, number])

    def inner(seed, new_values=(), new_numbers=()):
        return expression(flow, seed, depth - 1, [*values, *new_values], [*numbers, *new_numbers], weights)

    match rng.choice(KINDS if depth else ["sine", "product", "row", "gather", "swap"]):
        case "sine":
            return tf.sin(a * b) + 0.5 * b
        case "product":
            return tf.tanh(tf.reshape(tf.matmul(tf.reshape(b, [1, -1]), tf.transpose(weights)), tf.shape(b)) + a)
        case "row":
            return tf.cos(weights[number % 2] * b)
        case "gather":
            return tf.sin(tf.reduce_sum(tf.gather(weights, [number % 2, 0]), 0) + b) * a
        case "swap":
            return tf.reverse(b, [0]) * 0.7
        case "both":
            return inner(second, [inner(first)])
        case "cond":
            return flow.cond(number + flag, lambda: inner(first), lambda: inner(second) if third < 0.7 else a)
        case "host":
            return flow.cond(flow.on_host(number), lambda: inner(first), lambda: b)
        case "switch":
            return flow.switch(number, [lambda: inner(first), lambda: a * b, lambda: inner(second)])
        case "loop":
            return flow.repeat(count, lambda i, h: [inner(first, [h], [i])], [a], flag)[0]
        case "pair":
            return flow.repeat(count, lambda i, g, h: [inner(first, [g, h], [i]), g], [a, tf.ones_like(a)], flag)[1]
        case "collect":
            result = flow.collect(count, lambda i, h: inner(first, [h], [i]), a, flag)
            return tf.reshape(result, [2])
        case "scan":
            states = flow.scan(lambda h, row: inner(first, [row, h]), tf.stack([a, b]), b, flag)
            return 0.5 * states[0] - states[1]
        case "map":
            return tf.reduce_mean(flow.map(lambda row: inner(first, [row]), tf.stack([a, b])) * [[1], [-0.4]], 0)
        case "slope":
            x = tf.identity(b)
            return tf.sin(tf.gradients(tf.square(inner(first, [x]) + x), x)[0])
        case "grow":

            def step(i, rows):
                return [tf.concat([rows, [inner(first, [tf.reshape(rows[-1], [2])], [i])]], 0)]

            return tf.reduce_mean(flow.repeat(count, step, [a[None]], flag, [None, 2])[0], 0)


def derivatives(seed, depth, order, all_counts, unrolled):
    """For each pair of counts: a value, and its gradients of each order for an input and a variable."""
    rng = np.random.default_rng(seed)
    point, matrix, directions = rng.uniform(-1, 1, 2), rng.uniform(-1, 1, (2, 2)), rng.uniform(-1, 1, (order, 3, 2))
    found = []
    for group in [[counts] for counts in all_counts] if unrolled else [all_counts]:
        with tf.Graph().as_default(), tf.Session() as session:
            x, fed, weights = tf.placeholder(tf.float64, [2]), tf.placeholder(tf.int32, [2]), tf.Variable(matrix)
            flow = Unrolled(group[0]) if unrolled else InGraph(tf.unstack(fed))
            results = [expression(flow, seed, depth, [tf.cos(x), x], flow.counts, weights)]
            scalar = tf.reduce_sum(tf.square(results[0] + 1))
            for direction in directions:
                by_x, by_weights = tf.gradients(scalar, [x, weights], unconnected_gradients="zero")
                results.append(tf.concat([by_x[None], by_weights], 0))
                scalar = tf.reduce_sum(results[-1] * direction)
            session.run(weights.initializer)
            found += [session.run(results, {x: point, fed: counts}) for counts in group]
    return found


def assert_matches_unrolled(seed, depth, order, all_counts=((2, 3), (1, 0))):
    actual, expected = (derivatives(seed, depth, order, all_counts, unrolled) for unrolled in (False, True))
    for counts, got, want in zip(all_counts, actual, expected, strict=True):
        for level, pair in enumerate(zip(got, want, strict=True)):
            np.testing.assert_allclose(*pair, rtol=1e-8, atol=1e-10, err_msg=f"order {level} with counts {counts}")
