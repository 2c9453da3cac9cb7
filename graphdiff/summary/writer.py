"""Event files."""

import itertools
import os
import platform
import threading
import time
import warnings
from pathlib import Path
from typing import Any, Self

from graphdiff.export.graphdef.writing import write_ops
from graphdiff.formats.messages import as_message, message_class
from graphdiff.formats.records import as_record
from graphdiff.graph import Graph
from graphdiff.summary.ops import parse_summary

_file_numbers = itertools.count()


class FileWriter:
    """Writes summaries and a graph to a new event file in `logdir`, for TensorBoard.

    Each event reaches the file at once, which is within any `max_queue` and `flush_secs`.
    """

    def __init__(
        self,
        logdir: str | os.PathLike[str],
        graph: Any = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        graph_def: Any = None,
        filename_suffix: str | None = None,
        session: None = None,
    ) -> None:
        if session is not None:
            raise NotImplementedError("session is for TensorFlow 2's summary ops, which graphdiff lacks; leave it out")
        self._logdir, self._suffix, self._lock = os.fsdecode(logdir), filename_suffix or "", threading.Lock()
        self._path: Path | None = None
        self.reopen()
        if graph is not None or graph_def is not None:
            self.add_graph(graph, graph_def=graph_def)

    def get_logdir(self) -> str:
        """The folder that it writes to."""
        return self._logdir

    def add_summary(self, summary: Any, global_step: Any = None) -> None:
        """Write the value of a summary op, or a `tf.Summary`."""
        summary = parse_summary(summary) if isinstance(summary, bytes) else as_message("Summary", summary)
        self._add(global_step, summary=summary)

    def add_graph(self, graph: Any, global_step: Any = None, graph_def: Any = None) -> None:
        """Write a graph or a GraphDef. Ops that TensorFlow could not run are drawn all the same."""
        if graph is not None and graph_def is not None:
            raise ValueError("pass graph or graph_def, not both")
        given = graph_def if graph is None else graph
        if isinstance(given, Graph):
            given = write_ops(given.get_operations(), add_shapes=True, only_to_show=True)
        self._add(global_step, graph_def=as_message("GraphDef", given).SerializeToString())

    def add_run_metadata(self, run_metadata: Any, tag: str, global_step: Any = None) -> None:
        """No effect: a `RunMetadata` stays empty."""

    def _add(self, step: Any, **content: Any) -> None:
        self.add_event(message_class("Event")(wall_time=time.time(), step=0 if step is None else int(step), **content))

    def add_event(self, event: Any) -> None:
        """Write a `tf.Event`."""
        record, path = as_record(as_message("Event", event).SerializeToString()), self._path
        if path is None:
            warnings.warn("the FileWriter is closed, so this event is dropped; call reopen() first", stacklevel=2)
            return
        with self._lock, path.open("ab") as file:
            file.write(record)

    def flush(self) -> None:
        """Nothing is ever waiting."""

    def close(self) -> None:
        """End the file."""
        self._path = None

    def reopen(self) -> None:
        """After `close`, start a new file in the same folder."""
        if self._path is None:
            name = f"events.out.tfevents.{int(time.time())}.{platform.node()}.{os.getpid()}.{next(_file_numbers)}"
            self._path = Path(self._logdir, name + self._suffix).absolute()
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._add(None, file_version="brain.Event:2")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
