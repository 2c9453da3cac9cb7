"""Systems of equations whose derivatives are restated in forward mode, and those that must be left alone."""

import numpy as np
import pytest

import graphdiff as tf
from graphdiff.session import placement
from tests.support.derivatives import uniform
from tests.support.interpreter_backend import InterpreterBackend

ROWS = 6
X, T = uniform((ROWS, 1)), uniform((ROWS, 1))[::-1] / 2


@pytest.fixture(autouse=True)
def interpreted(monkeypatch, request):
    """Both forms are graphs of ordinary ops, so a test that has no `session` is spared their compilation."""
    if "session" not in request.fixturenames:
        monkeypatch.setattr(placement, "open_cpu", lambda config: InterpreterBackend())


def plain(y, x):
    return tf.gradients(y, x)[0]


def seeded(y, x):
    """An explicit seed keeps a derivative in reverse mode."""
    return tf.gradients(y, x, tf.ones_like(y))[0]


def draw_weights(inputs, outputs, seed=0):
    rng = np.random.default_rng(seed)
    shapes = (inputs, 5), (5, 5), (5, outputs)
    return [(tf.Variable(rng.normal(0, 0.6, shape)), tf.Variable(rng.normal(0, 0.3, shape[1]))) for shape in shapes]


def layers(h, weights, activation):
    for w, b in weights[:-1]:
        h = activation(h @ w + b)
    return h @ weights[-1][0] + weights[-1][1]


def network(h, outputs, activation=tf.tanh):
    return layers(h, draw_weights(int(h.shape[1]), outputs), activation)


def mean_square(x):
    return tf.reduce_mean(x * x)


def waves(slope, x, t, inside=lambda h: h, join=lambda x, t: tf.concat([x, t], 1)):
    u, v = tf.split(network(join(x, t), 2, lambda z: inside(tf.tanh(z))), 2, 1)
    u_xx, v_xt = slope(slope(u, x), x), slope(slope(v, x), t)
    return mean_square(slope(u, t) + v_xt * u) + mean_square(slope(v, t) - u_xx + slope(u * v, x))


def is_restated(graph):
    return bool(graph.builder.restatements)


def agree_with_reverse_mode(build):
    """`build(slope)` gives a loss and its feeds. Returns whether the plain `gradients` calls were restated."""
    results = []
    for slope in seeded, plain:
        with tf.Graph().as_default() as graph, tf.Session() as session:
            loss, feeds = build(slope)
            grads = tf.gradients(loss, tf.trainable_variables())
            session.run(tf.global_variables_initializer())
            results.append(session.run([loss, *(grad for grad in grads if grad is not None)], feeds))
            assert slope is plain or not is_restated(graph)
    for expected, actual in zip(*results, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-11 * (1 + abs(expected).max()), equal_nan=False)
    return is_restated(graph)


def columns(count=2):
    return [tf.placeholder(tf.float64, [None, 1]) for _ in range(count)]


def waves_with(values=(X, T), **options):
    def build(slope):
        inputs = columns()
        return waves(slope, *inputs, **options), dict(zip(inputs, values, strict=True))

    return build


def test_the_gradient_matches_differences_of_the_loss(graph, session):
    loss = waves(plain, tf.constant(X), tf.constant(T))
    weights, rng = tf.trainable_variables(), np.random.default_rng(0)
    direction = [1e-6 * rng.normal(size=w.shape.as_list()) for w in weights]
    change = sum(tf.reduce_sum(g * step) for g, step in zip(tf.gradients(loss, weights), direction, strict=True))
    session.run(tf.global_variables_initializer())
    point = list(zip(weights, session.run(weights), direction, strict=True))
    above, below = (session.run(loss, {w: value + sign * step for w, value, step in point}) for sign in (1, -1))
    assert is_restated(graph)
    np.testing.assert_allclose(session.run(change), (above - below) / 2, rtol=1e-7)


def test_a_mixed_derivative_is_restated():
    assert agree_with_reverse_mode(waves_with())


def test_a_step_and_its_loss_take_one_sweep_each_way_for_all_outputs(session):
    (t,) = columns(1)
    loss = sum(mean_square(plain(u, t) - u) for u in tf.split(network(t, 4), 4, 1))
    step = tf.train.AdamOptimizer().minimize(loss)
    session.run(tf.global_variables_initializer())
    program = str(session.explain([step, loss], {t: T}).ir)
    assert program.count(f"[{ROWS}, 4] = contract") == 2
    assert program.count(f"[{ROWS}, 5] = contract") == 6


@pytest.mark.parametrize("fed", [None, 0, 2])
def test_a_network_that_is_built_for_each_output_may_be_fed_apart(fed):
    def build(slope):
        (t,) = columns(1)
        first, last = (tf.Variable(uniform(shape)) for shape in [(1, 5), (5, 3)])
        hidden = [tf.tanh(2 * t @ first) for _ in range(3)]
        loss = mean_square(tf.add_n([slope((h @ last)[:, k], t) for k, h in enumerate(hidden)]))
        return loss, {t: T} | ({} if fed is None else {hidden[fed]: uniform((ROWS, 5))})

    assert agree_with_reverse_mode(build)


def overridden(h):
    with tf.get_default_graph().gradient_override_map({"Identity": "Neg"}):
        return tf.identity(h)


SPOILERS = {
    "a mean over rows": lambda h: h - tf.reduce_mean(h * h, 0),
    "a kept mean over rows": lambda h: h - tf.reduce_mean(h * h, -2, keepdims=True),
    "reversed rows": lambda h: h[::-1],
    "one row for all": lambda h: h * h[:1],
    "rolled rows": lambda h: tf.concat([h[1:], h[:1]], 0),
    "a slice of one row": lambda h: h * tf.slice(h, [1, 0], [1, -1]),
    "a softmax over rows": lambda h: tf.nn.softmax(h, 0),
    "attention": lambda h: tf.matmul(h, h, transpose_b=True) @ h,
    "a product over rows": lambda h: h @ tf.matmul(h, h, transpose_a=True),
    "rows as columns": lambda h: h + tf.reduce_sum(h[:, 0] * h[:, :1], 1, keepdims=True),
    "pairs of rows": lambda h: tf.reshape(tf.nn.softmax(tf.reshape(h, [-1, 2 * h.shape[1]])), [-1, h.shape[1]]),
    "a branch": lambda h: tf.cond(tf.reduce_sum(h) < 99, lambda: h * h, lambda: h),
    "a custom gradient": tf.custom_gradient(lambda h: (h, lambda grad: grad * grad)),
    "an override": overridden,
}


@pytest.mark.parametrize("name", SPOILERS)
def test_what_mixes_rows_or_is_no_derivative_stays_in_reverse_mode(name):
    assert not agree_with_reverse_mode(waves_with(inside=SPOILERS[name]))


@pytest.mark.parametrize("values", [(X, T), (X[:1], T), (X, T[:1])], ids=["equal", "one x", "one t"])
def test_inputs_that_may_differ_in_rows_have_no_mixed_derivative_restated(values):
    assert not agree_with_reverse_mode(waves_with(values, join=lambda x, t: x * [1.0, 0.3] + t * [0.2, -1.0]))


@pytest.mark.parametrize("rows", [0, 1, ROWS])
def test_a_single_point_may_meet_a_batch_of_coefficients(rows):
    def build(slope):
        t, k = columns()
        fields = tf.unstack(network(t * k, 3), axis=1)
        residuals = [slope(slope(u, t), t) - slope(v, t) for u, v in zip(fields, fields[::-1], strict=True)]
        return tf.reduce_sum(tf.square(residuals)), {t: T[:1], k: X[:rows]}

    assert agree_with_reverse_mode(build)


@pytest.mark.parametrize("fed", ["whole", "column"])
def test_a_fed_derivative_is_used(fed):
    def build(slope):
        xt = tf.placeholder(tf.float64, [None, 2])
        slopes = [slope(u, xt) for u in tf.split(network(xt, 3), 3, 1)]
        parts = [whole[:, 1:] for whole in slopes]
        given = {slopes[0]: np.hstack([T, X])} if fed == "whole" else {parts[0]: X}
        return mean_square(parts[0] * parts[1] + parts[2]), {xt: np.hstack([X, T]), **given}

    assert agree_with_reverse_mode(build)


def test_a_fed_layer_needs_no_points():
    def build(slope):
        (t,) = columns(1)
        fields = tf.split(network(squashed := tf.tanh(t), 3), 3, 1)
        return mean_square(tf.add_n([slope(u, t) for u in fields])), {squashed: T}

    assert agree_with_reverse_mode(build)


def test_a_derivative_that_waits_for_an_update_still_runs_it(graph, session):
    (t,), count = columns(1), tf.Variable(0, trainable=False)
    fields = tf.split(network(t, 3), 3, 1)
    with tf.control_dependencies([count.assign_add(1)]):
        slopes = [plain(u, t) for u in fields]
    step = tf.train.AdamOptimizer().minimize(mean_square(tf.add_n(slopes)))
    session.run(tf.global_variables_initializer())
    session.run(step, {t: T})
    assert session.run(count) == 1


def test_waiting_for_no_updates_changes_nothing():
    def build(slope):
        with tf.control_dependencies([]):
            return waves_with()(slope)

    assert agree_with_reverse_mode(build)


def test_a_step_that_waits_for_no_updates_is_restated(graph):
    loss, _ = waves_with()(plain)
    with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
        tf.train.AdamOptimizer().minimize(loss)
    assert is_restated(graph)


def test_restated_derivatives_reach_branches_loops_and_host_steps():
    def build(slope):
        (t,) = columns(1)
        a, b, c = (slope(u, t) for u in tf.split(network(t, 3), 3, 1))
        chosen = tf.cond(tf.reduce_sum(a) < 99, lambda: a * b, lambda: c)
        looped = tf.while_loop(lambda i, _: i < 3, lambda i, h: (i + 1, tf.sin(h + c)), (0, b))[1]
        return mean_square(chosen + looped * tf.py_func(np.cos, [a], tf.float64, stateful=False)), {t: T}

    assert agree_with_reverse_mode(build)


def test_a_custom_gradient_in_a_loop_has_its_effect_once(session):
    (t,), count = columns(1), tf.Variable(0, trainable=False)
    a, b, c = (plain(u, t) for u in tf.split(network(t, 3), 3, 1))

    def counted(grad):
        with tf.control_dependencies([count.assign_add(1)]):
            return tf.identity(grad)

    same = tf.custom_gradient(lambda h: (h * 1, counted))
    looped = tf.while_loop(lambda i, _: i < 1, lambda i, h: (i + 1, same(h)), (0, a))[1]
    grads = tf.gradients(mean_square(looped + b * c), tf.trainable_variables()[:2])
    session.run(tf.global_variables_initializer())
    session.run(tf.tuple(grads), {t: T})
    assert session.run(count) == 1


def test_points_may_have_less_precision_than_the_network(graph, session):
    t = tf.constant(T, tf.float32)
    fields = tf.split(network(tf.cast(t, tf.float64), 3), 3, 1)
    first = tf.trainable_variables()[0]
    grads = [tf.gradients(mean_square(sum(slope(u, t) for u in fields)), first) for slope in (plain, seeded)]
    session.run(tf.global_variables_initializer())
    assert is_restated(graph)
    np.testing.assert_allclose(*session.run(grads), rtol=1e-5)


def test_the_gradient_of_a_restated_gradient():
    def build(slope):
        loss, feeds = waves_with()(slope)
        return loss + sum(map(mean_square, tf.gradients(loss, tf.trainable_variables()))), feeds

    assert agree_with_reverse_mode(build)


def test_a_complex_input_stays_in_reverse_mode():
    def build(slope):
        z = tf.constant(X + 1j * T)
        fields = tf.split(network(tf.concat([tf.real(z), tf.imag(z)], 1), 3), 3, 1)
        return mean_square(abs(tf.add_n([slope(u, z) for u in fields]))), {}

    assert not agree_with_reverse_mode(build)


def test_one_output_stays_in_reverse_mode():
    def build(slope):
        x, t = columns()
        u = network(tf.concat([x, t], 1), 1)
        return mean_square(slope(u, t) + u * slope(u, x) - slope(slope(u, x), x)), {x: X, t: T}

    assert not agree_with_reverse_mode(build)


LAYERS = [
    *(tf.tanh, tf.sin, tf.nn.elu, tf.nn.softplus, tf.nn.softmax, tf.nn.swish),
    lambda z: tf.nn.relu(z) ** 3 + z,
    lambda z: tf.sin(z) * tf.stop_gradient(tf.cos(z)),
    lambda z: tf.where(z > 0, tf.sin(z), z * z / 4),
    lambda z: z / tf.sqrt(1 + tf.reduce_mean(z * z, -1, keepdims=True)),
    lambda z: tf.tanh(z[:, ::-1]) * tf.Variable(np.float64(0.8)),
    lambda z: tf.reshape(tf.reduce_sum(tf.stack([z, tf.cos(z)], 2), 2)[..., None], [-1, z.shape[1]]),
]
COLUMNS = [
    lambda z, k: z[:, k : k + 1],
    lambda z, k: z[..., k][:, None],
    lambda z, k: tf.slice(z, [0, k], [-1, 1]),
    lambda z, k: tf.split(z, int(z.shape[1]), -1)[k],
    lambda z, k: tf.split(z, [k, 1, -1], 1)[1],
    lambda z, k: tf.expand_dims(tf.unstack(z, axis=1)[k], 1),
    lambda z, k: tf.gather(z, [k], axis=1),
]


def random_system(seed, slope):
    rng = np.random.default_rng(seed)

    def pick(choices):
        return choices[rng.integers(len(choices))]

    rows, count = pick([None, None, ROWS]), int(rng.integers(1, 4))
    shapes = pick([[(rows, count)], [(rows, 1)] * count, [(rows,)] * count])
    inputs = [tf.placeholder(tf.float64, shape) for shape in shapes]
    points = tf.stack(inputs, 1) if len(shapes[0]) == 1 else tf.concat(inputs, 1)
    scaled = points * rng.uniform(0.5, 2, count) - 0.1
    layer = pick(list(SPOILERS.values())) if rng.random() < 0.1 else tf.identity
    activation, outputs = pick(LAYERS), int(rng.integers(2, 5))
    weights = draw_weights(count, outputs, seed)
    copies = [layers(scaled, weights, lambda z: layer(activation(z))) for _ in range(pick([1, 1, 2]))]
    y, terms = copies[0], [(pick(COLUMNS)(pick(copies), k), 0) for k in range(outputs)]
    for index in range(rng.integers(outputs, outputs + 5)):
        (u, order), (v, other) = terms[index] if index < outputs else pick(terms), pick(terms)
        if order + other < 3:
            u, order = pick([(u, order)] * 5 + [(u * v, max(order, other)), (u[:, 0], order), (y, 0)])
            x = pick([*inputs * 6, scaled])
            whole = slope(u, x)
            if whole is not None:
                whole = whole[:, None] if len(x.shape) == 1 else whole
                column = pick(COLUMNS)(whole, int(rng.integers(whole.shape[1].value)))
                terms.append((pick([column] * 5 + [tf.reduce_sum(whole * whole, 1, keepdims=True)]), order + 1))
    loss = sum(mean_square((u - pick(terms)[0] * 0.3)[rng.integers(2) :]) for u, _ in terms[rng.integers(outputs) :])
    return loss, {x: rng.uniform(-1, 1, (ROWS, *shape[1:])) for x, shape in zip(inputs, shapes, strict=True)}


@pytest.mark.parametrize("count", [20, pytest.param(1000, marks=pytest.mark.heavy)])
def test_random_systems_agree_with_reverse_mode(count):
    restated = [agree_with_reverse_mode(lambda slope, seed=seed: random_system(seed, slope)) for seed in range(count)]
    assert 0.25 < np.mean(restated) < 1
