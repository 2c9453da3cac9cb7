"""Prints the greatest error found in each math routine, in ulp: `python -m tools.measure_accuracy [NAME ...]`."""

import sys

from codegen.llvm.builder import F32, F64
from tests.support.accuracy import arguments, true_values, ulp_errors
from tests.support.llvm import APPROXIMATE, HOST, PLAIN, evaluate

SAMPLES = {F32: 1_000_000, F64: 10_000}


def main() -> None:
    print(f"{'':8}", *(f"{heading:>12}" for heading in ("float32", "without FMA", "float64", "without FMA")))
    for name in sys.argv[1:] or APPROXIMATE:
        errors = []
        for dtype, count in SAMPLES.items():
            operands = arguments(name, dtype, count)
            true = true_values(name, operands)
            errors += [ulp_errors(evaluate(name, *operands, target=target), true).max() for target in (HOST, PLAIN)]
        print(f"{name:8}", *(f"{error:12.2f}" for error in errors), flush=True)


if __name__ == "__main__":
    main()
