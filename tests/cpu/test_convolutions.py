"""Every way to compute a convolution on the CPU, against NumPy."""

import numpy as np
import pytest

from codegen.cpu.products import emit_contraction
from codegen.cpu.products.emit import emit_method
from codegen.cpu.products.methods import possible_methods
from codegen.cpu.products.product import Product
from codegen.cpu.products.winograd import emit_tiling, possible_tilings
from codegen.cpu.task import Routine
from codegen.kernels import Access, Affine, Bound, Contraction, pick_axes
from tests.support.accesses import Memory, hosts
from tests.support.contractions import HOST, check, exact_product, plain, stored, with_small_caches
from tests.support.tasks import run_tasks

F32, F64 = map(np.dtype, ("float32", "float64"))


def convolutions(
    memory, images, sides, taps, channels, filters, *, stride=1, dilation=1, padding=1, channels_first=False, dtype=F32
):
    """A convolution and its filter's gradient. Channels come first in the filter too, if they do in the image."""
    rank = len(sides)
    order = (0, rank + 1, *range(1, rank + 1)) if channels_first else None
    image = memory.dense((images, *sides, channels), dtype, order)
    n, *steps, c = image.position.strides
    places = (
        images,
        *((x + 2 * padding - (k - 1) * dilation - 1) // stride + 1 for x, k in zip(sides, taps, strict=True)),
    )

    def moving(offset, n, steps, c):
        return Affine(offset, (n, *(stride * x for x in steps), *(dilation * x for x in steps), c))

    units = np.eye(rank, dtype=int).tolist()
    bounds = [Bound(moving(-padding, 0, unit, 0), side) for unit, side in zip(units, sides, strict=True) if padding]
    windows = Access(image.buffer, moving(-padding * sum(steps), n, steps, c), tuple(bounds))
    by_tap = pick_axes(windows, [*range(rank + 1, 2 * rank + 2), *range(rank + 1)])

    def weights():
        return memory.dense((*taps, channels, filters), dtype, (*range(rank), rank + 1, rank) if order else None)

    def outputs():
        return memory.dense((*places, filters), dtype, order)

    return (
        Contraction((), places, (filters,), (*taps, channels), windows, weights(), plain(outputs())),
        Contraction((), (*taps, channels), (filters,), places, by_tap, outputs(), plain(weights())),
    )


@pytest.mark.parametrize(
    ("name", "shape", "options"),
    [
        ("native", (3, (22, 19), (3, 3), 3, 32), {}),
        ("native", (3, (22, 19), (3, 3), 32, 3), {}),
        ("wide", (2, (22, 22), (3, 2), 16, 20), {"stride": 2}),
        ("native", (2, (9, 21), (3, 3), 20, 6), {"channels_first": True}),
        ("narrow", (2, (300,), (4,), 2, 5), {"dilation": 3, "stride": 2, "padding": 4, "dtype": F64}),
        ("native", (2, (5, 6, 7), (2, 3, 3), 4, 9), {"padding": 0}),
    ],
)
def test_direct_methods(name, shape, options):
    memory, host = Memory(), with_small_caches(hosts()[name])
    for kernel in convolutions(memory, *shape, **options):
        methods = [x for x in possible_methods(Product.of(kernel), host) if x.inner or x.block.width == 2]
        assert any(method.patch for method in methods)
        for method in methods:
            check(memory, kernel, emit_method(method, host, cores=3), host)


@pytest.mark.parametrize(
    ("name", "shape", "options"),
    [
        ("native", (3, (32, 24), (3, 3), 32, 32), {}),
        ("wide", (2, (7, 9), (3, 3), 21, 37), {"padding": 0}),
        ("narrow", (2, (7, 6), (5, 4), 9, 11), {"padding": 2, "dtype": F64}),
        ("native", (2, (6, 11), (3, 3), 140, 19), {"channels_first": True}),
        ("native", (3, (41,), (3,), 8, 300), {}),
        ("native", (2, (3, 4, 5), (3, 2, 3), 16, 8), {}),
    ],
)
def test_tilings(name, shape, options):
    memory, host = Memory(), with_small_caches(hosts()[name])
    for kernel in convolutions(memory, *shape, **options):
        tilings = [x for x in possible_tilings(Product.of(kernel), host) if x.block.width == 2 and x.outputs != 3]
        assert tilings
        for tiling in tilings:
            # In place of the plain product, one that would spoil the result if it ran.
            other = Contraction(**vars(kernel) | {"right": pick_axes(kernel.right, [None] * (len(kernel.depth) + 1))})
            spoiler = emit_method(possible_methods(Product.of(other), host)[0], host, cores=3)
            check(
                memory, kernel, emit_tiling(tiling, spoiler, host, cores=3), host, 8 if max(tiling.points) <= 4 else 48
            )


def routines(tasks):
    return {word for task in tasks for word in (task.routine, *task.arguments) if isinstance(word, Routine)}


def tiled(memory, images=16):
    kernels = convolutions(memory, images, (16, 16), (3, 3), 64, 64)
    assert all(any("transform" in x.label for x in routines(emit_contraction(kernel, HOST))) for kernel in kernels)
    return kernels


def test_tiles_keep_infinities():
    memory = Memory()
    for kernel in tiled(memory):
        memory.arrays[kernel.left.buffer][5000] = np.inf
        run_tasks(emit_contraction(kernel, HOST), memory.arrays, HOST, 2)
        result = stored(memory, kernel)
        assert np.isinf(result).sum() == 9 * 64
        np.testing.assert_allclose(result, exact_product(memory, kernel), rtol=0, atol=1e-4)


def test_tiles_keep_empty_windows_zero_and_flat_regions_flat():
    memory = Memory()
    kernel, _ = tiled(memory)
    image = memory.arrays[kernel.left.buffer].reshape(16, 16, 16, 64)
    image[0, 2:9, 3:12], image[1, 2:9, 3:12] = 0, image[1, 0, 0]
    run_tasks(emit_contraction(kernel, HOST), memory.arrays, HOST)
    empty, flat = stored(memory, kernel)[:2, 3:8, 4:11]
    assert not empty.any()
    assert (flat == flat[0, 0]).all()


def test_tiles_give_the_same_bits_for_any_cores():
    memory = Memory()
    for kernel in tiled(memory):
        *_, tiling = possible_tilings(Product.of(kernel), HOST)
        results = []
        for cores in 1, 3, 64:
            run_tasks(emit_tiling(tiling, [], HOST, cores), memory.arrays, HOST, min(cores, 3))
            results.append(stored(memory, kernel))
        assert all(np.array_equal(results[0], other) for other in results)


@pytest.mark.parametrize("channels", [3, 64])
def test_batch_sizes_share_their_routines(channels):
    def routines_for(images):
        kernels = convolutions(Memory(), images, (16, 16), (3, 3), channels, 64)
        return set().union(*(routines(emit_contraction(kernel, HOST)) for kernel in kernels))

    assert routines_for(32) == routines_for(33) == routines_for(100)
