import runpy
import sys
from pathlib import Path

import numpy as np

import graphdiff as tf

SAMPLE = Path(__file__).parents[2] / "samples" / "kuramoto_sivashinsky.py"


def test_the_exact_solution_satisfies_the_equation():
    sample = runpy.run_path(SAMPLE)
    with tf.Graph().as_default(), tf.Session() as session:
        xt = tf.constant(np.random.default_rng(0).uniform(-4, 4, (20, 2)))
        np.testing.assert_allclose(session.run(sample["residual"](sample["exact_solution"](xt), xt)), 0, atol=1e-12)


def test_the_front_is_learned(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [SAMPLE.name, "--points=500", "--evaluations=400"])
    runpy.run_path(SAMPLE, run_name="__main__")
    assert float(capsys.readouterr().out.split()[-1]) < 0.02
