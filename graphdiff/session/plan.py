"""What one set of fetches and feeds takes to run."""

import copy
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from codegen import ir
from codegen.backend import OutOfMemory
from graphdiff.graph import Operation, Tensor, dtypes
from graphdiff.graph.errors import InvalidArgumentError
from graphdiff.session.exhaustion import exhausted
from graphdiff.session.feeds import as_feed, check_shape
from graphdiff.session.nodes import Fed, Node, Source, with_inner_nodes
from graphdiff.session.partition import runs_on_host
from graphdiff.session.placement import Placer
from graphdiff.session.pruning import prune
from graphdiff.session.routes import Route, StageRunner, Values
from graphdiff.session.steps import NativeStep
from graphdiff.session.store import Store


class Plan:
    def __init__(
        self, fetches: Sequence[Tensor | Operation], feeds: Sequence[Tensor], placer: Placer, store: Store
    ) -> None:
        tensors = list(dict.fromkeys(x for x in fetches if isinstance(x, Tensor)))
        pruned = prune(tensors, [x for x in fetches if isinstance(x, Operation)], set(feeds), store.is_initialized)
        self.pruned, self.is_provisional = pruned, pruned.is_provisional
        self.ops = [node.op for node in with_inner_nodes(pruned.nodes)]
        self.place = placer.place([op for op in self.ops if not runs_on_host(op)])
        self._route = Route(pruned, feeds, self.place, store)
        self.steps = self._route.steps
        self._store, self._feeds, self._results = store, feeds, pruned.fetches
        self._feed_dtypes = [None if x.dtype is dtypes.string else x.dtype.numpy for x in feeds]

        self._only_step = self._find_only_step()
        if self._only_step is not None:
            self._results = self._only_step.stage.outputs
        places = {source: index for index, source in enumerate(self._results)}
        sources: dict[Any, Source] = dict(zip(tensors, pruned.fetches, strict=True))
        self._layout = [places[sources[x]] if x in sources else None for x in fetches]

    def _find_only_step(self) -> NativeStep | None:
        """The step that takes the feeds as they are and gives every result, if that is the whole plan."""
        if len(self.steps) != 1 or not isinstance(self.steps[0], NativeStep):
            return None
        stage = self.steps[0].stage
        direct = stage.inputs == [Fed(x) for x in self._feeds] and set(self._results) <= set(stage.outputs)
        return self.steps[0] if direct and not stage.specialised else None

    def run(self, values: Iterable[Any]) -> list[Any]:
        """A result for each fetch. Every line here counts towards the cost of a small run."""
        arrays, shapes = [], []
        for value, dtype, tensor in zip(values, self._feed_dtypes, self._feeds):  # noqa: B905
            if type(value) is not np.ndarray or value.dtype is not dtype or not value.flags.carray:
                value = as_feed(tensor, value)
            arrays.append(value)
            shapes.append(value.shape)
        step = self._only_step
        try:
            if step is not None and shapes == step.last_shapes and step.settled_epoch == self._store.epoch:
                results = step.last_executable(*arrays)
            else:
                results = self._run_checked(arrays)
        except ir.CheckFailed as failure:
            raise InvalidArgumentError.at(failure.origin, failure.message) from None
        except (OutOfMemory, MemoryError) as error:
            raise exhausted(self.place, error) from None
        fetched: list[Any] = []
        for index in self._layout:
            if index is None:
                fetched.append(None)
            else:
                result = results[index]
                fetched.append(result if result.ndim else result[()])
        return fetched

    def _run_checked(self, arrays: list[np.ndarray]) -> list[np.ndarray]:
        step = self._only_step
        if step is None:
            values = self.walk(arrays, NativeStep.run, self.steps)
            return [values.owned(source) for source in self._results]
        self._check_shapes(arrays)
        return step.run(arrays)

    def _check_shapes(self, arrays: Sequence[np.ndarray]) -> None:
        for tensor, array in zip(self._feeds, arrays, strict=True):
            check_shape(tensor, array.shape)

    def hosting(self, nodes: Iterable[Node]) -> "Plan":
        """A plan to walk, in which these nodes are host steps."""
        plan = copy.copy(self)
        plan._route = Route(self.pruned, self._feeds, self.place, self._store, nodes)
        plan.steps = plan._route.steps
        return plan

    def start(self, arrays: Sequence[np.ndarray]) -> Values:
        """The values before the first step."""
        self._check_shapes(arrays)
        return Values(self._store, zip(map(Fed, self._feeds), arrays, strict=True))

    def walk(self, arrays: Sequence[np.ndarray], run_stage: StageRunner, steps: Iterable[NativeStep | Node]) -> Values:
        """Go through some of the steps, with `run_stage` for the native ones."""
        return self._route.walk(self.start(arrays), run_stage, steps)
