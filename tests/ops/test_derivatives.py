"""Every case in cases/, and the proof that together they leave out no op."""

import pytest

from graphdiff.graph import GRADIENTS
from tests.support.derivatives import Tower, all_cases, check
from tests.support.registry import built_in_ops

CASES = all_cases()


@pytest.mark.parametrize("name", CASES)
def test_value_and_derivatives(name):
    check(CASES[name])


def test_every_op_type_declares_a_gradient_or_that_it_has_none():
    sources = {"Placeholder", "NoOp"}
    assert sorted(built_in_ops().keys() - GRADIENTS.keys() - sources) == []


def test_every_differentiable_op_type_is_checked_up_to_the_third_order():
    """An op that only gradients build enters at the second order, so it is itself differentiated twice."""
    covered = set().union(*(Tower(case).twice_checked_types() for case in CASES.values() if case.order >= 3))
    unchecked = [op_type for op_type in built_in_ops() if GRADIENTS.get(op_type) and op_type not in covered]
    assert not unchecked, f"tests/ops/cases has no case of order 3 for {', '.join(unchecked)}"
