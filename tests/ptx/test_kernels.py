"""Each kind of kernel, at the sizes where its code changes, against the interpreter."""

from dataclasses import replace

import numpy as np
import pytest

from codegen import ir
from codegen.backend import OutOfMemory
from codegen.ptx import plan
from codegen.ptx.backend import GpuBackend
from codegen.ptx.device import DeviceError
from codegen.ptx.kernels import products, reductions
from codegen.ptx.kernels.rows import routine
from codegen.ptx.simulator import SimulatedDevice


def draw(shape, dtype="f4", seed=0):
    values = np.random.default_rng([seed, *shape]).uniform(-1, 1, shape)
    return np.asarray(values * 100 if np.dtype(dtype).kind in "iu" else values).astype(dtype)


def compile_function(device, function, *arrays):
    feeds = tuple(ir.placeholder(array.dtype, array.shape) for array in arrays)
    results = function(*feeds)
    program = ir.Program(feeds, tuple(results) if isinstance(results, list) else (results,))
    return program, GpuBackend(device).compile(program, [])


def check(device, function, *arrays):
    program, executable = compile_function(device, function, *arrays)
    before = device.launches
    for actual, expected in zip(executable(*arrays), ir.interpret(program, arrays)[0], strict=True):
        assert actual.dtype == expected.dtype and actual.shape == expected.shape
        if expected.dtype.kind == "f":
            tolerance = 32 * np.finfo(expected.dtype).eps * max(1, np.abs(expected).max())
            np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)
        else:
            np.testing.assert_array_equal(actual, expected)
    assert device.launches > before


@pytest.mark.parametrize("shape", [(1, 1), (3, 85), (300, 220), (301, 222), (301, 221), (1100, 256)])
def test_maps_read_runs_strides_and_padding(device, shape):
    def function(x, row):
        shifted = ir.pad(ir.slice_axis(x, 1, slice(1, None)), [0, 0], [0, 1])
        return [ir.tanh(x) * row + shifted, ir.slice_axis(x, 1, slice(None, None, -1)) < x, ir.iota(shape, 1) * 3]

    check(device, function, draw(shape), draw(shape[1:]))


@pytest.mark.parametrize(
    "shape, axes",
    [((7,), [0]), ((100_003,), [0]), ((300, 5), [1]), ((3, 9001), [1]), ((9001, 3), [0]), ((70, 130), [0])]
    + [((5, 33, 7), [0, 2]), ((5, 33, 7), [1])],
)
def test_reductions_along_short_long_and_outer_axes(device, shape, axes):
    def function(x, n):
        return [ir.reduce("add", x * x, axes) * 0.3, ir.reduce("max", n, axes), ir.reduce("min", x < 0.999, axes)]

    check(device, function, draw(shape), draw(shape, "i8"))


@pytest.mark.parametrize("tiling", products.TILINGS, ids=lambda tiling: f"{tiling.rows}x{tiling.columns}")
@pytest.mark.parametrize("sizes, splits, transposed", [((132, 72, 136), 1, False), ((37, 131, 70), 2, True)])
def test_every_tiling_multiplies_ragged_matrices(device, monkeypatch, tiling, sizes, splits, transposed):
    monkeypatch.setattr(products, "choose_tiling", lambda *_: (tiling, splits))
    rows, depth, columns = sizes

    def function(left, right, bias):
        if transposed:
            left, right = ir.transpose(left, [0, 2, 1]), ir.transpose(right, [0, 2, 1])
        return ir.maximum(ir.contract(left, right, batch_rank=1) + bias, 0)

    shapes = [(2, depth, rows), (2, columns, depth)] if transposed else [(2, rows, depth), (2, depth, columns)]
    check(device, function, *map(draw, shapes), draw((columns,)))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("sizes", [(1, 300, 200), (200, 300, 1), (3, 5000, 4), (12, 5000, 20), (200, 260, 180)])
def test_products_of_vectors_and_long_depths(device, sizes, dtype):
    rows, depth, columns = sizes
    check(device, ir.contract, draw((rows, depth), dtype), draw((depth, columns), dtype))


@pytest.mark.parametrize("channels, stride", [(3, 1), (8, 2)])
def test_a_convolution_and_its_filter_gradient_read_windows_in_place(device, channels, stride):
    def function(image, weights):
        padded = ir.pad(image, [0, 1, 1, 0], [0, 1, 1, 0])
        patches = ir.transpose(ir.windows(ir.windows(padded, 2, 3, stride), 1, 3, stride), [0, 1, 3, 2, 4, 5])
        output = ir.contract(patches, weights, depth_rank=3)
        return [output, ir.contract(ir.transpose(patches, [3, 4, 5, 0, 1, 2]), output, depth_rank=3)]

    check(device, function, draw((3, 10, 9, channels)), draw((3, 3, channels, 12)))


@pytest.mark.parametrize("shape", [(2, 5, 3), (2, 65, 3), (1, 5000, 1)])
def test_scans_carry_between_segments(device, shape):
    check(device, lambda n, x: [ir.scan("add", n, 1), ir.scan("max", x, 1)], draw(shape, "i4"), draw(shape))


@pytest.mark.parametrize("combiner", ["add", "max", None])
@pytest.mark.parametrize("rows, count, width", [(1, 70, 1), (90, 333, 5), (7, 40, 70)])
def test_scatters_apply_in_order_and_skip_missing_rows(device, combiner, rows, count, width):
    indices = np.random.default_rng(0).integers(-2, rows + 2, count)
    indices[3] = 2**32

    def function(base, indices, updates):
        return [ir.scatter(combiner, base, indices, updates), ir.gather(base, indices)]

    check(device, function, draw((rows, width)), indices, draw((count, width)))


def test_large_results_stay_intact_while_the_user_holds_them(device):
    x = draw((300_000,))
    _, executable = compile_function(device, lambda x: x + x, x)
    kept = [executable(x * scale)[0][1:] for scale in range(6)]
    for scale, result in enumerate(kept):
        np.testing.assert_array_equal(result, 2 * (x * scale)[1:])


def test_a_failed_check_commits_nothing(device):
    backend, step, total = GpuBackend(device), ir.placeholder("f4", [3]), ir.placeholder("f4", [3])
    checks = [ir.Check(ir.reduce("min", bound), message) for bound, message in [(step < 9, "high"), (step > 0, "low")]]
    storage = backend.allocate(total.dtype, total.shape)
    storage.write(np.zeros(3, "f4"))
    add = backend.compile(ir.Program((step,), (), (total,), {total: total + step}, tuple(checks)), [storage])
    add(np.float32([1, 2, 3]))
    with pytest.raises(ir.CheckFailed, match="low"):
        add(np.float32([1, -2, 3]))
    add(np.float32([1, 1, 1]))
    np.testing.assert_array_equal(storage.read(), [2, 3, 4])


def test_a_plan_that_does_not_fit_leaves_the_device_usable(device):
    with pytest.raises(OutOfMemory):
        compile_function(device, lambda x: ir.scan("add", ir.broadcast_to(x, [2**40, 3]), 1), draw((3,)))
    check(device, lambda x: x * x, draw((3,)))


def test_plans_share_an_arena(monkeypatch):
    device = SimulatedDevice()
    monkeypatch.setattr(device, "capacity", 5 << 20)
    backend, plans = GpuBackend(device), []
    for rows in range(256, 276):
        x = ir.placeholder("f4", [rows, 1])
        sums = ir.scan("add", ir.broadcast_to(x, [rows, 1024]), 1)
        plans.append((rows, backend.compile(ir.Program((x,), (ir.reduce("max", sums, [1]),)), [])))
    for rows, executable in plans[::9]:
        np.testing.assert_array_equal(executable(np.ones((rows, 1), "f4"))[0], np.full(rows, 1024))


@pytest.mark.parametrize("module", [reductions, products, routine], ids=["reduction", "product", "row region"])
def test_the_simulator_catches_kernels_without_their_barriers(monkeypatch, module):
    def function(x, weights):
        return ir.reduce("add", ir.contract(ir.tanh(ir.contract(x, weights)), weights), [0, 1])

    arrays = draw((600, 24)), draw((24, 24))
    if module is not routine:
        monkeypatch.setattr(plan, "TUNING", replace(plan.TUNING, widest_row_product=0))
    check(SimulatedDevice(), function, *arrays)
    monkeypatch.setattr(module, "barrier", lambda function: None)
    with pytest.raises((AssertionError, DeviceError)):
        check(SimulatedDevice(), function, *arrays)
