"""Fixtures for all tests. GRAPHDIFF_TEST_GPU=card runs the GPU tests on a real card instead of the simulator."""

import os

import pytest

from codegen.ptx.devices import visible_devices, why_no_device


@pytest.fixture
def device(monkeypatch):
    """The GPU under test, which is also `/gpu:0` until the test ends."""
    wanted = os.environ.get("GRAPHDIFF_TEST_GPU", "")
    if wanted == "card":
        monkeypatch.delenv("GRAPHDIFF_GPU", raising=False)
    elif wanted:
        pytest.fail(f"GRAPHDIFF_TEST_GPU must be 'card' or unset, not {wanted!r}.", pytrace=False)
    else:
        monkeypatch.setenv("GRAPHDIFF_GPU", "simulate")
    if not visible_devices():
        pytest.fail(f"GRAPHDIFF_TEST_GPU=card needs a card. {why_no_device()}", pytrace=False)
    return visible_devices()[0]
