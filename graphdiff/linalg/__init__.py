"""Linear algebra: `tf.linalg`."""

from graphdiff.ops.matmul import matmul
