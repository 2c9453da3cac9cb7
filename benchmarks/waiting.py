"""How long graphdiff keeps you waiting: the import, a first step, a new batch size, a large graph.

Each figure is the best of three fresh processes, each with an empty cache. `run.py` has the peers' first steps.

    python benchmarks/waiting.py [import] [first] [sizes] [growth] [memory]
"""

import argparse
import multiprocessing
import os
import resource
import statistics
import tempfile
import time

import numpy as np
from engines import ENGINES
from workloads import WORKLOADS, dense, draw, layers


def seconds(action, *arguments):
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


def importing():
    return seconds(__import__, "graphdiff")


def first_step(name):
    """From building the graph to the end of the first step."""
    function, parameters, data = WORKLOADS[name]()
    system = ENGINES["graphdiff"]()
    return seconds(lambda: system.prepare(function, parameters, [data])[0](0))


def trainer(function, parameters, data):
    """A function that takes a step on so many rows of the first batch, and the graph's number of ops."""
    system = ENGINES["graphdiff"]()
    tf = system.tf
    inputs = [tf.placeholder(x.dtype, [None, *x.shape[1:]]) for x in data]
    update = tf.train.AdamOptimizer().minimize(function(system, [tf.Variable(x) for x in parameters], *inputs))
    session = tf.Session()
    session.run(tf.global_variables_initializer())

    def step(rows):
        session.run(update, dict(zip(inputs, [data[0][:rows], *data[1:]], strict=True)))

    return step, len(session.graph.get_operations())


def new_batch_size():
    step, _ = trainer(*WORKLOADS["burgers"]())
    return statistics.median(seconds(step, rows) for rows in range(1000, 1020))


def large_graph(depth):
    """Trains on the fifth derivative of a deep network."""

    def loss(system, parameters, x):
        y = dense(parameters, x, system.tanh)
        for _ in range(5):
            (y,) = system.tf.gradients(y, x)
        return system.mean(y * y)

    parameters, data = layers([1, *[20] * depth, 1]), [draw(257, 1)]
    importing()
    start = time.perf_counter()
    step, ops = trainer(loss, parameters, data)
    step(256)
    return time.perf_counter() - start, seconds(step, 257), ops


def peaks_over_sizes(count):
    """In MiB, after each quarter of the sizes. They fall, so that the batch itself does not add to the peak."""
    step, _ = trainer(*WORKLOADS["burgers"](depth=1, points=count + 100))
    peaks = []
    for sizes in np.array_split(np.arange(count + 100, 100, -1), 4):
        for rows in sizes:
            step(rows)
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
    return peaks


def fresh(function, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        os.environ["GRAPHDIFF_CACHE_DIR"] = folder
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            return pool.apply(function, arguments)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["import", "first", "sizes", "growth", "memory"])
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()

    def best(*call):
        return min(fresh(*call) for _ in range(options.repeats))

    if "import" in options.parts:
        print(f"import, beyond NumPy: {best(importing):.3f} s")
    for name in WORKLOADS if "first" in options.parts else ():
        print(f"first step of {name}: {best(first_step, name):.2f} s")
    if "sizes" in options.parts:
        print(f"a step of burgers at a new batch size: {best(new_batch_size):.3f} s")
    for depth in (4, 40) if "growth" in options.parts else ():
        first, again, ops = best(large_graph, depth)
        print(f"{ops:,} ops: {first:.2f} s to the first step, {again:.2f} s for a new batch size")
    if "memory" in options.parts:
        print("peak MiB after each 500 of 2,000 batch sizes:", *fresh(peaks_over_sizes, 2000))


if __name__ == "__main__":
    main()
