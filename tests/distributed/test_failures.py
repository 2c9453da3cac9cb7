import time
from pathlib import Path

import pytest

import graphdiff as tf
from tests.support.jobs import PROGRAMS, launch


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] not in "ZX"
    except OSError:
        return False


@pytest.mark.parametrize(
    ("how", "activity", "texts"),
    [
        ("kill", "waiting", []),
        ("raise", "saving", ["Rank 1 of 2 failed: Traceback", "failing.py", "this rank's own error"]),
        ("finish", "waiting", ["Rank 0 of 2 failed", "rank 1 exited without running it"]),
        ("interrupt", "sleeping", ["Rank 1 of 2 failed: it was interrupted in a collective"]),
    ],
)
def test_one_rank_fails_and_the_job_ends_within_seconds_with_a_whole_checkpoint(how, activity, texts, tmp_path):
    job = launch(2, PROGRAMS / "failing.py", how, activity, tmp_path)
    deadline = (tmp_path / "failure").stat().st_mtime + 10
    while any(is_running(path.read_text()) for path in tmp_path.glob("*.pid")) and time.time() < deadline:
        time.sleep(0.05)
    assert time.time() < deadline and job.returncode != 0
    assert all(text in job.stderr for text in texts), job.stderr
    saved = tf.train.load_variable(tf.train.latest_checkpoint(tmp_path), "Variable")
    assert saved.shape == (200_000,) and saved.min() == saved.max() >= 1


def test_an_exception_before_init_ends_the_job_too(tmp_path):
    job = launch(2, PROGRAMS / "failing.py", "early", "waiting", tmp_path)
    assert job.returncode != 0 and "before init" in job.stderr and "TIMED OUT" not in job.stdout + job.stderr
