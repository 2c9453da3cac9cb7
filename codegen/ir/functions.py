"""The elementwise functions: the dtypes that each accepts, and its definition in NumPy."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from codegen.ir.values import Combiner


@dataclass(frozen=True)
class Function:
    arity: int
    kinds: str
    """The NumPy dtype kinds of its operands, which share one dtype (but for `select`'s first, a bool).

    Only the interpreter takes O, a string.
    """
    reference: Callable[..., np.ndarray]
    result: Literal["same", "bool", "real", "complex"] = "same"


def _divide(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Integers round toward zero; a zero divisor gives 0, and the lowest integer over -1 wraps."""
    return x / y if x.dtype.kind in "fc" else (x - _remainder(x, y)) // y


def _remainder(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Exact, with the sign of `x`. An integer's remainder by zero is 0."""
    return np.fmod(x, y)


def _sigmoid(x: np.ndarray) -> np.ndarray:
    wide, left = x.astype(np.result_type(x, np.float64)), x.real < 0
    decay = np.exp(np.where(left, wide, -wide))
    return np.where(left, decay, 1) / (1 + decay)


def _shift(direction: np.ufunc) -> Callable[..., np.ndarray]:
    """The distance is taken modulo the width. Signed integers shift right arithmetically."""
    return lambda x, distance: direction(x, distance & (8 * x.dtype.itemsize - 1))


def _complex(real: np.ndarray, imag: np.ndarray) -> np.ndarray:
    result = np.empty(real.shape, np.result_type(real, np.complex64))
    result.real, result.imag = real, imag
    return result


def _random_bits(key: np.ndarray, counter: np.ndarray) -> np.ndarray:
    """Philox4x32-10 (Salmon et al., 2011) on uint64: words 0 and 1 of the block at `(counter, 0)`, low word first."""
    low = np.uint64(0xFFFFFFFF)
    k0, k1 = key & low, key >> 32
    c0, c1, c2, c3 = counter & low, counter >> 32, np.zeros_like(counter), np.zeros_like(counter)
    for _ in range(10):
        first, second = c0 * np.uint64(0xD2511F53), c2 * np.uint64(0xCD9E8D57)
        c0, c1, c2, c3 = (second >> 32) ^ c1 ^ k0, second & low, (first >> 32) ^ c3 ^ k1, first & low
        k0, k1 = (k0 + 0x9E3779B9) & low, (k1 + 0xBB67AE85) & low
    return c0 | (c1 << 32)


FUNCTIONS = {
    "neg": Function(1, "iufc", np.negative),
    "abs": Function(1, "iufc", np.abs, "real"),
    "add": Function(2, "iufcO", np.add),
    "sub": Function(2, "iufc", np.subtract),
    "mul": Function(2, "iufc", np.multiply),
    "div": Function(2, "iufc", _divide),
    "rem": Function(2, "iuf", _remainder),
    # Both give NaN if either operand is NaN. The sign of a zero from (0, -0) is not defined.
    "max": Function(2, "biuf", np.maximum),
    "min": Function(2, "biuf", np.minimum),
    "floor": Function(1, "f", np.floor),
    "rint": Function(1, "f", np.rint),
    "sqrt": Function(1, "fc", np.sqrt),
    "exp": Function(1, "fc", np.exp),
    "expm1": Function(1, "f", np.expm1),
    "log": Function(1, "fc", np.log),
    "log1p": Function(1, "f", np.log1p),
    "pow": Function(2, "fc", np.power),
    "sin": Function(1, "fc", np.sin),
    "cos": Function(1, "fc", np.cos),
    "atan2": Function(2, "f", np.arctan2),
    "tanh": Function(1, "fc", np.tanh),
    "sigmoid": Function(1, "fc", _sigmoid),
    "erf": Function(1, "f", np.vectorize(math.erf, otypes="d")),
    "erfc": Function(1, "f", np.vectorize(math.erfc, otypes="d")),
    "lt": Function(2, "iuf", np.less, "bool"),
    "le": Function(2, "iuf", np.less_equal, "bool"),
    "eq": Function(2, "biufcO", np.equal, "bool"),
    "ne": Function(2, "biufcO", np.not_equal, "bool"),
    "not": Function(1, "biu", np.invert),
    "and": Function(2, "biu", np.bitwise_and),
    "or": Function(2, "biu", np.bitwise_or),
    "xor": Function(2, "biu", np.bitwise_xor),
    "shl": Function(2, "iu", _shift(np.left_shift)),
    "shr": Function(2, "iu", _shift(np.right_shift)),
    "select": Function(3, "biufcO", np.where),
    "real": Function(1, "c", np.real, "real"),
    "imag": Function(1, "c", np.imag, "real"),
    "complex": Function(2, "f", _complex, "complex"),
    "random_bits": Function(2, "u", _random_bits),
}


def cast(x: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Floats become integers by truncating and saturating, with NaN as 0. Complex numbers keep their real part."""
    if x.dtype.kind == "c" and dtype.kind not in "cb":
        x = x.real
    if x.dtype.kind != "f" or dtype.kind not in "iu":
        return x.astype(dtype)
    limits, wide = np.iinfo(dtype), x.astype(np.float64)
    above = wide >= float(limits.max)
    inside = np.where(above | np.isnan(wide), 0, np.maximum(wide, float(limits.min))).astype(dtype)
    return np.where(above, dtype.type(limits.max), inside)


CONVERSIONS: dict[str, Callable[[np.ndarray, np.dtype], np.ndarray]] = {
    "cast": cast,
    "bitcast": lambda x, dtype: x.view(dtype),
}
"""The elementwise functions whose result dtype is chosen by the node."""


def identity(combiner: Combiner, dtype: np.dtype) -> np.generic:
    """What combining no elements gives."""
    if combiner in ("add", "mul"):
        return dtype.type(combiner == "mul")
    if dtype.kind == "b":
        return dtype.type(combiner == "min")
    if dtype.kind == "f":
        return dtype.type(np.inf if combiner == "min" else -np.inf)
    return dtype.type(np.iinfo(dtype).max if combiner == "min" else np.iinfo(dtype).min)
