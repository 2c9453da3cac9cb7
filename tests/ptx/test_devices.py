"""Which devices a process sees, and what it is told when there are none."""

import ctypes
import os
import sys
import types

import pytest

import codegen.ptx
from codegen.ptx import devices
from codegen.ptx.device import DeviceError
from codegen.ptx.devices import visible_devices, why_no_device


@pytest.fixture(autouse=True)
def unsurveyed(monkeypatch):
    monkeypatch.setattr(devices, "_surveys", {})
    monkeypatch.delenv("GRAPHDIFF_GPU", raising=False)


@pytest.fixture
def driver_found(monkeypatch):
    monkeypatch.setattr(ctypes, "CDLL", lambda name: None)


def replace_cards(monkeypatch, cards):
    monkeypatch.setattr(codegen.ptx, "cuda", types.SimpleNamespace(cards=cards), raising=False)


def test_the_setting_is_read_each_time_and_each_device_is_made_once(monkeypatch):
    monkeypatch.setenv("GRAPHDIFF_GPU", "simulate")
    (simulator,) = visible_devices()
    assert (simulator.name, why_no_device()) == ("Simulated GPU", "")
    monkeypatch.setenv("GRAPHDIFF_GPU", "off")
    assert visible_devices() == []
    assert "GRAPHDIFF_GPU" in why_no_device()
    monkeypatch.setenv("GRAPHDIFF_GPU", "simulate")
    assert visible_devices() == [simulator]


def test_an_unknown_setting_is_refused(monkeypatch):
    monkeypatch.setenv("GRAPHDIFF_GPU", "simulated")
    with pytest.raises(ValueError, match="GRAPHDIFF_GPU .* not 'simulated'"):
        visible_devices()


def test_a_missing_driver_is_named(monkeypatch):
    monkeypatch.setattr(devices, "_DRIVER_LIBRARY", "libabsent.so")
    assert visible_devices() == []
    assert "No NVIDIA driver" in why_no_device()


def test_a_missing_extra_is_named(monkeypatch, driver_found):
    monkeypatch.delattr(codegen.ptx, "cuda", raising=False)
    monkeypatch.delitem(sys.modules, "codegen.ptx.cuda", raising=False)
    monkeypatch.setitem(sys.modules, "cuda.bindings", None)
    assert visible_devices() == []
    assert "extra is missing" in why_no_device()
    assert "pip install 'graphdiff[gpu]'" in why_no_device()


def test_a_missing_card_is_named(monkeypatch, driver_found):
    def cards():
        raise DeviceError("cuInit failed with CUDA_ERROR_NO_DEVICE.")

    replace_cards(monkeypatch, cards)
    assert visible_devices() == []
    assert "no usable card: cuInit failed" in why_no_device()


def test_a_child_forked_after_initialisation_is_told_so(monkeypatch, driver_found):
    replace_cards(monkeypatch, lambda: ["card"])
    assert visible_devices() == ["card"]
    child = os.getpid() + 1
    monkeypatch.setattr(os, "getpid", lambda: child)
    assert visible_devices() == []
    assert "forked" in why_no_device()
