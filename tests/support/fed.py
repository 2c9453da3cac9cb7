"""Running a function of fed values."""

import graphdiff as tf


def evaluate(session, function, *values):
    """`function` of fed values, so that the back end computes it and no constant is folded."""
    inputs = [tf.placeholder(value.dtype, value.shape) for value in values]
    return session.run(function(*inputs), dict(zip(inputs, values, strict=True)))
