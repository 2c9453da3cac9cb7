"""Summaries, and the event files that TensorBoard reads: `tf.summary`."""

from graphdiff import _lazy, _surface
from graphdiff.summary.ops import histogram, image, merge, merge_all, scalar

__all__ = _surface.exported(globals())
__getattr__, __dir__ = _lazy.lazy_names(globals(), {"summary.writer": "FileWriter", "compat.messages": "Event Summary"})
