import re
import runpy
import sys
from pathlib import Path

import numpy as np

SAMPLES = Path(__file__).parents[2] / "samples"


def test_the_exact_solution_satisfies_burgers_equation():
    u = runpy.run_path(SAMPLES / "burgers.py")["exact_solution"]
    x, t = np.meshgrid([-1, -0.6, -0.02, 0.01, 0.3, 1], [0.1, 0.5, 0.9])
    h = 1e-5
    u_t, u_x = (u(x, t + h) - u(x, t - h)) / (2 * h), (u(x + h, t) - u(x - h, t)) / (2 * h)
    u_xx = (u(x + h, t) - 2 * u(x, t) + u(x - h, t)) / h**2
    np.testing.assert_allclose(u_t + u(x, t) * u_x, 0.01 / np.pi * u_xx, atol=1e-3)
    np.testing.assert_allclose(u(x, 0 * t), -np.sin(np.pi * x), atol=1e-12)
    np.testing.assert_allclose(u(x, t)[:, [0, -1]], 0, atol=1e-12)


def test_burgers_learns_and_saves_its_plot(tmp_path, monkeypatch, capsys):
    picture = tmp_path / "new" / "u.png"
    monkeypatch.setattr(sys, "argv", ["burgers.py", "--points=200", "--evaluations=80", f"--plot={picture}"])
    runpy.run_path(SAMPLES / "burgers.py", run_name="__main__")
    printed = capsys.readouterr()
    # A network that gives 0 everywhere has an error of 1.
    assert float(re.search(r"Relative L2 error: (\S+)", printed.out)[1]) < 0.7
    assert "80/80" in printed.err and picture.read_bytes().startswith(b"\x89PNG")


def test_custom_gradients_prints_two_derivatives_of_each_kind(capsys):
    runpy.run_path(SAMPLES / "custom_gradients.py", run_name="__main__")
    printed = capsys.readouterr().out
    x, weights = np.array([-1, -0.5, 0.5, 1]), np.array([1, -1, 1, -1])
    y, wanted = np.tanh(x), []
    for scale in [lambda grad: 1, lambda grad: np.where(grad > 0, 1, 0.1), lambda grad: np.where(x > 0, 1, 0.25)]:
        for incoming in [weights, -2 * y * weights * scale(weights)]:
            wanted.append(incoming * scale(incoming) * (1 - y * y))
    got = [[float(value) for value in row.split()] for row in re.findall(r"derivative: \[(.*)\]", printed)]
    np.testing.assert_allclose(got, wanted, atol=1e-5)
    assert printed.count("second/Tanh_grad/TanhGrad") == 3
