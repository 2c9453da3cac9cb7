"""Each sample runs, for a short time, and learns what it says."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import graphdiff as tf

SAMPLES = Path(__file__).parents[2] / "samples"


@pytest.fixture
def run(monkeypatch, capsys):
    """Runs a sample in this process, and gives what it printed."""

    def run_sample(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(SAMPLES / name, run_name="__main__")
        return capsys.readouterr().out

    return run_sample


@pytest.fixture
def run_and_plot(run, tmp_path):
    """The same, and checks that it saves its plot in a folder that was not there."""

    def run_sample(name, *arguments):
        plot = tmp_path / "new" / "plot.png"
        printed = run(name, *arguments, f"--plot={plot}")
        assert plot.read_bytes().startswith(b"\x89PNG")
        return printed

    return run_sample


def output_of(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def numbers(pattern, printed):
    return [float(number) for number in re.search(pattern, printed).groups()]


def test_the_exact_solution_satisfies_burgers_equation():
    u = runpy.run_path(SAMPLES / "burgers.py")["exact_solution"]
    x, t = np.meshgrid([-1, -0.6, -0.02, 0.01, 0.3, 1], [0.1, 0.5, 0.9])
    h = 1e-5
    u_t, u_x = (u(x, t + h) - u(x, t - h)) / (2 * h), (u(x + h, t) - u(x - h, t)) / (2 * h)
    u_xx = (u(x + h, t) - 2 * u(x, t) + u(x - h, t)) / h**2
    np.testing.assert_allclose(u_t + u(x, t) * u_x, 0.01 / np.pi * u_xx, atol=1e-3)
    np.testing.assert_allclose(u(x, 0 * t), -np.sin(np.pi * x), atol=1e-12)
    np.testing.assert_allclose(u(x, t)[:, [0, -1]], 0, atol=1e-12)


def test_burgers_learns(run_and_plot):
    (error,) = numbers(r"Relative L2 error: (\S+)", run_and_plot("burgers.py", "--points=200", "--evaluations=80"))
    assert error < 0.7  # A network that gives 0 everywhere has an error of 1.


def test_the_exact_front_satisfies_kuramoto_and_sivashinskys_equation():
    sample = runpy.run_path(SAMPLES / "kuramoto_sivashinsky.py")
    with tf.Graph().as_default(), tf.Session() as session:
        xt = tf.constant(np.random.default_rng(0).uniform(-4, 4, (20, 2)))
        np.testing.assert_allclose(session.run(sample["residual"](sample["exact_solution"](xt), xt)), 0, atol=1e-12)


def test_the_front_is_learned(run):
    (error,) = numbers(r"Relative L2 error: (\S+)", run("kuramoto_sivashinsky.py", "--points=500", "--evaluations=400"))
    assert error < 0.02


def test_custom_gradients_prints_two_derivatives_of_each_kind(run):
    printed = run("custom_gradients.py")
    x, weights = np.array([-1, -0.5, 0.5, 1]), np.array([1, -1, 1, -1])
    y, wanted = np.tanh(x), []
    for scale in [lambda grad: 1, lambda grad: np.where(grad > 0, 1, 0.1), lambda grad: np.where(x > 0, 1, 0.25)]:
        for incoming in [weights, -2 * y * weights * scale(weights)]:
            wanted.append(incoming * scale(incoming) * (1 - y * y))
    got = [[float(value) for value in row.split()] for row in re.findall(r"derivative: \[(.*)\]", printed)]
    np.testing.assert_allclose(got, wanted, atol=1e-5)
    assert printed.count("second/Tanh_grad/TanhGrad") == 3


def test_the_classifier_reaches_97_percent(run):
    (accuracy,) = numbers(r"held-out accuracy (\S+)%", run("digits_cnn.py"))
    assert accuracy >= 97


def test_the_penalty_holds_the_critics_slope_near_one(run_and_plot):
    (slope,) = numbers(r"slope of the critic (\d\.\d+)", run_and_plot("wgan_gp.py", "--steps=60"))
    assert 0.9 < slope < 1.2


def test_one_step_adapts_to_an_unseen_sinusoid(run_and_plot):
    printed = run_and_plot("maml.py", "--steps=1500")
    before, after_one, after_ten = numbers(r"(\S+) before adapting, (\S+) after 1 step and (\S+) after", printed)
    assert after_ten < after_one < before / 2


def test_the_field_is_learned_through_a_varying_number_of_trips(run_and_plot):
    printed = run_and_plot("neural_ode.py", "--steps=1000")
    before, after = numbers(r"fell from (\S+) to (\d\.\d+)", printed)
    fewest, most = numbers(r"from (\d+) to (\d+) trips", printed)
    assert after < before / 4 and fewest < most


@pytest.mark.needs("dot")
def test_inspect_graph_uses_every_tool(tmp_path):
    printed = output_of(sys.executable, SAMPLES / "inspect_graph.py", "--output", tmp_path)
    assert "part of the gradient of Sqrt 'size'" in printed and "order 2 for 'x:0' is wrong" in printed
    assert numbers(r"u\(1\) = (\S+)", printed) == pytest.approx([np.sin(1)], abs=0.03)
    assert "curvature.svg, events, model.onnx, model.pb, trace.json" in printed


@pytest.mark.needs("cc")
def test_the_exported_pendulum_follows_the_true_one(tmp_path):
    printed = output_of("make", "-s", "-C", SAMPLES / "export_to_c", f"PYTHON={sys.executable}", f"BUILD={tmp_path}")
    _, learned, exact = np.loadtxt(printed.splitlines()[-6:]).T
    np.testing.assert_allclose(learned, exact, atol=0.05)
