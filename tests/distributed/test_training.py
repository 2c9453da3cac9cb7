import re

import numpy as np
import pytest

from tests.support.jobs import PROGRAMS, ROOT, launch, results_of
from tests.support.shared_batch import OPTIONS, STEPS, train


@pytest.fixture(scope="module")
def alone():
    return train()


@pytest.mark.parametrize(("ranks", "names"), [(None, ["two passes"]), (2, list(OPTIONS)), (3, ["plain"])])
def test_ranks_reach_the_weights_of_one_process_and_hold_the_same_bits(ranks, names, alone, tmp_path):
    first, *others = results_of(ranks, tmp_path, "-m", "graphdiff", "run", PROGRAMS / "training.py", *names)
    for name in names:
        assert first[name].keys() == alone.keys()
        expected = alone | {"global_step": STEPS * OPTIONS[name].get("backward_passes_per_step", 1)}
        for key, value in first[name].items():
            # One of the variables is float32, and its rounding reaches the rest.
            np.testing.assert_allclose(value, expected[key], 0, 1e-2 if name == "fp16" else 1e-6, err_msg=name + key)
            assert all(other[name][key].tobytes() == value.tobytes() for other in others), (name, key)
    if "fp16" in names:
        assert not np.allclose(first["fp16"]["Variable_1"], first["plain"]["Variable_1"], 0, 1e-6)


def test_the_sample_learns_on_two_ranks(tmp_path):
    job = launch(2, ROOT / "samples" / "burgers_mpi.py", "--points=400", "--steps=300", f"--plot={tmp_path}/u.png")
    assert job.returncode == 0, job.stderr
    (error,) = re.findall(r"Relative L2 error: (\S+)", job.stdout)
    # A network that gives 0 everywhere has an error of 1.
    assert float(error) < 0.7 and "on 2 rank" in job.stdout and (tmp_path / "u.png").exists()
