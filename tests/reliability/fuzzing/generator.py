"""Seeded random programs. Ops drawn evenly seldom meet the boldest optimisations, so some programs follow a theme."""

from tests.reliability.fuzzing import effects, moves
from tests.reliability.fuzzing.writer import FLOATS, Writer

ACTIVATIONS = ["tf.tanh({})"] * 3 + ["tf.sin({})", "tf.sigmoid({})", "tf.nn.softplus({})", "tf.nn.elu({})", "{0} * {0}"]
ROW_WISE = [
    "tf.nn.softmax({x})",
    "tf.nn.log_softmax({x})",
    "{x} - tf.reduce_mean({x}, -1, keepdims=True)",
    "{x} * tf.rsqrt(1 + tf.reduce_sum({x} * {x}, -1, keepdims=True))",
    "{x} - tf.reduce_max({x}, -1, keepdims=True)",
    "tf.concat([{x}[..., 1:], {x}[..., :1] * 2], -1)",
    "{x} * {x}[..., :1]",
    "{x}[..., ::-1]",
    "tf.where_v2({x} > 0.1, {x}, {x} * {x}[..., -1:])",
    "tf.cumsum({x}, -1)",
]
ROW_MIXING = [
    "{x} - tf.reduce_mean({x}, 0)",
    "{x}[::-1]",
    "{x} + {x}[:1]",
    "tf.roll({x}, 1, 0)",
    "{x} * tf.reduce_max({x})",
]
ANY_MOVES = [*moves.PURE_MOVES, *[moves.differentiate] * 5, *[moves.library_case] * 2, moves.by_shape, moves.oddment]
WRITES = [effects.write] * 3 + [effects.read]
CONTROL = [effects.conditional, effects.loop, effects.loop, effects.over_rows, effects.over_rows]


def random_program(seed, portable=False):
    w = Writer(seed, portable)
    theme = w.choice(
        [assorted] * 10 + [stateful] * 3 + [controlled] * 3 + [network] * 2 + [pipeline] * 3 + [convolution]
    )
    while not w.attempt(theme):
        pass
    return w.program()


def play(w, choices, count):
    for _ in range(count):
        any(w.attempt(w.choice(choices)) for _ in range(8))


def assorted(w):
    w.fresh(w.dtype, w.shape())
    play(w, ANY_MOVES, w.randint(2, 7))


def stateful(w):
    w.fresh(w.dtype, w.shape())
    for _ in range(w.randint(2, 4)):
        play(w, moves.PURE_MOVES, w.randint(0, 1))
        play(w, WRITES, 1)


def controlled(w):
    w.fresh(w.choice([*FLOATS * 2, "int32"]), w.shape())
    play(w, moves.PURE_MOVES, w.randint(0, 1))
    play(w, CONTROL, 1)
    play(w, [moves.differentiate], w.choice([0, 1, 1, 2]))
    play(w, ANY_MOVES + WRITES, w.randint(0, 1))


def network(w):
    """A dense network with derivatives for its input, for row regions and merged sweeps."""
    w.styles, dtype, rows = ["plain"], w.choice(FLOATS), w.choice([8, 9, 17, 33, 64, 100, 257, 1000])
    inputs = [w.fresh(dtype, (rows, w.choice([1, 1, 2, 3]))) for _ in range(w.randint(1, 2))]
    x, weights = w.let(f"tf.concat({inputs}, 1)"), []
    for width in [*[w.choice([2, 3, 5, 8, 17, 20])] * w.choice([1, 2, 2, 2, 3]), w.choice([1, 1, 1, 2])]:
        if weights:
            x = w.let(w.choice(ACTIVATIONS).format(x))
            x = w.let(w.choice(ROW_WISE * 2 + ROW_MIXING).format(x=x)) if w.chance(0.15) else x
        weights.append(w.fresh(dtype, (x.shape[1], width), "small"))
        x = w.let(f"tf.matmul({x}, {weights[-1]})" + (f" + {w.fresh(dtype, (width,))}" if w.chance(0.5) else ""))
    terms = [w.let(f"{x}[:, :1]")]
    for _ in range(w.choice([0, 1, 2, 2, 2])):
        (slope,) = w.each(f"gradient({terms[-1]}, {w.choice(inputs)})")
        terms.append(w.let(f"{slope}[:, {w.randrange(slope.shape[1])}, None]"))
    residual = w.let(f"{terms[-1]} * {w.choice([0.5, *terms])} {w.choice('+-')} {w.choice(terms + inputs)}")
    play(w, moves.PURE_MOVES, w.chance(0.2))
    loss = w.let(f"tf.reduce_{w.choice(['mean', 'sum'])}(tf.{w.choice(['square', 'square', 'cos'])}({residual}))")
    w.each(f"gradient({loss}, {str(weights)[1:-1]})")
    play(w, WRITES, w.chance(0.2))


def convolution(w):
    """With enough channels for Winograd's tiles."""
    dtype, channels, filters = w.choice(FLOATS), w.choice([8, 9, 16, 19]), w.choice([8, 16, 17, 33])
    x = w.fresh(dtype, (w.randint(1, 4), w.randint(5, 12), w.randint(5, 12), channels))
    weights = w.fresh(dtype, (*w.choice([(3, 3), (3, 3), (2, 3), (5, 5), (1, 4)]), channels, filters), "small")
    y = w.let(f"tf.nn.conv2d({x}, {weights}, [1] * 4, {w.choice(['SAME', 'VALID'])!r})")
    y = w.let(w.choice(["{}", "tf.nn.relu({})", "tf.nn.avg_pool({} + 1, 2, 2, 'SAME')"]).format(y))
    if w.chance(0.5):
        w.each(f"gradient({y} * {y}, {w.choice([x, weights, weights])})")


def pipeline(w):
    """Large kernels one after another, whose rows seldom mix, for bands and epilogues."""
    dtype, rows = w.choice(FLOATS), w.choice([16, 37, 64, 100, 250])
    w.extents = (1, 2, 3, 4, 8, 16, 17)
    x = first = w.fresh(dtype, (rows, *w.choice([(33,), (100,), (5, 17), (8, 8), (6, 6, 3), (4, 5, 8)])))
    for _ in range(w.randint(2, 4)):
        if w.chance(0.35):
            play(w, [moves.product, moves.window] if x.rank > 2 else moves.PURE_MOVES, 1)
        else:
            w.let(w.choice(ROW_WISE * 3 + ROW_MIXING).format(x=x))
        x = w.values[-1] if w.values[-1].dtype == dtype and w.values[-1].rank > 1 else x
    if w.chance(0.3):
        w.each(f"gradient({x} * {x}, {first})")
