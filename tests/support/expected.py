"""Checking many tensors in one run, and the names of variables."""

from numpy.testing import assert_allclose


def assert_values(session, pairs, **tolerance):
    """`pairs` has each tensor with its expected value."""
    for actual, (tensor, expected) in zip(session.run([tensor for tensor, _ in pairs]), pairs, strict=True):
        assert_allclose(actual, expected, err_msg=tensor.name, **tolerance)


def names(variables):
    return [variable.op.name for variable in variables]
