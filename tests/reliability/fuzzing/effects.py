"""Moves that read and write variables, and moves with bodies: conditionals, loops and TensorArrays."""

from tests.reliability.fuzzing.moves import PURE_MOVES
from tests.reliability.fuzzing.writer import SOURCES, require

OPTIMIZERS = [
    "GradientDescentOptimizer(0.125)",
    "MomentumOptimizer(0.125, 0.5)",
    "AdamOptimizer(0.125, 0.5, 0.75, 0.125)",
    "AdagradOptimizer(0.125, 0.5)",
    "AdadeltaOptimizer(0.125, 0.5, 0.125)",
    "RMSPropOptimizer(0.125, 0.5, 0.5, 0.125)",
    "RMSPropOptimizer(0.125, 0.5, 0.5, 0.125, centered=True)",
]


def ordered(w, text, keep=True):
    """Adds a line with control dependencies. In TensorFlow, anything short of a total order is a race."""
    earlier = w.values + w.effects
    earlier = earlier if w.portable else w.sample(earlier, min(len(earlier), w.choice([0, 0, 1, 2])))
    return w.let(f"after({earlier}, lambda: {text})" if earlier else text, keep)


def write(w):
    x = w.pick("iufc")
    variables = [v for v in w.variables if v.dtype == x.dtype and v.shape[1:] == x.shape[1:] and v.rank == x.rank]
    if not variables:
        shape = (w.choice([x.shape[0], *w.extents]), *x.shape[1:]) if x.rank and w.chance(0.5) else x.shape
        variables = [w.let(f"variable({x.dtype!r}, {shape}, {w.randrange(1000)})", keep=False)]
        w.variables += variables
    variable = w.choice(variables)
    forms = [f"tf.{name}({variable}, {x})" for name in ("assign", "assign_add", "assign_sub") if variable[2:] == x[2:]]
    if forms and x.rank:
        own = f"tf.{w.choice(['reverse({}, [0])', 'roll({}, 1, -1)', 'transpose({})']).format(variable)}"
        forms += [f"tf.assign({variable}, {own} + {x})", f"{variable}[::-1].assign({x})"]
    slope = x if forms else None
    if x.rank and (not forms or w.chance(0.4)):
        rows = w.indices(x.shape[:1], variable.shape[0])
        names = ["add", "sub", "mul", "max", "min"] + ["update"] * (not w.portable)
        forms = [f"tf.scatter_{name}({variable}, {rows}, {x})" for name in names]
        forms += [f"tf.scatter_nd_{name}({variable}, {rows}[:, None], {x})" for name in names[:2]]
        slope = f"tf.IndexedSlices({x}, {rows}, tf.shape({variable}))"
    if x.kind == "f" and w.chance(0.3):
        forms = [f"tf.train.{w.choice(OPTIMIZERS)}.apply_gradients([({slope}, {variable})])"]
    w.effects.append(ordered(w, f"tf.group({w.choice(forms)})"))
    if w.chance(0.5):
        w.let(f"after([{w.effects[-1]}], {variable}.read_value)")


def read(w):
    require(w.variables)
    ordered(w, f"{w.choice(w.variables)}.read_value()")


def body(w, like, **parameters):
    """The parameters' names, and an expression of random ops with `like`'s type. Each parameter is like its value."""
    start, values, effects = len(w.lines), len(w.values), len(w.effects)
    names = [w.let(text) for text in parameters.values()]
    w.depth += 1
    try:
        for _ in range(w.randint(1, 4)):
            w.attempt(w.choice(PURE_MOVES + [conditional, loop] * (w.depth < 2)))
        inner = w.values[values:]
        result = next((x for x in reversed(inner) if x[2:] == like[2:]), like)
        if inner and result is not inner[-1] and all(inner[-1].shape):
            result = w.let(f"{result} + tf.reduce_sum(tf.cast({inner[-1]}, {like.dtype!r}))", keep=False)
        result = f"tf.tanh({result})" if like.kind == "f" and w.chance(0.7) else result
    finally:
        w.depth -= 1
    lines = [x for x in w.lines[start:] if x not in names]
    w.lines[start:] = [x for x in lines if x.text.startswith(SOURCES)]
    del w.values[values:], w.effects[effects:]
    steps = "".join(f"{x} := {x.text}, " for x in lines if not x.text.startswith(SOURCES))
    return ", ".join(map(str, names)), f"({steps}tf.reshape({result}, {like.shape}),)[-1]"


def conditional(w):
    x = w.pick("if")
    branches = [f"lambda: {body(w, x)[1]}" for _ in range(2)]
    if w.chance(0.25):
        result = f"tf.switch_case(tf.cast({w.indices((), 3)}, 'int32'), [{', '.join(branches)}, lambda: {x}])"
    else:
        test = w.choice([w.fresh("bool", (), keep=False), f"tf.reduce_sum({w.pick('if')}) > 0"])
        result = f"tf.cond({test}, {', '.join(branches)})"
    w.let(f"tf.reshape({result}, {x.shape})")


def loop(w):
    x, other = w.pick("if"), w.pick("if")
    trips = w.choice([w.randint(0, 5), f"tf.cast({w.indices((), 6)}, 'int32')"])
    names, result = body(w, x, trip="tf.constant(0)", other=f"tf.identity({other})", x=f"tf.identity({x})")
    trip, second, first = names.split(", ")
    go = f"{trip} < {trips}" + w.choice(["", "", f" - tf.cast(tf.reduce_sum({first}) > 1, 'int32')"])
    passed_on = w.choice([second, f"{second} + 1", first if x[2:] == other[2:] else second])
    start = f"[0, tf.reshape({other}, {other.shape}), tf.reshape({x}, {x.shape})]"
    w.each(f"tf.while_loop(lambda {names}: {go}, lambda {names}: [{trip} + 1, {passed_on}, {result}], {start})")


def over_rows(w):
    xs = w.pick("if", range(1, 5))
    require(0 < xs.shape[0] <= 33)
    row, rows = w.let(f"tf.reshape({xs}[0], {xs.shape[1:]})", keep=False), f"tf.reshape({xs}, {xs.shape})"
    if w.chance(0.3):
        names, result = body(w, row, row=f"tf.identity({row})")
        w.let(f"tf.{w.choice(['map_fn', 'vectorized_map'])}(lambda {names}: {result}, {rows})")
        return
    names, result = body(w, row, total=f"tf.identity({row})", row=f"tf.identity({row})")
    total = names.split(", ")[0]
    function = w.choice(["scan", "scan", "foldl", "foldr", "array"])
    if function != "array":
        w.let(f"tf.{function}(lambda {names}: {total} - {result}, {rows}, {row})")
        return
    empty = f"tf.TensorArray({xs.dtype!r}, {xs.shape[0]}, element_shape={row.shape})"
    step = f"lambda i, a: (i + 1, a.write({xs.shape[0] - 1} - i, (lambda {names}: {result})({row}, {rows}[i])))"
    w.let(f"tf.reshape(tf.while_loop(lambda i, a: i < {xs.shape[0]}, {step}, (0, {empty}))[1].stack(), {xs.shape})")
