"""Summaries, and the event files that TensorBoard reads: `tf.summary`."""

from graphdiff.summary.ops import histogram, image, merge, merge_all, scalar
from graphdiff.summary.writer import FileWriter
