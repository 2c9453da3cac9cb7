"""Fixtures for all tests.

The GPU tests run on the simulator. GRAPHDIFF_TEST_GPU=reverse makes it run threads in the opposite order, and
GRAPHDIFF_TEST_GPU=card runs them on a real card.
"""

import os

import pytest

from codegen.ptx.devices import visible_devices, why_no_device


@pytest.fixture
def device(monkeypatch):
    """The GPU under test, which is also `/gpu:0` until the test ends."""
    wanted = os.environ.get("GRAPHDIFF_TEST_GPU", "")
    if wanted not in ("", "card", "reverse"):
        pytest.fail(f"GRAPHDIFF_TEST_GPU must be 'card', 'reverse' or unset, not {wanted!r}.", pytrace=False)
    monkeypatch.setenv("GRAPHDIFF_GPU", "" if wanted == "card" else "simulate")
    if not visible_devices():
        pytest.fail(f"GRAPHDIFF_TEST_GPU=card needs a card. {why_no_device()}", pytrace=False)
    if wanted == "reverse":
        monkeypatch.setattr(visible_devices()[0], "reverse", True)
    return visible_devices()[0]
