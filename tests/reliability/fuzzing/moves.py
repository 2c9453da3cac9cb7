"""Moves that add an op or two to a program. What an op refuses when it is built is simply not written."""

import math
import re

from tests.reliability.fuzzing.programs import cases
from tests.reliability.fuzzing.writer import COMMON_DTYPES, RARE_DTYPES, require

ANYWHERE = """negative square abs sign sin cos tanh sigmoid atan asinh erf erfc floor ceil round rint real imag conj
angle softplus softsign log_sigmoid is_nan is_inf is_finite logical_not"""
UNARY = {
    "{}": [
        *(f"math.{name}" for name in ANYWHERE.split()),
        *(f"nn.{name}" for name in ["relu", "relu6", "elu", "selu", "leaky_relu", "silu"]),
        *["identity", "stop_gradient", "zeros_like", "ones_like", "negative", "square", "tanh"],
    ],
    "0.5 + tf.square({})": ["log", "log1p", "sqrt", "rsqrt", "reciprocal", "lgamma", "digamma"],
    "1.5 + tf.square({})": ["acosh"],
    "0.8 * tf.sin({})": ["exp", "expm1", "sinh", "cosh", "tan", "asin", "acos", "atanh", "math.erfinv"],
}
"""Functions, by a way to bring any value into their domain."""
ARITHMETIC = ["add", "subtract", "multiply"] * 4 + ["maximum", "minimum", "squared_difference"]
QUOTIENTS = ["truediv", "floordiv", "floormod", "truncatediv", "truncatemod", "div_no_nan", "atan2", "math.xdivy"]
PRODUCTS = ["pow", "math.multiply_no_nan", "math.xlogy", "math.xlog1py"]
COMPARISONS = ["less", "less_equal", "greater", "greater_equal", "equal", "not_equal"]
REDUCTIONS = ["sum"] * 4 + ["mean", "mean", "max", "min", "prod", "logsumexp", "variance", "euclidean_norm"]


def unary(w):
    x, (domain, function) = w.pick(), w.choice([(d, f) for d, functions in UNARY.items() for f in functions])
    w.let(f"tf.{function}({domain.format(x) if x.kind == 'f' and w.chance(0.85) else x})")


def binary(w):
    x = w.pick()
    y = w.partner(x)
    if x.kind == "b":
        w.let(f"tf.logical_{w.choice(['and', 'or', 'xor'])}({x}, {y})")
    elif w.chance(0.75):
        w.let("tf.{}({}, {})".format(w.choice(ARITHMETIC), *w.sample([x, y], 2)))
    elif x.kind in "iu":
        divisor = f"tf.where_v2(tf.equal({y}, 0), tf.ones_like({y}), {y})"
        w.let(w.choice([f"tf.{w.choice(QUOTIENTS)}({x}, {divisor})", f"tf.pow({x}, {y} % 4)"]))
    else:
        function, positive = w.choice(QUOTIENTS + PRODUCTS), f"0.5 + tf.square({y})" if w.chance(0.8) else y
        w.let(f"tf.pow({positive}, tf.sin({x}))" if function == "pow" else f"tf.{function}({x}, {positive})")


def with_number(w):
    x = w.pick("iufc")
    number = w.choice([0, 1, -1, 2, 3, 4] + [0.5, -2.0, 0.1] * (x.kind in "fc"))
    forms = ["{x} + {n}", "{n} - {x}", "{x} - {n}", "{x} * {n}", "tf.maximum({x}, {n})", "tf.clip_by_value({x}, -1, 4)"]
    forms += ["{x} / {n}", "{x} ** {n}", "{n} / {x}"] * (x.kind in "fc") + ["{x} // {n}", "{x} % {n}"] * (number != 0)
    w.let(w.choice(forms).format(x=x, n=f"({number})"))


def select(w):
    x = w.pick()
    condition = w.let(f"tf.{w.choice(COMPARISONS)}({x}, {w.partner(x)})")
    w.let(f"tf.where_v2({condition}, {x}, {w.partner(x)})")


def convert(w):
    x, dtype = w.pick(), w.choice(COMMON_DTYPES + RARE_DTYPES * (not w.portable))
    if x.kind == "f" and w.chance(0.15):
        w.let(f"tf.complex({x}, {w.partner(x, x.shape)})")
    elif w.portable and x.kind in "fc" and dtype.startswith("int"):
        w.let(f"tf.cast(tf.where_v2(tf.abs({x}) < 1e4, {x}, tf.zeros_like({x})), {dtype!r})")
    else:
        w.let(f"tf.cast({x}, {dtype!r})")


def reduce(w):
    x = w.pick()
    name = w.choice(["any", "all"] if x.kind == "b" else REDUCTIONS)
    keeps = w.chance(0.5)
    total = w.let(f"tf.math.reduce_{name}({x}, {w.choice([None, w.axes(x), w.axes(x)])}, keepdims={keeps})")
    if keeps and x.kind != "b" and w.chance(0.6):
        w.let(f"{x} {w.choice('-*')} {total}")


def along_axis(w):
    x = w.pick("iufc")
    axis, flags = w.axis(x), f"exclusive={w.chance(0.3)}, reverse={w.chance(0.3)}"
    forms = [f"cumsum({x}, {axis}, {flags})", f"cumprod({x}, {axis}, {flags})", f"math.count_nonzero({x}, {axis})"]
    if x.shape[axis]:
        forms += [f"nn.{name}({x}, {axis})" for name in ("softmax", "log_softmax", "l2_normalize")]
    if x.shape[axis] and (not w.portable or "special" not in w.styles):
        forms += [f"argmax({x}, {axis})", f"argmin({x}, {axis})", f"sort({x}, {axis})"]
    w.let(f"tf.{w.choice(forms)}")


def reshape(w):
    x = w.pick()
    size, shape = math.prod(x.shape), []
    for _ in range(w.randint(0, 3)):
        shape.append(w.choice([n for n in range(1, 40) if size % n == 0]))
        size //= shape[-1]
    shape.insert(w.randint(0, len(shape)), size)
    forms = [f"reshape({x}, {shape})", f"expand_dims({x}, {w.randint(0, x.rank)})"]
    w.let(f"tf.{w.choice(forms + [f'squeeze({x}, [{i}])' for i, n in enumerate(x.shape) if n == 1])}")


def reorder(w):
    x = w.pick(ranks=range(1, 6))
    forms = [f"transpose({x}, {w.sample(range(x.rank), x.rank)})"] * 3 + [f"reverse({x}, {w.axes(x)})"]
    w.let(f"tf.{w.choice([*forms, f'roll({x}, {w.randint(-5, 5)}, {w.axis(x)})'])}")


def cut(w):
    def key(extent):
        start, stop = (w.choice(["", "", w.randint(-extent, extent)]) for _ in range(2))
        whole = w.choice([w.randrange(-extent, extent), w.indices((), extent)]) if extent else ":"
        return w.choice([":", ":", "1:", ":-1", whole, f"{start}:{stop}:{w.choice([1, 1, 1, 2, 3, -1, -2])}"])

    x = w.pick(ranks=range(1, 6))
    w.let(f"{x}[{', '.join(str(key(extent)) for extent in x.shape)}]")


def split(w):
    x = w.pick()
    axis = w.axis(x)
    first, extent = w.randint(0, x.shape[axis]), x.shape[axis]
    forms = [f"split({x}, [{first}, {extent - first}], {axis})"] + [f"split({x}, 2, {axis})"] * (extent % 2 == 0)
    w.each(f"tf.{w.choice(forms + [f'unstack({x}, {extent}, {axis})'] * (0 < extent < 4))}")


def grow(w):
    x = w.pick(ranks=range(1, 6))
    mode = w.choice(["CONSTANT", "CONSTANT", "REFLECT", "SYMMETRIC"])
    amounts = [[w.randint(0, 2 if mode == "CONSTANT" else min(2, max(n - 1, 0))) for _ in "ab"] for n in x.shape]
    forms = [
        *[f"pad({x}, {amounts}, {mode!r}, constant_values={w.choice([0, 0, 1])})"] * 2,
        f"tile({x}, {[w.choice([1, 1, 2, 3]) for _ in x.shape]})",
        f"broadcast_to({x}, {[2] * w.chance(0.5) + [w.choice(w.extents) if n == 1 else n for n in x.shape]})",
        f"repeat({x}, 2, {w.axis(x)})",
    ]
    w.let(f"tf.{w.choice(forms)}")


def join(w):
    x = w.pick()
    axis = w.axis(x) % x.rank
    if w.chance(0.4):
        parts = [x, *(w.partner(x, x.shape) for _ in range(w.randint(1, 2)))]
        w.let(w.choice([f"tf.stack({parts}, {axis})", f"tf.add_n({parts})"]))
    else:
        shapes = [(*x.shape[:axis], w.choice([x.shape[axis], *w.extents]), *x.shape[axis + 1 :]) for _ in "ab"]
        parts = [x, *(w.partner(x, shape) for shape in shapes[: w.randint(1, 2)])]
        w.let(f"tf.concat({w.sample(parts, len(parts))}, {axis})")


def product(w):
    x = w.pick("ifc", range(2, 5))
    flips, columns = [w.chance(0.3), w.chance(0.3)], w.choice(w.extents)
    batch = w.choice([(), x.shape[:-2], tuple(w.choice([1, n]) for n in x.shape[:-2])])
    y = w.partner(x, (*batch, *(x.shape[-1 - flips[0]], columns)[:: -1 if flips[1] else 1]))
    how = w.choice(["transpose", "adjoint"])
    z = w.let(f"tf.matmul({x}, {y}, {how}_a={flips[0]}, {how}_b={flips[1]})")
    if w.chance(0.5):
        w.let(f"tf.{w.choice(['tanh', 'nn.relu', 'negative'])}({z} {w.choice('+*')} {w.partner(z)})")


def contract(w):
    x = w.pick("fc", range(1, 5))
    extents = dict(zip("abcd", x.shape, strict=False)) | {"z": w.choice(w.extents)}
    right, result = ("".join(w.sample(list(extents), w.randint(least, len(extents)))) for least in (1, 0))
    result = result if "z" in right else result.replace("z", "")
    w.let(f"tf.einsum('{'abcd'[: x.rank]},{right}->{result}', {x}, {w.partner(x, [extents[i] for i in right])})")


def look_up(w):
    x = w.pick(ranks=range(1, 6))
    axis, count = w.axis(x), w.choice(w.extents)
    forms = [
        lambda: f"gather({x}, {w.indices(w.shape(w.randint(0, 2)), x.shape[axis])}, axis={axis})",
        lambda: f"gather({x}, {w.indices((count,), x.shape[0])})",
        lambda: f"gather_nd({x}, {w.indices((count, w.randint(1, x.rank)), min(x.shape))})",
        lambda: f"one_hot({w.indices((count,), 5, -1)}, 4, dtype={x.dtype!r})",
        lambda: f"reduce_sum(tf.boolean_mask({x}, {w.fresh('bool', x.shape[:1], keep=False)}), 0)",
    ]
    w.let(f"tf.{w.choice(forms)()}")


def scatter(w):
    x, count = w.pick("iufc", range(1, 6)), w.choice(w.extents)
    how = w.choice(["add", "sub", "max", "min", "update", "sum", "sum", "segments"])
    if how in ("sum", "segments"):
        name = "sum" if how == "sum" else w.choice(["max", "min", "mean"])
        w.let(f"tf.unsorted_segment_{name}({x}, {w.indices(x.shape[:1], count, -1)}, {count})")
    else:
        count = 1 if how == "update" else count
        rows = w.partner(x, (count, *x.shape[1:]))
        w.let(f"tf.tensor_scatter_nd_{how}({x}, {w.indices((count, 1), x.shape[0])}, {rows})")


def window(w):
    x = w.pick("f", range(2, 5))
    require(all(x.shape))
    x = x if x.rank == 4 else w.let(f"tf.reshape({x}, {[1] * (4 - x.rank) + list(x.shape)})")
    size = [w.randint(1, min(3, extent)) for extent in x.shape[1:3]]
    strides, padding = [1, *[w.choice([1, 1, 2])] * 2, 1], w.choice(["SAME", "VALID"])
    name = w.choice(["conv2d", "conv2d", "depthwise_conv2d", "avg_pool", "max_pool"])
    if "pool" in name:
        require(name == "avg_pool" or not w.portable or "special" not in w.styles)
        w.let(f"tf.nn.{name}({x}, {[1, *size, 1]}, {strides}, {padding!r})")
    else:
        weights = w.fresh(x.dtype, (*size, x.shape[3], w.choice(w.extents if name == "conv2d" else [1, 2])), "small")
        w.let(f"tf.nn.{name}({x}, {weights}, {strides}, {padding!r})")


def by_shape(w):
    x = w.pick()
    forms = [f"fill(tf.shape({x}), tf.cast(2, {x.dtype!r}))", f"range(tf.size({x}))", f"shape({x})"]
    if not w.portable:
        forms += [f"random_{name}(tf.shape({x}), seed=1)" for name in ("uniform", "normal")] + [f"nn.dropout({x}, 0.7)"]
    w.let(f"tf.{w.choice(forms)}")


def oddment(w):
    """Ops without a gradient, which no library case need have, and checks that sometimes fail."""
    x = w.pick()
    y, seed = w.partner(x, x.shape), "seed=[1, 2]"
    forms = [
        f"tf.math.in_top_k({x}, tf.argmin({y}, -1), 2)",
        f"tf.searchsorted(tf.sort({x}), {y}, {w.choice(['left', 'right'])!r})",
        f"tf.sequence_mask({w.indices(x.shape[:1], 5)}, 4)",
        f"tf.where(tf.equal({x}, {y}))",
        f"tf.check_numerics({x}, 'x')",
        f"after([tf.assert_less(tf.reduce_sum({x}), tf.reduce_sum({y}) + 20)], lambda: tf.identity({x}))",
        f"tf.reshape(tf.py_func(np.flip, [{x}], {x.dtype!r}, {w.chance(0.5)}), {x.shape})",
        *[f"{x} {sign} ~{y}" for sign in "&|^"],
    ]
    draws = [
        *(f"tf.random.stateless_{name}({x.shape}, {seed})" for name in ("uniform", "normal", "truncated_normal")),
        f"tf.random.stateless_uniform({x.shape}, {seed}, minval=-3, maxval=9, dtype='int32')",
        f"tf.random_uniform({x.shape}, -3, 9, 'int64', seed=1)",
        f"tf.truncated_normal({x.shape}, seed=1)",
        f"tf.random_shuffle({x}, seed=1)",
        f"tf.multinomial({x}, 3, seed=1)",
    ]
    require(not w.portable or "special" not in w.styles)
    w.let(w.choice(forms + draws * (not w.portable)))


def library_case(w):
    """Any case of tests/ops/cases, which between them have every differentiable op."""
    require(not w.portable)
    name, x = w.choice(sorted(cases())), w.pick("f")
    require(all(x.shape) and "special" not in w.styles)
    flat = w.let(f"tf.sin(tf.reshape({x}, [-1]))", keep=False)
    shapes = [value.shape for value in cases()[name].inputs if value.dtype.kind == "f"]
    places = [f"array('int32', {shape}, 0, (0, {flat.shape[0]}))" for shape in shapes]
    w.each(f"case({name!r}, {', '.join(f'tf.gather({flat}, {at})' for at in places)})")


def differentiate(w):
    y = w.pick("f" if w.portable else "fc")
    # TensorFlow 1 has no second derivative through a loop: it gives an error, or zeros.
    has_loop = any(re.search(r"while_loop|scan|fold|map", line.text) for line in w.lines)
    require(w.orders[y.name] < (1 if w.portable and has_loop else 3))
    sources = w.sources_of(y)
    require(sources)
    target = w.choice([y, y, f"{y} * {y}"])
    target = f"tf.{w.choice(['real', 'imag'])}({target})" if y.kind == "c" else target
    w.each(f"gradient({target}, {str(w.sample(sources, min(2, len(sources))))[1:-1]})")


PURE_MOVES = [
    *[unary] * 6,
    *[binary] * 7,
    *[with_number, reduce, product, cut] * 3,
    *[reshape, reorder, grow, join, look_up, scatter, along_axis] * 2,
    *[select, convert, split, contract, window],
]
