"""Fits the polynomials of `codegen.llvm.math`, and writes them with its long constants to `coefficients.py` there.

Run `python tools/fit_polynomials.py`, then `python -m tools.measure_accuracy`.
"""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import mpmath as mp

mp.mp.prec = 400

OUTPUT = Path(__file__).parent.parent / "codegen/llvm/math/coefficients.py"
PRECISIONS = {"F32": 24, "F64": 53}
NODES = 200

Real = Callable[[mp.mpf], mp.mpf]


class Fit(NamedTuple):
    """A polynomial P for `exact`, where an error in P times `weight` is the relative error of the routine."""

    meaning: str
    exact: Real
    weight: Real
    interval: tuple[float, float]
    terms: dict[str, int]


def of_square(function: Real) -> Real:
    return lambda z: function(mp.sqrt(z))


def scaled_erfc(t: mp.mpf) -> mp.mpf:
    x = 3 * (1 + t) / (1 - t)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)


FITS = {
    "EXP": Fit(
        "exp(r) = 1 + r + r^2 P(r)",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / mp.expm1(r),
        (-0.3467, 0.3467),
        {"F32": 5, "F64": 11},
    ),
    "COTH": Fit(
        "r coth(r) = 1 + r^2 P(r^2)",
        of_square(lambda r: (r * mp.coth(r) - 1) / r**2),
        lambda z: z,
        (0, 0.1734**2),
        {"F32": 2, "F64": 5},
    ),
    "LOG": Fit(
        "log((1 + s) / (1 - s)) = 2s + s^3 P(s^2)",
        of_square(lambda s: 2 * (mp.atanh(s) - s) / s**3),
        lambda z: z / 2,
        (0, 0.1716**2),
        {"F32": 3, "F64": 7},
    ),
    "LONG_LOG": Fit(
        "log((1 + s) / (1 - s)) = 2s + 2s^3 / 3 + s^5 P(s^2)",
        of_square(lambda s: 2 * (mp.atanh(s) - s - s**3 / 3) / s**5),
        lambda z: z**2 / 2,
        (0, 0.1716**2),
        {"F64": 8},
    ),
    "SIN": Fit(
        "sin(r) = r (1 + r^2 P(r^2))",
        of_square(lambda r: (mp.sin(r) - r) / r**3),
        of_square(lambda r: r**3 / mp.sin(r)),
        (0, 0.79**2),
        {"F32": 3, "F64": 6},
    ),
    "COS": Fit(
        "cos(r) = 1 + r^2 P(r^2)",
        of_square(lambda r: (mp.cos(r) - 1) / r**2),
        of_square(lambda r: r**2 / mp.cos(r)),
        (0, 0.79**2),
        {"F32": 4, "F64": 7},
    ),
    "ATAN": Fit(
        "atan(t) = t + t^3 P(t^2)",
        of_square(lambda t: (mp.atan(t) - t) / t**3),
        of_square(lambda t: t**3 / mp.atan(t)),
        (0, 1),
        {"F32": 9, "F64": 20},
    ),
    "ERF": Fit(
        "erf(x) = x + x P(x^2)",
        of_square(lambda x: mp.erf(x) / x - 1),
        of_square(lambda x: x / mp.erf(x)),
        (0, 1),
        {"F32": 7, "F64": 13},
    ),
    "ERFC": Fit(
        "(1 + 2x) exp(x^2) erfc(x) = 1 + P((x - 3) / (x + 3))",
        lambda t: scaled_erfc(t) - 1,
        lambda t: 1 / scaled_erfc(t),
        (-0.72, 0.81),
        {"F32": 10, "F64": 22},
    ),
}


def fit_polynomial(fit: Fit, terms: int, precision: int) -> tuple[list[float], float]:
    """The coefficients, lowest first, and the greatest weighted error.

    Least squares at Chebyshev nodes is close to minimax. Coefficients are rounded one at a time, and the rest are
    fitted again to make up for it.
    """
    low, high = fit.interval
    nodes = [low + (high - low) * (1 + mp.cospi(mp.mpf(2 * i + 1) / (2 * NODES))) / 2 for i in range(NODES)]
    powers = mp.matrix([[fit.weight(x) * x**k for k in range(terms)] for x in nodes])
    residual = mp.matrix([fit.weight(x) * fit.exact(x) for x in nodes])
    gram = powers.T * powers
    coefficients = []
    for k in range(terms):
        best = mp.lu_solve(gram[k:, k:], powers[:, k:].T * residual)[0]
        coefficients.append(float(mp.fadd(best, 0, prec=precision)))
        residual -= powers[:, k] * coefficients[-1]
    return coefficients, float(mp.norm(residual, mp.inf))


def split(number: mp.mpf, *widths: int) -> tuple[float, ...]:
    """Positive parts of so many bits each, whose sum is nearly `number`."""
    parts = []
    for width in widths:
        parts.append(float(mp.fadd(number, 0, prec=width, rounding="d")))
        number -= parts[-1]
    return tuple(parts)


def two_over_pi_words(count: int) -> list[int]:
    with mp.workprec(64 * count + 64):
        return [int(mp.ldexp(2 / mp.pi, 64 * word)) % 2**64 for word in range(count)]


def main() -> None:
    lines = ['"""Written by tools/fit_polynomials.py. Coefficients are listed from the lowest power up."""', ""]
    lines += ["from codegen.llvm.builder import F32, F64", "", "# fmt: off"]

    def rows(items: list[str], indent: str) -> list[str]:
        return [indent + ", ".join(items[start : start + 4]) + "," for start in range(0, len(items), 4)]

    for name, fit in FITS.items():
        lines += [f"# {fit.meaning}", f"{name} = {{"]
        for dtype, terms in fit.terms.items():
            coefficients, error = fit_polynomial(fit, terms, PRECISIONS[dtype])
            lines += [f"    {dtype}: (  # relative error {error:.1e}", *rows(list(map(repr, coefficients)), " " * 8)]
            lines += ["    ),"]
        lines += ["}", ""]
    lines += [
        "# Sums of parts. The first part of LN2 has an exact product with any exponent, and each short part of pi / 2",
        "# but the last with any integer below 2^20.",
        f"LN2 = {{F32: {split(mp.ln2, 15, 24)}, F64: {split(mp.ln2, 41, 53)}}}",
        "HALF_PI = {",
        f"    F32: {split(mp.pi / 2, 24, 24, 24)},",
        f"    F64: {split(mp.pi / 2, 53, 53, 53)},",
        "}",
        f"HALF_PI_SHORT = {split(mp.pi / 2, 33, 33, 33, 53)}",
        f"TWO_THIRDS = {split(mp.mpf(2) / 3, 53, 53)}",
        "",
        "# The bits of 2 / pi, from the word before the binary point.",
        "TWO_OVER_PI_WORDS = (",
        *rows([f"0x{word:016X}" for word in two_over_pi_words(20)], "    "),
        ")",
    ]
    OUTPUT.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
