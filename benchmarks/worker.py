"""One engine on one workload, in a process of its own. It times a round for each line on standard input."""

import ast
import json
import resource
import statistics
import sys
import time
from pathlib import Path

import modes
import numpy as np
from engines import ENGINES
from workloads import WORKLOADS

ROUND_SECONDS = 0.3


def build(spec):
    """A workload from a name such as `burgers`, or `burgers:width=32,points=1000`."""
    name, _, options = spec.partition(":")
    keywords = ast.parse(f"f({options})", mode="eval").body.keywords
    return (WORKLOADS | modes.WORKLOADS)[name](**{keyword.arg: ast.literal_eval(keyword.value) for keyword in keywords})


def report(**figures):
    print(json.dumps(figures), flush=True)


def main(engine, spec, results_path):
    function, parameters, data = build(spec)
    system = (ENGINES | modes.ENGINES)[engine]()
    start = time.perf_counter()
    # Steps alternate between two batches, so that no engine can reuse a result.
    step, moments = system.prepare(function, parameters, [data, [data[0] / 2, *data[1:]]])
    value = step(0)
    first = time.perf_counter() - start
    np.savez(Path(results_path), value, *moments(), step(1))
    report(first=first)
    for _ in sys.stdin:
        times, end = [], time.perf_counter() + ROUND_SECONDS
        while len(times) < 3 or time.perf_counter() < end:
            start = time.perf_counter()
            step(len(times) % 2)
            times.append(time.perf_counter() - start)
        report(step=statistics.median(times), peak=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


if __name__ == "__main__":
    main(*sys.argv[1:])
