"""Random tensors. An element is a function of the op's key and its place in the op's stream, on any device."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from codegen import ir
from graphdiff.graph import (
    NotDifferentiable,
    Op,
    Tensor,
    TensorSpec,
    apply_op,
    as_dtype,
    convert_to_tensor,
    dtypes,
    get_default_graph,
    merge_dims,
    name_scope,
    register_op,
)
from graphdiff.ops.lookups import count_preceding

_DEFAULT_GRAPH_SEED = 87654321
_SEED_MODULUS = 2**31 - 1


def set_random_seed(seed: int | None) -> None:
    """Make the random ops that are built from now on give the same sequences in every session."""
    get_default_graph().seed = None if seed is None else int(seed)


def _seeds(seed: int | None) -> dict[str, Any]:
    """The attrs of a random op. Two zeros ask each session for a fresh key."""
    graph = get_default_graph()
    if graph.seed is None and seed is None:
        return {"seed": 0, "seed2": 0}
    first = (_DEFAULT_GRAPH_SEED if graph.seed is None else graph.seed) % _SEED_MODULUS
    second = (graph.version if seed is None else int(seed)) % _SEED_MODULUS
    return {"seed": first, "seed2": second if first or second else _SEED_MODULUS}


def _unit_interval(bits: ir.Value, dtype: np.dtype) -> ir.Value:
    """Evenly spaced values in [0, 1), each exact in `dtype`."""
    digits, working = np.finfo(dtype).nmant + 1, np.promote_types(dtype, np.float32)
    return ir.cast(ir.cast(ir.shift_right(bits, 64 - digits), f"int{8 * working.itemsize}"), working) * 2.0**-digits


def _uniform(draw: Any, dtype: np.dtype) -> ir.Value:
    return _unit_interval(draw(), dtype)


def _normal(draw: Any, dtype: np.dtype) -> ir.Value:
    """Box and Muller's transform. In single precision one draw has bits enough for both of its inputs."""
    dtype, first = np.promote_types(dtype, np.float32), draw()
    second = draw() if dtype == np.float64 else ir.shift_left(first, 32)
    radius = ir.sqrt(-2 * ir.log(1 - _unit_interval(first, dtype)))
    return radius * ir.cos(2 * math.pi * _unit_interval(second, dtype))


def _truncated_normal(draw: Any, dtype: np.dtype) -> ir.Value:
    """Inverts the distribution function, so that no value is drawn twice."""
    target = (2 * _unit_interval(draw(), np.promote_types(dtype, np.float32)) - 1) * math.erf(math.sqrt(2))
    # erf is concave above 0, so Newton's method closes in from this underestimate without overshooting.
    x = ir.sqrt(-math.pi / 4 * ir.log1p(-target * target))
    for _ in range(4 if dtype == np.float64 else 3):
        x = x + (abs(target) - ir.erf(x)) * ir.exp(x * x) * (math.sqrt(math.pi) / 2)
    magnitude = ir.minimum(math.sqrt(2) * x, 2)
    return ir.select(target < 0, -magnitude, magnitude)


class Sample(Op):
    """Independent draws from one distribution. After the shape come a stateless op's seeds, and an integer's bounds."""

    input_names = ("shape",)
    static_inputs = (0,)
    is_random = True

    def infer(self, shape: TensorSpec, *others: TensorSpec) -> TensorSpec:
        result = TensorSpec(self.dtype, self.shape_from(shape))
        self.require_kind(result, self.kinds)
        if not self.is_random:
            self.require_kind(others[0], "iu")
            merge_dims(others[0].shape, (2,))
        for bound in others if self.is_random else others[1:]:
            self.require_same_dtype(result, bound)
            self.require_rank(bound, 0)
        return result

    def lower(self, shape: np.ndarray, *others: ir.Value) -> ir.Value:
        source, bounds = (self.random_bits, others) if self.is_random else (_SeededBits(others[0]), others[1:])
        if not bounds:
            return self.distribution(lambda: source(self.result_shape), self.dtype.numpy)
        if math.prod(self.result_shape):
            self.check(bounds[0] < bounds[1], "minval must be less than maxval")
        low, high = (ir.cast(bound, np.uint64) for bound in bounds)
        return low + ir.remainder(source(self.result_shape), high - low)


class _SeededBits:
    """The stream of a stateless op, whose key comes from its two seeds."""

    def __init__(self, seed: ir.Value) -> None:
        words = [ir.reshape(ir.slice_axis(ir.cast(seed, np.uint64), 0, slice(i, i + 1)), ()) for i in range(2)]
        self._key, self._drawn = ir.random_bits(*words), 0

    def __call__(self, shape: Sequence[int]) -> ir.Value:
        places = ir.cast(ir.iota([math.prod(shape)]), np.uint64) + self._drawn
        self._drawn += places.size
        return ir.reshape(ir.random_bits(self._key, places), shape)


for _type, _stateless_type, _distribution, _kinds, _values in [
    ("RandomUniform", "StatelessRandomUniform", _uniform, "f", "Uniform values in [0, 1)"),
    ("RandomUniformInt", "StatelessRandomUniformInt", None, "iu", "Uniform integers between two bounds"),
    (None, "StatelessRandomUniformFullInt", lambda draw, _: draw(), "iu", "Uniform integers of any size"),
    ("RandomStandardNormal", "StatelessRandomNormal", _normal, "f", "Standard normal values"),
    ("TruncatedNormal", "StatelessTruncatedNormal", _truncated_normal, "f", "Standard normal values in [-2, 2]"),
]:
    _members = {"distribution": _distribution, "kinds": _kinds}
    if _type:
        register_op(_type, __doc__=f"{_values}, new in each run.", **_members)(Sample)
        NotDifferentiable(_type)
    register_op(_stateless_type, is_random=False, __doc__=f"{_values}, fixed by a seed.", **_members)(Sample)
    NotDifferentiable(_stateless_type)


@register_op("Multinomial")
class Multinomial(Op):
    """Draws classes by counting how many running totals of their weights a uniform value has passed."""

    input_names = ("logits", "num_samples")
    static_inputs = (1,)
    is_random = True

    def infer(self, logits: TensorSpec, count: TensorSpec) -> TensorSpec:
        self.require_kind(logits, "iuf")
        self.require_kind(count, "iu")
        self.require_rank(count, 0)
        (batch, classes), (samples,) = self.require_rank(logits, 2), count.partial or (None,)
        if classes == 0 or (samples is not None and samples < 0):
            raise ValueError("there must be at least one class, and num_samples must not be negative")
        return TensorSpec(self.output_dtype, (batch, samples))

    def lower(self, logits: ir.Value, count: np.ndarray) -> ir.Value:
        logits = ir.cast(logits, np.float64)
        logits = ir.select(abs(logits) < math.inf, logits, -math.inf)
        weights = ir.exp(logits - ir.reduce("max", logits, [1], keepdims=True))
        totals = ir.scan("add", weights, 1)
        drawn = _unit_interval(self.random_bits(self.result_shape), logits.dtype)
        return count_preceding(totals, drawn * ir.slice_axis(totals, 1, slice(-1, None)), operator.le)


NotDifferentiable("Multinomial")


def _sample(op_type: str, shape: Any, dtype: Any, seed: Any, *bounds: Tensor, name: str | None = None) -> Tensor:
    shape = convert_to_tensor(shape, name="shape", preferred_dtype=dtypes.int32)
    if op_type.startswith("Stateless"):
        return apply_op(op_type, [shape, seed, *bounds], name, dtype=as_dtype(dtype))
    return apply_op(op_type, [shape, *bounds], name, dtype=as_dtype(dtype), **_seeds(seed))


def _scaled(op_type: str, shape: Any, mean: Any, stddev: Any, dtype: Any, seed: Any, name: str) -> Tensor:
    with name_scope(name, values=[shape, mean, stddev, seed]) as scope:
        spread = _sample(op_type, shape, dtype, seed) * convert_to_tensor(stddev, dtype, "stddev")
        return apply_op("AddV2", [spread, convert_to_tensor(mean, dtype, "mean")], scope)


def _between(op_type: str, shape: Any, minval: Any, maxval: Any, dtype: Any, seed: Any, name: str) -> Tensor:
    if as_dtype(dtype).kind not in "iuf":
        raise ValueError(f"{name} gives integer or floating values, not {as_dtype(dtype).name}")
    is_integer = as_dtype(dtype).is_integer
    if is_integer and minval is None and maxval is None and op_type.startswith("Stateless"):
        return _sample(f"{op_type}FullInt", shape, dtype, seed, name=name)
    if maxval is None and is_integer:
        raise ValueError(f"{name} needs a maxval for {as_dtype(dtype).name}")
    with name_scope(name, values=[shape, minval, maxval, seed]) as scope:
        low = convert_to_tensor(0 if minval is None else minval, dtype, "min")
        high = convert_to_tensor(1 if maxval is None else maxval, dtype, "max")
        if is_integer:
            return _sample(f"{op_type}Int", shape, dtype, seed, low, high, name=scope)
        return apply_op("AddV2", [_sample(op_type, shape, dtype, seed) * (high - low), low], scope)


def random_normal(
    shape: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Normal values, new in each run."""
    return _scaled("RandomStandardNormal", shape, mean, stddev, dtype, seed, name or "random_normal")


def truncated_normal(
    shape: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Normal values that lie within two standard deviations of the mean, new in each run."""
    return _scaled("TruncatedNormal", shape, mean, stddev, dtype, seed, name or "truncated_normal")


def random_uniform(
    shape: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Uniform values from `minval` up to `maxval`, new in each run. For floats, `maxval` defaults to 1."""
    return _between("RandomUniform", shape, minval, maxval, dtype, seed, name or "random_uniform")


def _require_philox(alg: Any) -> None:
    if alg not in ("auto_select", "philox"):
        raise ValueError(f"alg must be 'philox' or 'auto_select', not {alg!r}")


def stateless_normal(
    shape: Any,
    seed: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
    alg: str = "auto_select",
) -> Tensor:
    """Normal values that depend only on `seed`, a pair of integers."""
    _require_philox(alg)
    return _scaled("StatelessRandomNormal", shape, mean, stddev, dtype, seed, name or "stateless_random_normal")


def stateless_truncated_normal(
    shape: Any,
    seed: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
    alg: str = "auto_select",
) -> Tensor:
    """Truncated normal values that depend only on `seed`, a pair of integers."""
    _require_philox(alg)
    return _scaled("StatelessTruncatedNormal", shape, mean, stddev, dtype, seed, name or "stateless_truncated_normal")


def stateless_uniform(
    shape: Any,
    seed: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
    alg: str = "auto_select",
) -> Tensor:
    """Uniform values that depend only on `seed`, a pair of integers. With both bounds `None`, any integer can come."""
    _require_philox(alg)
    return _between("StatelessRandomUniform", shape, minval, maxval, dtype, seed, name or "stateless_random_uniform")


def categorical(
    logits: Any, num_samples: Any, dtype: Any = None, seed: int | None = None, name: str | None = None
) -> Tensor:
    """`num_samples` classes for each row of `logits`, drawn with the probabilities of its softmax."""
    dtype = as_dtype(dtype or dtypes.int64)
    if dtype not in (dtypes.int32, dtypes.int64):
        raise ValueError(f"classes are int32 or int64, not {dtype.name}")
    with name_scope(name, "categorical", [logits, num_samples]):
        return apply_op("Multinomial", [logits, num_samples], output_dtype=dtype, **_seeds(seed))


def multinomial(
    logits: Any, num_samples: Any, seed: int | None = None, name: str | None = None, output_dtype: Any = None
) -> Tensor:
    """The older spelling of `categorical`."""
    return categorical(logits, num_samples, output_dtype, seed, name or "multinomial")
