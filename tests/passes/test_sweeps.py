"""Products that need not be done: sweeps that are multiples of each other, and tiny ones. Parts of a batch."""

import numpy as np
import pytest

from codegen import ir
from codegen.ir.printer import format_program
from codegen.passes.simplify import simplify
from tests.support.networks import arrays_for, column, gradients, layers, mean_square

ACTIVATIONS = [
    ir.tanh,
    ir.sin,
    lambda x: ir.exp(-0.3 * x * x),
    lambda x: x * ir.tanh(x),
    lambda x: x / ir.sqrt(1 + x * x),
    lambda x: ir.cos(3 * x) - 0.7 * x,
]


def products(program):
    return sum(isinstance(value, ir.Contract) for value in ir.topological_order(program.roots))


def checked(feeds, results):
    program = ir.Program(tuple(feeds), tuple(results))
    simplified, arrays = simplify(program), [2 * array for array in arrays_for(feeds)]
    for actual, expected in zip(ir.interpret(simplified, arrays)[0], ir.interpret(program, arrays)[0], strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-11 * abs(expected).max())
    return simplified


def placeholders(*shapes, dtype="f8"):
    return [ir.placeholder(dtype, shape) for shape in shapes]


@pytest.mark.parametrize("seed", range(40))
def test_random_nested_derivatives_keep_their_values(seed):
    rng = np.random.default_rng(seed)
    inputs, outputs, width = rng.integers(2, 4), rng.integers(1, 3), rng.integers(2, 6)
    weights, (x,) = layers([inputs, width, width, width, outputs], "f8"), placeholders([rng.choice([width, 7]), inputs])
    h = x * rng.uniform(-2, 2, inputs) / rng.uniform(1, 2, inputs)
    for w, b in zip(weights[:-2:2], weights[1:-2:2], strict=True):
        new = ACTIVATIONS[rng.integers(len(ACTIVATIONS))](ir.contract(h, w) + b)
        h = new + h if new.shape == h.shape and rng.random() < 0.3 else new
    y = ir.contract(h, weights[-2]) + weights[-1]
    terms = [column(y, rng.integers(outputs))]
    for _ in range(rng.integers(2, 4)):
        scale = rng.choice([1, -1, 0.3, 3])
        terms.append(
            column(gradients(scale * terms[rng.integers(-min(2, len(terms)), 0)], [x])[0], rng.integers(inputs))
        )
    loss = mean_square(sum(rng.uniform(-2, 2) * term for term in terms[1:]) + terms[0] * terms[1])
    checked([x, *weights], [loss, terms[-1], *gradients(loss, [x, *weights])])


def test_a_scaled_copy_of_a_chain_shares_its_products():
    feeds = x, y, s, a, b = placeholders([9, 4], [9, 4], [9, 1], [4, 4], [4, 3])
    plain = ir.contract((ir.contract(x, a) + x) * y, b)
    scaled = ir.contract(y * ir.contract(s * x * -3, a) - (3 * y) * (x * s), b)
    assert products(checked(feeds, [plain, scaled])) == 2


@pytest.mark.parametrize(
    "other",
    [
        lambda x, y, s: x + s,
        lambda x, y, s: x * y,
        lambda x, y, s: (x + y) - y,
        lambda x, y, s: (x + 2.0**52) - 2.0**52,
        lambda x, y, s: x * y / y,
        lambda x, y, s: x * 0,
        lambda x, y, s: x * 1e-200,
        lambda x, y, s: ir.select(s > 0, x * s, 0),
    ],
)
def test_what_is_no_multiple_or_only_by_cancelling_is_left_alone(other):
    feeds = x, y, s, w = placeholders([9, 4], [9, 4], [9, 1], [4, 4])
    assert products(checked(feeds, [ir.contract(x, w), ir.contract(other(x, y, s), w)])) == 2


def test_sums_with_other_signs_are_told_apart():
    feeds = x, y, w = placeholders([9, 4], [9, 4], [4, 4])
    assert products(checked(feeds, [ir.contract(z, w) for z in (x + y, x - y, y - x, x + 2 * y)])) == 3


def test_nothing_is_regrouped_unless_that_saves_a_product():
    feeds = x, y, s, w = placeholders([9, 4], [9, 4], [9, 1], [4, 4])
    results = [ir.contract(s * x * 0.3 * y, w) * 0.7, ir.contract(x, w), (s * x) * y + (s * y) * x]
    program, arrays = ir.Program(tuple(feeds), tuple(results)), arrays_for(feeds)
    np.testing.assert_equal(ir.interpret(simplify(program), arrays), ir.interpret(program, arrays))


def test_a_product_that_merges_with_none_is_not_done_twice():
    feeds = x, y, s, w = placeholders([9, 4], [9, 4], [9, 1], [4, 4])
    lone = ir.contract(y * s, w)
    assert products(checked(feeds, [ir.contract(x, w), ir.contract(x * s, w) * lone, lone])) == 2


def test_equal_terms_of_a_weights_gradient_are_one_product():
    feeds = x, y, z = placeholders([9, 4], [9, 4], [9, 4])
    first, second = (ir.contract(ir.transpose(x, [1, 0]), other) for other in (y, z))
    assert products(checked(feeds, [first + ir.sin(ir.contract(ir.transpose(y, [1, 0]), z)) + second + first])) == 2


def test_terms_that_are_subtracted_share_their_product_too():
    feeds = x, y, z = placeholders([9, 4], [9, 4], [9, 4])
    first, second, third = (ir.contract(ir.transpose(x, [1, 0]), other) for other in (y, z, -ir.sin(y)))
    assert products(checked(feeds, [-(first - (second - third))])) == 1


def test_constant_factors_do_not_pile_up_along_a_deep_sweep():
    feeds = x, y, s, w = placeholders([9, 4], [9, 4], [9, 1], [4, 4])
    plain, scaled = x, x * s
    for _ in range(12):
        plain, scaled = ir.contract(plain * y * 30, w), ir.contract(scaled * 30 * y, w)
    assert products(checked(feeds, [plain, scaled])) == 12


def rows(x, start, stop=None):
    return ir.slice_axis(x, 0, slice(start, stop))


PARTS = {
    "both ends": lambda u, extra: mean_square(rows(u, 4)) + mean_square(column(rows(u, 0, 4), 1) - extra),
    "a gap": lambda u, extra: mean_square(rows(u, 7)) + mean_square(rows(u, 1, 5) - extra),
    "overlapping": lambda u, extra: mean_square(rows(u, 2)) + mean_square(rows(u, 0, 4) * extra),
    "a sum over features": lambda u, extra: mean_square(ir.reduce("add", rows(u, 3, 7) * extra, [1])),
    "infinite outside": lambda u, extra: mean_square(rows(u, 3, 7) / extra),
}


@pytest.mark.parametrize("name", [*PARTS, "periodic", "reversed"])
def test_parts_of_a_batch(name):
    feeds = x, w, extra = placeholders([11, 3], [3, 2], [4, 1])
    u = ir.tanh(ir.contract(x, w))
    if name == "reversed":
        part = ir.slice_axis(rows(u, 2, 6) * extra, 0, slice(None, None, -1))
        results = [ir.pad(part, [2, 0], [5, 0]), ir.pad(ir.sin(rows(u, 2, 6)), [3, 0], [4, 0])]
    else:
        loss = PARTS[name](u, extra) if name in PARTS else mean_square(rows(u, 0, 4) - rows(u, 4, 8))
        results = [loss, *gradients(loss, [w])]
    simplified = checked(feeds, results)
    slices = [value for value in ir.topological_order(simplified.roots) if isinstance(value, ir.Slice)]
    assert all(x.shape[0] == x.operand.shape[0] for x in slices) == (name in PARTS), format_program(simplified)


@pytest.mark.parametrize("sizes", [(1, 40, 1), (3, 3, 3), (2, 3, 1), (1, 3, 2)])
def test_a_batch_of_small_products_is_a_reduction(sizes):
    feeds = left, right = placeholders([5, 2, *sizes[:2]], [5, 2, *sizes[1:]])
    assert products(checked(feeds, [ir.contract(left, right, batch_rank=2)])) == 0
