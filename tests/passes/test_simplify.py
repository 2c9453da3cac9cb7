from collections import Counter

import numpy as np
import pytest

from codegen import ir
from codegen.ir.printer import format_program
from codegen.passes.simplify import simplify
from codegen.passes.simplify.engine import Rewriter, rewrite
from tests.support.agreement import assert_backend_agrees
from tests.support.drafts import Draft
from tests.support.random_programs import random_program
from tests.support.random_rows import random_row_program
from tests.support.reference_backends import PassBackend

SPECIAL = np.array([0.0, -0.0, 1.5, -2.75, np.inf, -np.inf, np.nan, 3e38, 1e-30], np.float32)


def kinds(program):
    """How many values of each kind it has, less inputs and constants."""
    values = (x for x in ir.topological_order(program.roots) if x.operands)
    return Counter(getattr(x, "function", type(x).__name__.lower()) for x in values)


def simplified(build, *shapes, dtype="f8"):
    """Checks the simplified program against the original, and returns it."""
    draft = Draft(0)
    case = draft.case([build(*(draft.feed(draft.array(dtype, shape)) for shape in shapes))])
    assert_backend_agrees(PassBackend(simplify), case)
    return simplify(case.program)


def columns(x, start, stop=None, step=1):
    return ir.slice_axis(x, 1, slice(start, stop, step))


def placed(x, before, width):
    return ir.pad(x, [0, before], [0, width - before - x.shape[1]])


def ones(*shape):
    return ir.full(shape, 1, "f8")


@pytest.mark.parametrize("seed", range(150))
def test_random_programs_keep_their_meaning_and_reach_a_fixed_point(seed):
    case = random_program(seed) if seed % 5 else random_row_program(seed, mixes_rows=seed % 2)
    assert_backend_agrees(PassBackend(simplify), case)
    once = simplify(case.program)
    assert format_program(simplify(once)) == format_program(once)


REWRITES = {
    "commuted": (lambda x, y: x * y - y * x, [[3], [3]], "mul sub"),
    "not commuted": (lambda x, y: (x - y) * (y - x), [[3], [3]], "sub sub mul"),
    "transposes": (lambda x: ir.transpose(ir.transpose(x, [1, 2, 0]), [2, 0, 1]), [[2, 3, 4]], ""),
    "reshapes": (lambda x: ir.reshape(ir.reshape(x, [12]), [3, 4]), [[3, 4]], ""),
    "reversals": (lambda x: columns(columns(x, None, None, -1), None, None, -1), [[3, 4]], ""),
    "slice of pad": (lambda x: columns(placed(x, 2, 9), 2, 6), [[3, 4]], ""),
    "slice of padding": (lambda x: columns(placed(x, 2, 9), 6), [[3, 4]], "broadcast"),
    "slice across pad": (lambda x: columns(placed(x, 2, 9), 8, None, -3), [[3, 4]], "slice pad"),
    "slice of concat": (lambda x, y: columns(ir.concat([x, -y], 1), 0, 2), [[3, 2], [3, 1]], ""),
    "slice of two pieces": (
        lambda x, y: columns(ir.concat([-x, x, y], 1), 4, 1, -1),
        [[3, 2], [3, 1]],
        "slice concat",
    ),
    "split and joined": (lambda x: ir.concat([columns(x, 0, 1), columns(x, 1, 3), columns(x, 3)], 1), [[3, 5]], ""),
    "pads out of order": (
        lambda x, y, z: placed(x, 0, 6) + placed(z, 3, 6) + placed(y, 2, 6),
        [[3, 2], [3, 1], [3, 3]],
        "concat",
    ),
    "pads in one place": (lambda x, y: placed(x, 1, 6) + placed(y, 1, 6), [[3, 2], [3, 2]], "add pad"),
    "overlapping pads": (lambda x, y: placed(x, 0, 3) + placed(y, 1, 3), [[3, 2], [3, 2]], "pad pad add"),
    "halves of a split": (
        lambda x, y: ir.concat([x, ir.full([3, 1], 0, "f8")], 1) + ir.concat([ir.full([3, 2], 0, "f8"), y], 1),
        [[3, 2], [3, 1]],
        "concat",
    ),
    "constant gather": (lambda x: ir.gather(x, ir.constant([4, 2, 0])), [[5, 2]], "slice"),
    "clamped gather": (lambda x: ir.gather(x, ir.constant([3, 4, 5])), [[5, 2]], "gather"),
    "reshape between": (
        lambda x, b: ir.reshape(ir.tanh(ir.reshape(ir.sin(x), [2, 3, 4]) + b), [6, 4]),
        [[6, 4], [4]],
        "sin reshape broadcast add tanh",
    ),
    "transpose between": (
        lambda x: ir.transpose(ir.tanh(ir.transpose(ir.sin(x), [1, 0])), [1, 0]),
        [[6, 4]],
        "sin tanh",
    ),
    "sum of views": (lambda x: ir.reduce("add", ir.reshape(ir.transpose(x, [1, 0]), [12])), [[3, 4]], "reduce"),
    "negations": (lambda x, y: x + (-x * y) / -y * -1, [[3], [3]], "mul div sub"),
    "negated product": (lambda x, w: x + ir.contract(-x, w), [[3, 3], [3, 3]], "contract sub"),
    "outer product": (ir.contract, [[5, 1], [1, 3]], "broadcast broadcast mul"),
    "ones as a seed": (lambda w: ir.contract(ones(50, 1), w), [[1, 3]], "broadcast"),
    "ones as a sum": (lambda x: ir.contract(ones(1, 50), x), [[50, 3]], "reduce reshape"),
    "shared left factor": (
        lambda a, b, c: ir.contract(a, b) + ir.contract(c, a) + ir.contract(a, c),
        [[3, 3]] * 3,
        "contract contract add add",
    ),
    "shared factors at two depths": (
        lambda a, b, w: ir.contract(ir.sin(ir.contract(a, w) + ir.contract(b, w)), w) + ir.contract(a * b, w),
        [[5, 3], [5, 3], [3, 3]],
        "add contract sin mul add contract",
    ),
    "product needed elsewhere": (
        lambda a, b, w: (ir.contract(a, w) + ir.contract(b, w)) * ir.contract(a, w),
        [[5, 3], [5, 3], [3, 3]],
        "contract contract add mul",
    ),
    "shared filter": (
        lambda a, b, w: ir.contract(ir.windows(a, 0, 3), w) + ir.contract(ir.windows(b, 0, 3), w),
        [[9], [9], [3, 2]],
        "windows windows contract contract add",
    ),
    "fifth power": (lambda x: ir.power(x, 5), [[3]], "mul mul mul"),
}


@pytest.mark.parametrize("name", REWRITES)
def test_what_a_rewrite_leaves(name):
    build, shapes, expected = REWRITES[name]
    assert kinds(simplified(build, *shapes)) == Counter(expected.split())


@pytest.mark.parametrize(
    "build",
    [
        lambda x: x * 0,
        lambda x: x - x,
        lambda x: x / x,
        lambda x: x + 0.0,
        lambda x: x + -0.0,
        lambda x: x - 0.0,
        lambda x: x - -0.0,
        lambda x: 0.0 - x,
        lambda x: x * x + 0.0,
        lambda x: x * -1,
        lambda x: -x * 3,
        lambda x: 3 / -x,
        lambda x: -x - 1.5,
        lambda x: -x + 1.5,
        lambda x: -(x - 1.5),
        lambda x: x / 4,
        lambda x: x / 3,
        lambda x: x / 2.0**-130,
        lambda x: (x + 1e30) - 1e30,
        lambda x: x * 4 * 0.25,
        lambda x: ir.power(x, 0),
        lambda x: ir.power(x, -1),
        lambda x: x * np.where(np.arange(9) == 4, -0.0, 0.0),
        lambda x: ir.cast(ir.cast(ir.cast(x, "f2"), "f8"), "f4"),
        lambda x: ir.cast(ir.cast(x, "i4"), "f4"),
    ],
)
def test_elementwise_rules_keep_every_bit(build):
    x = ir.placeholder("f4", SPECIAL.shape)
    program = ir.Program((x,), (build(x),))
    expected, actual = (ir.interpret(p, [SPECIAL])[0][0] for p in (program, simplify(program)))
    assert list(map(repr, actual)) == list(map(repr, expected))


def test_a_half_power_differs_from_a_root_at_minus_zero_and_minus_infinity():
    x = ir.placeholder("f8", [4])
    program = simplify(ir.Program((x,), (ir.power(x, 0.5),)))
    ((actual,), _) = ir.interpret(program, [np.array([-0.0, -np.inf, 9, -1])])
    assert "pow" not in kinds(program)
    assert list(map(str, actual)) == ["0.0", "inf", "3.0", "nan"]


def test_integer_identities():
    assert kinds(simplified(lambda x: ((x + 0) * 1 / 1 & -1 | 0) + x * 0, [5], dtype="i4")) == Counter()


def test_work_that_is_the_same_for_every_row_is_done_once():
    def build(x, first, second):
        seed = placed(ones(100, 1), 0, 2)
        return ir.contract(ir.tanh(ir.contract(seed, first)), second) * x

    program = simplified(build, [100, 3], [2, 5], [5, 3])
    large = [x for x in ir.topological_order(program.roots) if x.size >= 100 and x.operands]
    assert [type(x) for x in large] == [ir.Broadcast, ir.Elementwise]


def test_only_what_a_slice_keeps_is_computed():
    def build(x, first, second):
        y = ir.contract(ir.tanh(ir.contract(x, first)), second)
        return ir.strided_slice(y * y + 1, [8, 3], [4, 1], [-2, 1])

    values = ir.topological_order(simplified(build, [10, 2], [2, 5], [5, 6]).roots)
    assert [x.shape for x in values if isinstance(x, ir.Contract)] == [(4, 5), (4, 1)]


def test_work_that_two_slices_need_is_done_once():
    def build(x, w):
        y = ir.contract(x, w)
        return columns(y, 0, 1) * columns(y, 1)

    assert kinds(simplified(build, [10, 5], [5, 2]))["contract"] == 1


def test_matrices_that_share_a_factor_become_one_product():
    program = simplified(lambda x, w: ir.contract(x, ir.broadcast_to(w, [4, 3, 5]), 1), [4, 2, 3], [3, 5])
    assert kinds(program) == {"contract": 1}
    assert program.results[0].batch_rank == 0


def test_small_constants_fold_and_large_patterns_are_never_written_out():
    grid = ir.cast(ir.iota([3000, 3000], 0) * 2 + ir.iota([3000, 3000], 1), "f4")
    patches = ir.windows(ir.constant(np.arange(2000.0)), 0, 1000)
    folded = ir.reduce("add", ir.constant([1.0, 2.0]) * 3) + ir.reduce("add", ones(10**6, 10**6))
    program = simplify(ir.Program((), (folded, grid, ir.sin(patches), ir.pad(ones(2, 2), [0, 0], [3000, 3000]))))
    assert program.results[0].array == 9 + 1e12
    assert max(x.size for x in ir.topological_order(program.roots) if isinstance(x, ir.Constant)) == 2000


def test_denormals_are_left_for_the_kernels_to_flush():
    results = (ir.constant(1e-40, "f4") * 1e10, ir.constant(1e-30, "f4") * 1e-10)
    assert kinds(simplify(ir.Program((), results))) == {"mul": 2}


def test_empty_values_remain_only_as_results():
    x, y = ir.placeholder("f4", [0, 3]), ir.placeholder("f4", [2, 3])
    results = (ir.concat([x, y], 0), ir.reduce("max", x, [0]), ir.contract(ir.transpose(x, [1, 0]), x), -x)
    program = simplify(ir.Program((x, y), results))
    assert program.results[0] is y
    highest, product, empty = ir.evaluate(program.results[1:])
    assert (highest.tolist(), product.tolist(), empty.shape) == ([-np.inf] * 3, [[0] * 3] * 3, (0, 3))


def test_checks_that_cannot_fail_first_and_idle_writes_are_dropped():
    x, count = ir.placeholder("f4", []), ir.placeholder("i4", [])
    checks = [(ir.constant(2) > 1, "true"), (x > 0, "sign"), (x * 1 > 0, "again"), (ir.constant(2) < 1, "false")]
    program = simplify(ir.Program((x,), (), (count,), {count: count + 0}, tuple(ir.Check(*c) for c in checks)))
    assert [check.message for check in program.checks] == ["sign", "false"]
    assert (program.feeds, program.state, program.writes) == ((x,), (count,), {})


def test_new_values_keep_the_origin_of_what_they_replace():
    x = ir.placeholder("f4", [3])
    with ir.originating_from("cube"):
        cube = ir.power(x, 3)
    values = ir.topological_order(simplify(ir.Program((x,), (cube,))).roots)
    assert [value.origin for value in values] == [None, "cube", "cube"]


def test_a_chain_far_deeper_than_the_call_stack():
    x = y = ir.placeholder("f4", [2, 3])
    for _ in range(5000):
        y = ir.transpose(-y, [1, 0])
    assert simplify(ir.Program((x,), (y,))).results == (x,)


def test_a_long_sum_of_pads_is_joined():
    def reversed_columns(x):
        terms = [placed(ir.sin(columns(x, i, i + 1)), 299 - i, 300) for i in range(300)]
        return sum(terms[1:], terms[0])

    assert not kinds(simplified(reversed_columns, [2, 300])).keys() & {"add", "pad"}


def test_a_rule_that_never_settles_is_cut_off():
    x, y = ir.placeholder("f4", []), ir.placeholder("f4", [])
    swap = rewrite("add")(lambda total: total.operands[1] + total.operands[0])
    assert set(Rewriter([swap])(x + y).operands) == {x, y}
