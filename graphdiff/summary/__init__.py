"""Summaries, and the event files that TensorBoard reads: `tf.summary`."""

from graphdiff import _lazy
from graphdiff.summary.ops import histogram, image, merge, merge_all, scalar

__getattr__, __dir__ = _lazy.lazy_names(globals(), {"summary.writer": "FileWriter"})
