"""Sessions: they run parts of a graph, and hold its variables' values."""

from __future__ import annotations

import copy
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Self

from graphdiff.graph import Graph, IndexedSlices, IndexedSlicesValue, Operation, Tensor, defaults, get_default_graph
from graphdiff.graph.collector import collector_paused
from graphdiff.graph.nest import is_nested, map_leaves
from graphdiff.session.config import ConfigProto, RunMetadata, RunOptions
from graphdiff.session.feeds import as_feed, fed_tensor, flatten_feeds
from graphdiff.session.inspection.rehearsal import Rehearsal
from graphdiff.session.partition import runs_on_host
from graphdiff.session.placement import Placer
from graphdiff.session.plan import Plan
from graphdiff.session.store import Store

if TYPE_CHECKING:
    from graphdiff.session.inspection.explanation import Explanation
    from graphdiff.session.inspection.nan_search import Culprit
    from graphdiff.session.inspection.profiling import Profile

KEPT_PLANS = 256
_THEN_FEEDS = object()
"""Separates fetches from feeds in the key of a plan."""
_NO_FEEDS: Mapping[Any, Any] = {}


class Session:
    """Runs a graph, which may keep growing. Runs from several threads take turns."""

    def __init__(self, target: str = "", graph: Graph | None = None, config: ConfigProto | None = None) -> None:
        if not isinstance(target, str | None):
            raise TypeError(f"target must be a string, not {target!r}; pass a graph as graph=")
        if target:
            raise ValueError(f"target={target!r} is not supported: a session runs in this process")
        if not isinstance(graph, Graph | None):
            raise TypeError(f"graph must be a tf.Graph, not {graph!r}")
        if not isinstance(config, ConfigProto | None):
            raise TypeError(f"config must be a tf.ConfigProto, not {config!r}")
        self._graph = graph or get_default_graph()
        self._config = copy.deepcopy(config) or ConfigProto()
        threads = self._config.intra_op_parallelism_threads
        if not hasattr(threads, "__index__"):
            raise TypeError(f"intra_op_parallelism_threads must be an integer, not {threads!r}")
        if threads < 0:
            raise ValueError("intra_op_parallelism_threads must not be negative")
        self._placer, self._store = Placer(self._config), Store()
        self._plans: dict[tuple[Any, ...], Plan] = {}
        self._lock = threading.RLock()
        self._blocks: list[ExitStack] = []
        self._why_closed = ""
        _sessions.add(self)

    @property
    def graph(self) -> Graph:
        """The graph that this session runs."""
        return self._graph

    def run(
        self,
        fetches: Any,
        feed_dict: Mapping[Any, Any] | None = None,
        options: RunOptions | None = None,
        run_metadata: RunMetadata | None = None,
    ) -> Any:
        """Compute `fetches`: a tensor, variable, op or name, or any nesting of them in lists, tuples and dicts.

        The result has the same structure, with a new array for each tensor and `None` for each op. `feed_dict` gives
        values to any tensors. A run that fails changes no variable.
        """
        if options is not None and not isinstance(options, RunOptions):
            raise TypeError(f"options must be a tf.RunOptions, not {options!r}")
        if run_metadata is not None and not isinstance(run_metadata, RunMetadata):
            raise TypeError(f"run_metadata must be a tf.RunMetadata, not {run_metadata!r}")
        if feed_dict is None:
            feed_dict = _NO_FEEDS
        kind = type(fetches)
        leaves = fetches if kind is list or kind is tuple else fetches.values() if kind is dict else (fetches,)
        try:
            plan = self._plans[(*leaves, _THEN_FEEDS, *feed_dict)]
            values = feed_dict.values()
        except (KeyError, TypeError, AttributeError):
            plan = None
        if plan is None:
            return self._run_structure(fetches, feed_dict)
        with self._lock:
            results = plan.run(values)
        if kind is dict:
            return dict(zip(fetches, results, strict=True))
        return results if kind is list else tuple(results) if kind is tuple else results[0]

    def _run_structure(self, fetches: Any, feed_dict: Mapping[Any, Any]) -> Any:
        structure, feeds = _Structure(fetches), _flat_feeds(feed_dict)
        with self._lock:
            return structure.rebuild(self._plan(structure.leaves, feeds).run(feeds.values()))

    def make_callable(self, fetches: Any, feed_list: Sequence[Any] | None = None) -> Callable[..., Any]:
        """A function that runs `fetches`, with one argument for each tensor in `feed_list`. Cheaper than `run`."""
        if not isinstance(feed_list, list | tuple | None):
            raise TypeError(f"feed_list must be a list or a tuple, not {feed_list!r}")
        structure, feeds, lock = _Structure(fetches), tuple(feed_list or ()), self._lock
        with lock:
            plan, count = self._plan(structure.leaves, feeds), len(feeds)
        run = (lambda values: self._plan(structure.leaves, feeds).run(values)) if plan.is_provisional else plan.run
        is_leaf = not is_nested(fetches) and not isinstance(fetches, IndexedSlices)
        is_flat = type(fetches) is list and fetches == structure.leaves

        def call(*values: Any) -> Any:
            if len(values) != count:
                raise TypeError(f"this callable takes {count} values, one for each feed, not {len(values)}")
            with lock:
                if self._why_closed:
                    raise RuntimeError(self._why_closed)
                results = run(values)
            return results[0] if is_leaf else results if is_flat else structure.rebuild(results)

        return call

    def explain(
        self, fetches: Any, feed_dict: Mapping[Any, Any] | None = None, target: str | None = None
    ) -> Explanation:
        """What `run` would compile. The result prints as a summary, and has the texts `ir`, `llvm` and `asm`.

        A `target` such as `"sm_90"` gives the plan for that GPU, with its `ptx`, on any machine. No variable changes.
        """
        from graphdiff.session.inspection.explanation import explain_plan

        with self._lock:
            return self._rehearsal(fetches, feed_dict).perform(lambda rehearsal: explain_plan(rehearsal, target))

    def profile(
        self, fetches: Any, feed_dict: Mapping[Any, Any] | None = None, trace: str | os.PathLike[str] | None = None
    ) -> Profile:
        """Time each kernel of a run, and print the time of each of your lines. No variable changes.

        `trace` is a path for a Chrome trace.
        """
        from graphdiff.session.inspection.profiling import profile_plan

        with self._lock:
            profile = self._rehearsal(fetches, feed_dict).perform(profile_plan)
        if trace is not None:
            profile.write_trace(trace)
        print(profile)
        return profile

    def find_nan(self, fetches: Any, feed_dict: Mapping[Any, Any] | None = None) -> Culprit | None:
        """The first op of a run that turns finite inputs into NaN or infinity, or `None`. No variable changes.

        The result prints as a report, and has `op` and `forward_op`. If no op is at fault, a feed or a variable may be.
        """
        from graphdiff.session.inspection.nan_search import find_culprit

        with self._lock:
            return find_culprit(self._rehearsal(fetches, feed_dict))

    def _rehearsal(self, fetches: Any, feed_dict: Mapping[Any, Any] | None) -> Rehearsal:
        feeds = _flat_feeds(_NO_FEEDS if feed_dict is None else feed_dict)
        plan = self._plan(_Structure(fetches).leaves, feeds)
        return Rehearsal(plan, [as_feed(fed_tensor(self._graph, key), x) for key, x in feeds.items()], self._store)

    def _plan(self, fetches: list[Any], feed_keys: Iterable[Any]) -> Plan:
        if self._why_closed:
            raise RuntimeError(self._why_closed)
        key = (*fetches, _THEN_FEEDS, *feed_keys)
        try:
            return self._plans[key]
        except (KeyError, TypeError):
            pass
        elements = [self._fetched_element(fetch) for fetch in fetches]
        with collector_paused():
            plan = Plan(elements, [fed_tensor(self._graph, x) for x in feed_keys], self._placer, self._store)
        if self._config.log_device_placement:
            for op in plan.ops:
                print(f"{op.name}: ({op.type}): {(self._placer.cpu if runs_on_host(op) else plan.place).name}")
        if len(self._plans) >= KEPT_PLANS:
            del self._plans[next(iter(self._plans))]
        if not plan.is_provisional:
            self._plans[key] = plan
        return plan

    def _fetched_element(self, fetch: Any) -> Tensor | Operation:
        try:
            element = self._graph.as_graph_element(fetch)
            if not self._graph.is_fetchable(element):
                raise ValueError("it is inside a conditional, a loop or a TensorArray")
            return element
        except (KeyError, TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"cannot fetch {fetch!r}: {error.args[0]}") from None

    def list_devices(self) -> list[SimpleNamespace]:
        """The session's devices, each with a `name` and a `device_type`."""
        return [SimpleNamespace(name=x.name, device_type=x.kind) for x in (self._placer.cpu, *self._placer.gpus)]

    def as_default(self) -> AbstractContextManager[Self]:
        """Within the block, `Tensor.eval` and `Operation.run` use this session. Leaving it does not close it."""
        return defaults.pushed(defaults.stacks.sessions, self)

    def close(self) -> None:
        """Free the variables and the compiled code."""
        with self._lock:
            self._why_closed = self._why_closed or "the session is closed"
            self._placer.release()
            self._plans.clear()
            self._store.clear()

    def _close_if_torn(self) -> None:
        """After a fork. A run on another thread never ends in the child, and may have written only some variables."""
        if self._lock.acquire(blocking=False):
            self._lock.release()
        else:
            self._lock._at_fork_reinit()  # type: ignore[attr-defined]
            self._why_closed = "the session was running on another thread when this process was forked; make a new one"
            self._plans.clear()

    def __enter__(self) -> Self:
        block = ExitStack()
        block.enter_context(self._graph.as_default())
        block.enter_context(self.as_default())
        self._blocks.append(block)
        return self

    def __exit__(self, *exception: object) -> None:
        self._blocks.pop().close()
        self.close()


def _close_torn_sessions() -> None:
    for session in _sessions:
        session._close_if_torn()


_sessions: weakref.WeakSet[Session] = weakref.WeakSet()
os.register_at_fork(after_in_child=_close_torn_sessions)


class InteractiveSession(Session):
    """A session that is the default from its creation until `close`. So is its `graph`, if one is given."""

    def __init__(self, target: str = "", graph: Graph | None = None, config: ConfigProto | None = None) -> None:
        super().__init__(target, graph, config)
        self._defaults = ExitStack()
        self._defaults.enter_context(self.as_default())
        if graph is not None:
            self._defaults.enter_context(graph.as_default())

    def close(self) -> None:
        """Close the session, and stop it being the default."""
        super().close()
        self._defaults.close()


def _flat_feeds(feed_dict: Any) -> dict[Any, Any]:
    if not isinstance(feed_dict, Mapping):
        raise TypeError(f"feed_dict must be a dict from tensors to values, not {type(feed_dict).__name__}")
    return flatten_feeds(feed_dict)


class _Structure:
    """Nested fetches as a flat list, and the way back."""

    def __init__(self, fetches: Any) -> None:
        self.leaves: list[Any] = []
        self._places = map_leaves(self._number, fetches)

    def _number(self, fetch: Any) -> Any:
        if isinstance(fetch, IndexedSlices):
            parts = (fetch.values, fetch.indices, fetch.dense_shape)
            return IndexedSlicesValue(*(None if part is None else self._number(part) for part in parts))
        self.leaves.append(fetch)
        return len(self.leaves) - 1

    def rebuild(self, results: list[Any]) -> Any:
        return map_leaves(lambda place: None if place is None else results[place], self._places)
