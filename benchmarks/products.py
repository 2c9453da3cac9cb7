"""Time `tf.matmul` beside NumPy's `@`, in GFLOP/s, with each operand as it is (N) or transposed (T).

python benchmarks/products.py                       squares, then small and skinny shapes
python benchmarks/products.py 512 64x4096x10        a square's side, or rows x depth x columns
"""

import argparse
import itertools
import math
import time
from collections.abc import Callable
from functools import partial

import numpy as np

import graphdiff as tf

SQUARES = ["256", "512", "1024", "2048"]
SKINNY = ["32", "64", "128", "1x1024x1024", "8x1024x1024", "32x128x512", "10000x20x20", "20x10000x20", "4096x512x10"]
TRANSPOSITIONS = ["NN", "NT", "TN", "TT"]
# OpenBLAS's threads spin for about this long after a product, and would slow whatever is timed next.
SPINNING_SECONDS = 0.12
# A virtual machine can run at half speed for a second at a time.
ROUNDS = 3


def best_seconds(run: Callable[[], np.ndarray], seconds: float) -> float:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


def contestants(rows: int, depth: int, columns: int, dtype: str, flips: str) -> list[Callable[[], np.ndarray]]:
    """graphdiff's product of two feeds, and NumPy's of the same arrays."""
    random, (flip_left, flip_right) = np.random.default_rng(0), (flip == "T" for flip in flips)
    left = random.random((depth, rows) if flip_left else (rows, depth), np.dtype(dtype))
    right = random.random((columns, depth) if flip_right else (depth, columns), np.dtype(dtype))
    with tf.Graph().as_default():
        feeds = [tf.placeholder(dtype, x.shape) for x in (left, right)]
        ours = partial(
            tf.Session().make_callable(tf.matmul(feeds[0], feeds[1], flip_left, flip_right), feeds), left, right
        )
    theirs = partial(np.matmul, left.T if flip_left else left, right.T if flip_right else right)
    return [ours, theirs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shapes", nargs="*", default=SQUARES + SKINNY)
    parser.add_argument("--dtypes", nargs="+", default=["float32", "float64"])
    parser.add_argument("--seconds", type=float, default=0.1, help="for each timing")
    options = parser.parse_args()

    print(f"{'graphdiff / NumPy':22}" + "".join(f"{flips:>22}" for flips in TRANSPOSITIONS))
    for dtype, shape in itertools.product(options.dtypes, options.shapes):
        rows, depth, columns = sizes = [int(size) for size in shape.split("x")] * (1 if "x" in shape else 3)
        pairs = [contestants(rows, depth, columns, dtype, flips) for flips in TRANSPOSITIONS]
        for run, reference in pairs:
            np.testing.assert_allclose(run(), reference(), rtol=1e-4)
        rounds = []
        for _ in range(ROUNDS):
            time.sleep(SPINNING_SECONDS)
            rounds.append([[best_seconds(run, options.seconds) for run in runs] for runs in zip(*pairs, strict=True)])
        ours, theirs = 2e-9 * math.prod(sizes) / np.min(rounds, axis=0)
        cells = (f"{a:.0f} / {b:.0f} = {a / b:.2f}x" for a, b in zip(ours, theirs, strict=True))
        print(f"{dtype} {shape:14}" + "".join(f"{cell:>22}" for cell in cells), flush=True)


if __name__ == "__main__":
    main()
