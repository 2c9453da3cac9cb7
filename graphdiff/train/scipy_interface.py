"""Minimising a loss with `scipy.optimize.minimize`."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from graphdiff.autodiff.gradients import gradients
from graphdiff.graph import Tensor, convert_to_tensor, defaults, dtypes, name_scope
from graphdiff.ops.arrays.joining import concat
from graphdiff.ops.arrays.shapes import reshape
from graphdiff.ops.math.casts import cast
from graphdiff.ops.state.placeholders import group
from graphdiff.ops.state.variables import Variable, trainable_variables
from graphdiff.session.feeds import as_feed, fed_tensor, flatten_feeds


class ScipyOptimizerInterface:
    """Minimises a scalar `loss` over `var_list`, or over the trainable variables, with SciPy.

    `equalities` are scalars to hold at zero, and `inequalities` scalars to hold at or above it. `var_to_bounds` maps a
    variable to `(low, high)`, each of which broadcasts to it. Other keywords, such as `method` (L-BFGS-B by default)
    and `options`, go to `scipy.optimize.minimize`.
    """

    def __init__(
        self,
        loss: Any,
        var_list: Iterable[Variable] | None = None,
        equalities: Iterable[Any] | None = None,
        inequalities: Iterable[Any] | None = None,
        var_to_bounds: Mapping[Variable, tuple[Any, Any]] | None = None,
        **optimizer_kwargs: Any,
    ) -> None:
        if taken := optimizer_kwargs.keys() & {"fun", "x0", "jac", "args", "bounds", "constraints"}:
            raise ValueError(f"{min(taken)} cannot be given: it comes from the loss, var_to_bounds and the constraints")
        self.optimizer_kwargs = optimizer_kwargs
        with name_scope("ScipyOptimizerInterface", values=[loss]):
            self._vars = trainable_variables() if var_list is None else list(var_list)
            if not self._vars or len(set(self._vars)) < len(self._vars):
                raise ValueError("var_list must hold at least one variable, and none twice")
            for variable in self._vars:
                if not isinstance(variable, Variable) or not variable.dtype.is_floating:
                    raise TypeError(f"only floating variables can be optimized, not {variable!r}")
            self._shapes = [tuple(variable.shape.as_list()) for variable in self._vars]
            edges = itertools.accumulate(map(math.prod, self._shapes), initial=0)
            self._spans = list(itertools.starmap(slice, itertools.pairwise(edges)))
            self._bounds = None if var_to_bounds is None else self._packed_bounds(var_to_bounds)
            self._objective = self._with_gradient(loss)
            kinds = [("eq", equalities), ("ineq", inequalities)]
            self._constraints = [(kind, self._with_gradient(y)) for kind, ys in kinds for y in ys or ()]
            # With the variables fed, this keeps the fed values: one run evaluates a point and moves the session to it.
            self._store = group([variable.assign(variable.value()) for variable in self._vars])

    def _with_gradient(self, value: Any) -> list[Tensor]:
        """A scalar, and its gradient for all the variables as one vector."""
        y = convert_to_tensor(value)
        if y.shape.num_elements() not in (1, None):
            raise ValueError(f"'{y.name}' must be a scalar, not of shape {y.shape}")
        grads = gradients(y, self._vars, unconnected_gradients="zero")
        return [reshape(y, []), concat([cast(reshape(grad, [-1]), dtypes.float64) for grad in grads], 0)]

    def _packed_bounds(self, var_to_bounds: Mapping[Variable, tuple[Any, Any]]) -> np.ndarray:
        if strangers := var_to_bounds.keys() - set(self._vars):
            raise ValueError(f"{strangers.pop()!r} has bounds, but is not among the variables to optimize")
        bounds = np.tile([-np.inf, np.inf], (self._spans[-1].stop, 1))
        for variable, shape, span in zip(self._vars, self._shapes, self._spans, strict=True):
            for side, limit in enumerate(var_to_bounds.get(variable, ())):
                if limit is not None:
                    bounds[span, side] = np.broadcast_to(limit, shape).ravel()
        return bounds

    def _unpacked(self, point: np.ndarray) -> list[np.ndarray]:
        typed = {dtype: point.astype(dtype.numpy) for dtype in {variable.dtype for variable in self._vars}}
        places = zip(self._vars, self._spans, self._shapes, strict=True)
        return [typed[variable.dtype][span].reshape(shape) for variable, span, shape in places]

    def minimize(
        self,
        session: Any = None,
        feed_dict: Mapping[Any, Any] | None = None,
        fetches: Iterable[Any] | None = None,
        step_callback: Callable[[np.ndarray], Any] | None = None,
        loss_callback: Callable[..., Any] | None = None,
    ) -> Any:
        """Minimise from the variables' values in `session`, leave the best point in them, and return SciPy's result.

        `loss_callback` is given the values of `fetches` after each evaluation of the loss. `step_callback` is given all
        the variables as one vector after each step. Meanwhile, NumPy's and SciPy's BLAS use one thread.
        """
        try:
            import scipy.optimize
        except ImportError as error:
            raise ImportError("ScipyOptimizerInterface needs SciPy: pip install 'graphdiff[scipy]'") from error

        options = {"method": "L-BFGS-B", **self.optimizer_kwargs}
        if step_callback is not None:
            if "callback" in options:
                raise ValueError("give step_callback or SciPy's own callback, not both")
            options["callback"] = lambda point, *_: step_callback(point)
        session, feeds = defaults.session_or_default(session), flatten_feeds(feed_dict or {})
        # Converted here, and not again for each of thousands of evaluations.
        data = [as_feed(fed_tensor(session.graph, key), value) for key, value in feeds.items()]

        def at_point(wanted: list[Any]) -> Callable[[np.ndarray], list[Any]]:
            run = session.make_callable(wanted, [*self._vars, *feeds])
            return lambda point: run(*self._unpacked(point), *data)

        evaluate = at_point([*self._objective, self._store, *(fetches or ())])

        def loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
            loss, gradient, _, *fetched = evaluate(point)
            if loss_callback is not None:
                loss_callback(*fetched)
            return float(loss), gradient

        constraints = [_constraint(kind, at_point(pair)) for kind, pair in self._constraints]
        start = np.concatenate([np.ravel(value) for value in session.run(self._vars)], dtype=np.float64)
        bounds = None if self._bounds is None else scipy.optimize.Bounds(*self._bounds.T)
        with _one_blas_thread():
            result = scipy.optimize.minimize(
                loss_and_gradient, start, jac=True, bounds=bounds, constraints=constraints, **options
            )
        session.run(self._store, dict(zip(self._vars, self._unpacked(result.x), strict=True)))
        return result


def _one_blas_thread() -> AbstractContextManager[Any]:
    """After each of SciPy's small products, OpenBLAS's threads spin on the cores that the next evaluation needs."""
    try:
        from threadpoolctl import threadpool_limits
    except ImportError:  # SciPy is often installed without our extra.
        return nullcontext()
    return threadpool_limits(1, "blas")


def _constraint(kind: str, evaluate: Callable[[np.ndarray], list[Any]]) -> dict[str, Any]:
    return {"type": kind, "fun": lambda point: float(evaluate(point)[0]), "jac": lambda point: evaluate(point)[1]}
