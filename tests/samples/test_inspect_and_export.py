import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

SAMPLES = Path(__file__).parents[2] / "samples"


def printed(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


@pytest.mark.needs("dot")
def test_inspect_graph_uses_every_tool(tmp_path):
    text = printed(sys.executable, SAMPLES / "inspect_graph.py", "--output", tmp_path)
    assert "part of the gradient of Sqrt 'size'" in text and "order 2 for 'x:0' is wrong" in text
    assert abs(float(text.split("u(1) = ")[1][:5]) - np.sin(1)) < 0.03
    assert "curvature.svg, events, model.onnx, model.pb, trace.json" in text


@pytest.mark.needs("cc")
def test_the_exported_pendulum_follows_the_true_one(tmp_path):
    text = printed("make", "-s", "-C", SAMPLES / "export_to_c", f"PYTHON={sys.executable}", f"BUILD={tmp_path}")
    _, learned, exact = np.loadtxt(text.splitlines()[-6:]).T
    np.testing.assert_allclose(learned, exact, atol=0.05)
