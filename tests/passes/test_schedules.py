"""Schedules of random programs, run in NumPy, agree with the interpreter."""

import pytest

from codegen.kernels import Contraction, Tuning
from codegen.passes.pipeline import schedule
from codegen.passes.regions import costs
from tests.support.agreement import assert_backend_agrees
from tests.support.random_programs import random_program
from tests.support.random_rows import random_row_program
from tests.support.reference_backends import ScheduleBackend

TUNINGS = [
    Tuning(),
    Tuning(fewest_rows=2, merge_row_sums=False, most_instructions=12),
    Tuning(fewest_rows=2, row_regions_without_products=True),
    Tuning(fewest_rows=2, widest_row_product=12, widest_tile=20, most_live_bytes=400),
    Tuning(widest_row_product=0, row_regions_without_products=True),
]


def checked(case, tuning):
    plan = schedule(case.program, tuning)
    assert_backend_agrees(ScheduleBackend(lambda _: plan), case)
    return plan


@pytest.fixture
def every_region_pays(monkeypatch):
    monkeypatch.setattr(costs, "refusal", lambda *_: None)


@pytest.mark.parametrize("seed", range(60))
def test_any_program(seed, every_region_pays):
    checked(random_program(seed), TUNINGS[seed % len(TUNINGS)])


@pytest.mark.parametrize("seed", range(30))
def test_programs_whose_rows_never_mix(seed, every_region_pays):
    plan = checked(random_row_program(seed, rows=64), TUNINGS[seed % 3])
    assert not any(isinstance(kernel, Contraction) and 64 in kernel.rows + kernel.depth for kernel in plan.kernels)


@pytest.mark.parametrize("seed", range(100, 160))
def test_programs_that_only_look_that_way(seed, request):
    if seed % 3:
        request.getfixturevalue("every_region_pays")
    checked(random_row_program(seed, mixes_rows=True, rows=[8, 12, 20, 33][seed % 4]), TUNINGS[seed % len(TUNINGS)])
