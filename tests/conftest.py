"""Fixtures for all tests.

By default sessions run on the CPU, even on a machine with a card, and tests that take `device` use the simulator.
GRAPHDIFF_TEST_GPU moves both to one GPU: `simulate`, `reverse` (the simulator, with threads in the opposite order) or
`card`. With GRAPHDIFF_TEST_GUARDS=1, all CPU code runs between guard pages.
"""

import os
import shutil
import signal

import pytest

from codegen.ptx.devices import visible_devices, why_no_device
from tests.support.guard_pages import guard_pages

_SETTINGS = {"simulate": "simulate", "reverse": "simulate", "card": ""}
"""GRAPHDIFF_GPU for each value of GRAPHDIFF_TEST_GPU."""


def pytest_configure():
    # A shell's background job ignores SIGINT, and the tests that interrupt an endless run would never end.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if os.environ.get("GRAPHDIFF_TEST_GUARDS"):
        guard_pages().start()
    wanted = os.environ.get("GRAPHDIFF_TEST_GPU")
    if not wanted:
        os.environ["GRAPHDIFF_GPU"] = os.environ.get("GRAPHDIFF_GPU") or "off"
        return
    if wanted not in _SETTINGS:
        raise pytest.UsageError(f"GRAPHDIFF_TEST_GPU must be one of {', '.join(_SETTINGS)}, or unset, not {wanted!r}.")
    os.environ["GRAPHDIFF_GPU"] = _SETTINGS[wanted]
    if not visible_devices():
        raise pytest.UsageError(f"GRAPHDIFF_TEST_GPU=card needs a card. {why_no_device()}")
    if wanted == "reverse":
        visible_devices()[0].reverse = True


def pytest_runtest_setup(item):
    for (program,) in (mark.args for mark in item.iter_markers("needs")):
        if shutil.which(program) is None and not os.environ.get("CI"):
            pytest.skip(f"`{program}` is not installed")


@pytest.fixture
def device(monkeypatch):
    """The GPU under test, which is also `/gpu:0` until the test ends."""
    if not os.environ.get("GRAPHDIFF_TEST_GPU"):
        monkeypatch.setenv("GRAPHDIFF_GPU", "simulate")
    return visible_devices()[0]
