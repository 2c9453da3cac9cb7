"""Which work shares a kernel, and how the arena is laid out."""

from collections import Counter
from itertools import combinations

import numpy as np
import pytest

from codegen import ir
from codegen.kernels import Tuning
from codegen.passes.memory import plan_arena
from codegen.passes.pipeline import schedule
from tests.support import networks

WHOLE = Tuning(widest_row_product=0)


def scheduled(build, *shapes, tuning=WHOLE):
    feeds = tuple(ir.placeholder("f4", shape) for shape in shapes)
    return schedule(ir.Program(feeds, tuple(build(*feeds))), tuning)


def kinds(plan):
    return Counter(type(kernel).__name__ for kernel in plan.kernels)


def softmax(x):
    powers = ir.exp(x - ir.reduce("max", x, [1], keepdims=True))
    return [powers / ir.reduce("add", powers, [1], keepdims=True)]


def test_a_layer_and_its_slope_are_one_kernel():
    def layer(x, w, b):
        y = ir.tanh(ir.contract(x, w) + b)
        return y, 1 - y * y

    assert kinds(scheduled(layer, [64, 8], [8, 8], [8])) == {"Contraction": 1}


def test_products_are_stored_straight_into_a_join_of_joins():
    def interleaved(x, *weights):
        a, b, c, d = (ir.reshape(ir.contract(x, w), [6, 1, 5, 1, 8]) for w in weights)
        return [ir.concat([ir.concat([a, b], 3), ir.concat([c, d], 3)], 1)]

    assert kinds(scheduled(interleaved, [6, 5, 7], *[[7, 8]] * 4)) == {"Contraction": 4}


def test_reductions_of_one_array_share_a_pass():
    plan = scheduled(lambda x: [ir.reduce("add", x, [0]), ir.sqrt(ir.reduce("add", x * x, [0]))], [64, 8])
    assert kinds(plan) == {"Reduction": 1}


def test_high_derivatives_are_computed_once_in_bounded_bodies():
    def fifth(x):
        y = ir.tanh(x * ir.tanh(x))
        for _ in range(5):
            (y,) = networks.gradients(y, [x])
        return [y]

    bodies = [kernel.formula.body for kernel in scheduled(fifth, [100]).kernels]
    assert max(len(body.instructions) for body in bodies) <= WHOLE.most_instructions
    assert sum(x.function == "tanh" for body in bodies for x in body.instructions) == 2


def test_a_weight_and_its_moments_are_updated_in_place_by_one_map():
    program = networks.eikonal(width=8, depth=2, points=64)
    plan = schedule(program, Tuning())
    assert sorted(len(kernel.writes) for kernel in plan.commit) == [1, *[3] * 6]
    assert kinds(plan)["RowRegion"] == 1 and len(plan.kernels) <= 3


def test_a_softmax_is_one_region_if_the_back_end_wants_that():
    assert kinds(scheduled(softmax, [64, 8], tuning=Tuning(row_regions_without_products=True))) == {"RowRegion": 1}
    assert "RowRegion" not in kinds(scheduled(softmax, [64, 8], tuning=Tuning()))


def test_a_deep_graph_needs_no_recursion():
    def chain(x, w):
        for _ in range(1200):
            x = ir.tanh(ir.contract(x, w))
        return [x]

    assert kinds(scheduled(chain, [64, 4], [4, 4], tuning=Tuning())) == {"RowRegion": 1}


@pytest.mark.parametrize("count", [30, 500])
def test_blocks_that_live_together_do_not_overlap(count):
    rng = np.random.default_rng(count)
    blocks = {k: (first := k // 2, first + int(rng.integers(8)), int(rng.integers(1, 999))) for k in range(count)}
    offsets, size = plan_arena(blocks, 64)
    assert all(offset % 64 == 0 and offset + blocks[k][2] <= size for k, offset in offsets.items())
    for a, b in combinations(blocks, 2):
        if blocks[b][0] <= blocks[a][1]:
            assert offsets[a] + blocks[a][2] <= offsets[b] or offsets[b] + blocks[b][2] <= offsets[a]
    assert size <= 16 * 1024
