import numpy as np
import pytest

import graphdiff as tf

train = tf.train
RATE, DECAY, MOMENTUM, EPSILON = 0.125, 0.75, 0.5, 2.0**-6
"""Exact in float32, to which optimizers round their arguments."""


def momentum(g, velocity):
    velocity = MOMENTUM * velocity + g
    return RATE * velocity, velocity


def nesterov(g, velocity):
    velocity = MOMENTUM * velocity + g
    return RATE * (g + MOMENTUM * velocity), velocity


def adagrad(g, squares):
    return RATE * g / np.sqrt(squares + g**2), squares + g**2


def adadelta(g, squares, steps):
    squares = DECAY * squares + (1 - DECAY) * g**2
    step = g * np.sqrt((steps + EPSILON) / (squares + EPSILON))
    return RATE * step, squares, DECAY * steps + (1 - DECAY) * step**2


def rmsprop(g, squares, velocity, *mean):
    squares, mean = DECAY * squares + (1 - DECAY) * g**2, [DECAY * x + (1 - DECAY) * g for x in mean]
    velocity = MOMENTUM * velocity + RATE * g / np.sqrt(squares - sum(mean) ** 2 + EPSILON)
    return velocity, squares, velocity, *mean


RULES = {  # The optimizer, its rule from the gradient and the slots to the step and the slots, and the slots' starts.
    "descent": (lambda: train.GradientDescentOptimizer(RATE), lambda g: [RATE * g], {}),
    "momentum": (lambda: train.MomentumOptimizer(RATE, MOMENTUM), momentum, {"momentum": 0}),
    "nesterov": (lambda: train.MomentumOptimizer(RATE, MOMENTUM, use_nesterov=True), nesterov, {"momentum": 0}),
    "adagrad": (lambda: train.AdagradOptimizer(RATE, 0.3), adagrad, {"accumulator": 0.3}),
    "adadelta": (lambda: train.AdadeltaOptimizer(RATE, DECAY, EPSILON), adadelta, {"accum": 0, "accum_update": 0}),
    "rmsprop": (lambda: train.RMSPropOptimizer(RATE, DECAY, MOMENTUM, EPSILON), rmsprop, {"rms": 1, "momentum": 0}),
    "centered": (
        lambda: train.RMSPropOptimizer(RATE, DECAY, MOMENTUM, EPSILON, centered=True),
        rmsprop,
        {"rms": 1, "momentum": 0, "mg": 0},
    ),
}


@pytest.mark.parametrize("name", RULES)
def test_dense_steps_move_every_row_and_sparse_ones_only_their_own(session, name):
    make, rule, slots = RULES[name]
    start, optimizer, ids = np.linspace(-1, 1, 15).reshape(5, 3), make(), tf.placeholder(tf.int32, [None])
    dense, sparse = variables = [tf.Variable(start), tf.Variable(start)]
    step = optimizer.minimize(tf.reduce_sum(tf.sin(tf.gather(dense * 1, ids)) + tf.sin(tf.gather(sparse, ids))))
    assert optimizer.get_slot_names() == sorted(slots)
    session.run(tf.global_variables_initializer())
    expected = [np.array([start, *(np.full_like(start, x) for x in slots.values())]) for _ in variables]
    for batch in [[0, 2, 2, 4], [4, 4, 4, 4], [], [1, 2, 0, 2]]:
        session.run(step, {ids: batch})
        for state, rows in zip(expected, [slice(None), sorted(set(batch))], strict=True):
            change, *new = rule(
                (np.bincount(np.int64(batch), minlength=5)[:, None] * np.cos(state[0]))[rows], *state[1:, rows]
            )
            state[:, rows] = [state[0, rows] - change, *new]
    with pytest.raises(tf.errors.InvalidArgumentError, match="index"):
        session.run(step, {ids: [1, 5, -1, 2]})
    actual = session.run([[v, *(optimizer.get_slot(v, slot) for slot in slots)] for v in variables])
    np.testing.assert_allclose(actual, expected, rtol=1e-12, atol=1e-15)


def test_only_sparse_steps_keep_an_infinite_mean(session):
    grad, steps, slots = tf.placeholder(tf.float32, [1]), [], []
    for optimizer, slot in (train.AdamOptimizer(), "v"), (train.RMSPropOptimizer(RATE), "rms"):
        for given in grad, tf.IndexedSlices(grad, tf.constant([0])):
            variable = tf.Variable([1.0])
            steps.append(optimizer.apply_gradients([(given, variable)]))
            slots.append(optimizer.get_slot(variable, slot))
    session.run(tf.global_variables_initializer())
    for value in np.inf, 1:
        session.run(steps, {grad: [value]})
    np.testing.assert_array_equal(np.ravel(session.run(slots)), [np.nan, np.inf] * 2)


def test_slots_are_named_as_tensorflow_names_them(graph):
    with tf.variable_scope("net"):
        w = tf.get_variable("w", [2])
        train.AdamOptimizer().minimize(w * w, train.get_or_create_global_step())
    for optimizer in [train.AdamOptimizer(), train.AdamOptimizer(), train.RMSPropOptimizer(1, name="R")]:
        optimizer.minimize(w * w)
        optimizer.minimize(w)
    assert [v.op.name for v in tf.global_variables()] == [
        *("net/w", "net/global_step", "net/beta1_power", "net/beta2_power", "net/net/w/Adam", "net/net/w/Adam_1"),
        *("beta1_power", "beta2_power", "net/w/Adam", "net/w/Adam_1"),
        *("beta1_power_1", "beta2_power_1", "net/w/Adam_2", "net/w/Adam_3", "net/w/R", "net/w/R_1"),
    ]


def test_a_subclass_of_a_built_in_optimizer_is_given_distinct_rows(session):
    class Squaring(train.AdamOptimizer):
        def _apply_sparse(self, grad, var):
            return tf.scatter_sub(var, grad.indices, self._lr_t * grad.values**2)

    table = tf.Variable([0.0, 0.0, 0.0])
    step = Squaring(0.5).minimize(tf.gather(table, [2, 0, 2, 2]))
    session.run(tf.global_variables_initializer())
    session.run(step)
    assert session.run(table).tolist() == [-0.5, 0, -4.5]


def test_complex_variables_take_only_the_rules_that_hold_for_them(session):
    z = tf.Variable(np.complex64([3 + 4j]))
    step = train.MomentumOptimizer(0.5, 0.9).minimize(tf.abs(z))
    for optimizer in [train.AdamOptimizer(), train.AdagradOptimizer(0.1)]:
        with pytest.raises(ValueError, match="cannot train.*complex64"):
            optimizer.minimize(tf.abs(z))
    session.run(tf.global_variables_initializer())
    session.run(step)
    np.testing.assert_allclose(session.run(z), [2.7 + 3.6j], rtol=1e-6)


def test_schedules_follow_their_formulas(session):
    step, n, rate = tf.placeholder(tf.int64, [None]), np.arange(130.0), np.float64(0.5)

    def wave(fraction):
        return (1 + np.cos(np.pi * fraction)) / 2

    def restarts(stretch):
        periods = [0.5**i * wave(np.arange(stretch**i) / stretch**i) for i in range(130 if stretch == 1 else 8)]
        return np.concatenate(periods)[:130]

    done = np.minimum(n / 8, 1)
    pairs = [
        (train.exponential_decay(rate, step, 8, 0.75), 0.75 ** (n / 8)),
        (train.exponential_decay(rate, step, 8, 0.75, staircase=True), 0.75 ** (n // 8)),
        (train.natural_exp_decay(rate, step, 8, 0.25), np.exp(-n / 32)),
        (train.inverse_time_decay(rate, step, 8, 0.25, staircase=True), 1 / (1 + n // 8 / 4)),
        (train.polynomial_decay(rate, step, 8, 0.125, 2), 0.75 * (1 - done) ** 2 + 0.25),
        (train.polynomial_decay(rate, step, 8, 0, cycle=True), 1 - n / (8 * np.maximum(np.ceil(n / 8), 1))),
        (train.cosine_decay(rate, step, 8, 0.25), 0.75 * wave(done) + 0.25),
        (train.linear_cosine_decay(rate, step, 8, 1.5, 0.25, 0.5), (1.25 - done) * wave(3 * done) + 0.5),
        *((train.cosine_decay_restarts(rate, step, 1, stretch, 0.5), restarts(stretch)) for stretch in (1, 2, 3)),
        (train.piecewise_constant(step, [3, 8], [0.5, 1.0, 2.0]), np.select([n <= 3, n <= 8], [1, 2], 4)),
    ]
    actual = session.run([tensor for tensor, _ in pairs], {step: n.astype(int)})
    np.testing.assert_allclose(actual, [rate * factor for _, factor in pairs], rtol=1e-12, atol=1e-15)
    with pytest.raises(ValueError, match="need 2 values"):
        train.piecewise_constant(step, [1], [1.0])
    with pytest.raises(ValueError, match="global_step"):
        train.cosine_decay(rate, None, 8)


def test_moving_averages_follow_variables_and_tensors(session, tmp_path):
    w, count = tf.Variable(8.0, name="w"), train.get_or_create_global_step()
    x = tf.placeholder(tf.float32, [], "x")
    plain = train.ExponentialMovingAverage(0.75, zero_debias=True)
    warm = train.ExponentialMovingAverage(0.75, count, name="warm")
    assert plain.average(w) is None and plain.average_name(w) == "w/ExponentialMovingAverage"
    with tf.control_dependencies([w.assign(x)]):
        step = [plain.apply([w, x]), warm.apply([x])]
    session.run(tf.global_variables_initializer())
    for value in (4, 12):
        session.run(step, {x: value})
    averages = session.run([plain.average(w), plain.average(x), warm.average(x)])
    np.testing.assert_allclose(averages, [8.25, (0.75 * 4 + 12) / 1.75, 0.36 + 10.8], rtol=1e-6)
    assert tf.moving_average_variables() == [w]

    prefix = train.Saver().save(session, tmp_path / "model")
    train.Saver(plain.variables_to_restore()).restore(session, prefix)
    assert session.run(w) == 8.25
    assert "x/ExponentialMovingAverage/local_step" in dict(train.list_variables(prefix))
    with pytest.raises(TypeError, match="floating"):
        plain.apply([count])


def test_averages_of_moments_are_named_as_in_tensorflows_checkpoints():
    train.ExponentialMovingAverage(0.5).apply(tf.nn.moments(tf.placeholder(tf.float32, [None, 2]), [0]))
    names = [f"moments/{op}/ExponentialMovingAverage" for op in ("Squeeze", "Squeeze_1")]
    assert [v.op.name for v in tf.global_variables()] == names


def test_there_are_no_queue_runners_to_start(session):
    assert train.start_queue_runners(session) == []


def test_a_dict_of_variables_is_taken_in_the_order_of_its_sorted_keys():
    a, b = tf.Variable(1.0), tf.Variable(2.0)
    pairs = train.GradientDescentOptimizer(0.1).compute_gradients(a * b, {"b": b, "a": a})
    assert [variable for _, variable in pairs] == [a, b]
