"""Every case in cases/, and the proof that together they leave out no op."""

import pytest

from graphdiff.graph import GRADIENTS, OPS
from tests.support.derivatives import Tower, all_cases, check

CASES = all_cases()


@pytest.mark.parametrize("name", CASES)
def test_value_and_derivatives(name):
    check(CASES[name])


def test_every_op_type_declares_a_gradient_or_that_it_has_none():
    sources = {"Placeholder", "NoOp"}
    assert sorted(OPS.keys() - GRADIENTS.keys() - sources) == []


def test_every_differentiable_op_type_is_checked_at_two_orders():
    covered = set().union(*(Tower(case).twice_checked_types() for case in CASES.values()))
    assert sorted(op_type for op_type in OPS if GRADIENTS.get(op_type) and op_type not in covered) == []
