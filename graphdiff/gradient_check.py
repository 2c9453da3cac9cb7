"""`check_gradients`: derivatives against finite differences."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from graphdiff.autodiff.gradients import gradients
from graphdiff.autodiff.sweep import gradient_calls
from graphdiff.graph import GRADIENTS, Tensor, convert_to_tensor, dtypes, get_default_session, graph_of
from graphdiff.graph.nest import flatten
from graphdiff.ops.math.arithmetic import add_n
from graphdiff.ops.math.casts import cast, real
from graphdiff.ops.math.reductions import reduce_sum
from graphdiff.session import Session

_STEPS = {4: (1e-2, 1e-3, 1e-4), 8: (1e-4, 1e-6, 1e-8)}
"""By the size of a real number. Any one may agree: a long step can cross a kink, and a short one drowns in rounding."""
_TOLERANCES = {4: 5e-3, 8: 1e-6}

Evaluate = Callable[[Any, dict[Tensor, np.ndarray]], Any]


def check_gradients(
    y: Any, xs: Any, feed_dict: Mapping[Any, Any] | None = None, order: int = 2, session: Session | None = None
) -> list[float]:
    """Check the derivatives of `y` for each of `xs`, up to `order`, against finite differences in random directions.

    Returns the largest relative error at each order, or raises `AssertionError` with the order and the `x` that are
    wrong. It adds ops to the graph and changes no variable. It runs in `session`, the default session or a new one.
    """
    if not isinstance(order, int | np.integer) or order < 1:
        raise ValueError(f"order must be a positive integer, not {order!r}")
    graph = graph_of(flatten([y, xs]))
    ys = [convert_to_tensor(item) for item in flatten(y)]
    sources = [graph.as_graph_element(x, allow_operation=False) for x in flatten(xs)]
    if not ys or not sources:
        raise ValueError("there must be at least one y and one x")
    for tensor in ys + sources:
        if tensor.dtype.real_dtype not in (dtypes.float32, dtypes.float64):
            raise TypeError(f"'{tensor.name}' is {tensor.dtype.name}; differences need single or double precision")
    precision = min(_precisions(ys))
    session = session or get_default_session()
    opened = nullcontext(session) if session is not None and session.graph is graph else Session(graph=graph)
    with opened as chosen, graph.as_default(), graph.name_scope("check_gradients"):
        given = dict(feed_dict or {})
        point = dict(zip(sources, map(np.asarray, chosen.run(sources, given)), strict=True))
        return _Check(lambda fetches, moved: chosen.run(fetches, given | point | moved), point, precision).run(
            ys, order
        )


def _precisions(ys: Sequence[Tensor]) -> set[int]:
    """Of the floats that `ys` depend on. Refuses what would differ from one evaluation to the next."""
    seen, pending = set(), [y.op for y in ys]
    while pending:
        op = pending.pop()
        if op.definition.is_random or op.definition.updates:
            raise ValueError(f"differences cannot be taken through {op}, which is random or changes a variable")
        if op not in seen:
            seen.add(op)
            pending += [x.op for x in op.inputs] + op.control_inputs
    return {max(x.dtype.real_dtype.size, 4) for op in seen for x in op.outputs if x.dtype.kind in "fc"}


class _Check:
    def __init__(self, evaluate: Evaluate, point: dict[Tensor, np.ndarray], precision: int) -> None:
        self._evaluate, self._point, self._precision = evaluate, point, precision
        self._random = np.random.default_rng(0)

    def run(self, ys: list[Tensor], order: int) -> list[float]:
        # With a square in it, what reaches each gradient function varies, so its own gradient is checked in full.
        scales = [float(np.abs(value).max(initial=0)) or 1.0 for value in self._evaluate(ys, {})]
        parts = [y + y * y * (0.25 / scale) for y, scale in zip(ys, scales, strict=True)]
        xs, errors = list(self._point), []
        for number in range(1, order + 1):
            weights = [self._direction(np.asarray(value)) for value in self._evaluate(parts, {})]
            terms = [
                cast(reduce_sum(real(part * w.conj())), dtypes.float64) for part, w in zip(parts, weights, strict=True)
            ]
            grads = gradients(add_n(terms), xs, stop_gradients=xs, unconnected_gradients="zero")
            grads = [convert_to_tensor(grad) for grad in grads]
            found = zip(xs, self._evaluate(grads, {}), strict=True)
            errors.append(max(self._compare(parts, weights, x, grad, number) for x, grad in found))
            parts = grads
        return errors

    def _direction(self, like: np.ndarray) -> np.ndarray:
        first, second = self._random.standard_normal((2, *like.shape))
        return np.asarray(first + 1j * second if like.dtype.kind == "c" else first, like.dtype)

    def _compare(self, parts: list[Tensor], weights: list[np.ndarray], x: Tensor, grad: Any, order: int) -> float:
        """The relative error of `grad` as the gradient of the weighted sum of `parts`."""
        start, weight = self._point[x], _joined(weights)
        direction = self._direction(start) * (np.sqrt(np.mean(np.abs(start) ** 2)) if start.any() else 1)
        attempts = []
        for step in _STEPS[self._precision]:
            ends = [np.asarray(start + sign * step * direction, start.dtype) for sign in (1, -1)]
            ahead, behind = (_joined(self._evaluate(parts, {x: end})) for end in ends)
            predicted = np.real(_joined([grad]).conj() * (_joined(ends[:1]) - _joined(ends[1:])))
            observed = np.real(weight.conj() * (ahead - behind))
            size = max(np.linalg.norm(predicted), np.linalg.norm(observed), np.finfo(float).tiny)
            rounding = 8 * np.finfo(f"f{self._precision}").eps * np.linalg.norm(weight * ahead)
            gap = abs(predicted.sum() - observed.sum())
            passes = gap <= _TOLERANCES[self._precision] * size + rounding
            attempts.append((not passes, gap / size, predicted.sum() / (2 * step), observed.sum() / (2 * step)))
        failed, error, predicted, observed = min(attempts)
        if failed:
            lines = [
                f"the derivative of order {order} for '{x.name}' is wrong along a random direction: "
                f"{predicted:.6g} by gradients(), but {observed:.6g} by finite differences.",
                *_suspects(x),
                "A kink near this point, as in relu, would also do this; so would float32's rounding in a deep graph.",
            ]
            raise AssertionError("\n  ".join(lines))
        return float(error)


def _joined(arrays: Sequence[Any]) -> np.ndarray:
    return np.concatenate([np.ravel(array) for array in arrays]).astype(np.complex128)


def _suspects(x: Tensor) -> list[str]:
    """The gradient functions of the user's own that the latest sweep called."""
    suspects = {}
    for op in gradient_calls(x.graph)[-1].differentiated:
        module = getattr(GRADIENTS[op.gradient_type], "__module__", None) or ""
        if op.type == "CustomGradient" or not module.startswith("graphdiff."):
            suspects[op.gradient_type, op.source] = f"{op} has the gradient {op.gradient_type!r}, at {op.source}"
    return list(suspects.values())
