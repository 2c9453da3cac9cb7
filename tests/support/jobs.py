"""Running a program as an MPI job on this machine, within a time limit."""

import os
import pickle
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).parents[2]
PROGRAMS = ROOT / "tests" / "distributed" / "programs"
MPIEXEC = Path(sysconfig.get_path("scripts")) / "mpiexec"
"""From the mpich wheel."""
LIMIT = 120
_SETTINGS = {"HYDRA_LAUNCHER": "fork", "HYDRA_IFACE": "lo", "UCX_TLS": "self,sm", "MPIEXEC_TIMEOUT": str(LIMIT)}
"""Ranks talk over loopback and shared memory alone, and mpiexec kills them all at the limit."""


def launch(ranks, *arguments, **environment):
    """Run Python with these arguments on each rank. With `ranks=None`, there is no mpiexec."""
    command = [*([MPIEXEC, "-n", ranks] if ranks else []), sys.executable, *arguments]
    environment = os.environ | _SETTINGS | {"PYTHONPATH": str(ROOT), "OPENBLAS_NUM_THREADS": "1"} | environment
    return subprocess.run(
        list(map(str, command)), env=environment, input="", capture_output=True, text=True, timeout=LIMIT + 10
    )


def results_of(ranks, folder, *arguments, **environment):
    """What each rank of a program passed to `report`."""
    job = launch(ranks, *arguments, folder, **environment)
    assert job.returncode == 0, job.stdout + job.stderr
    return [pickle.loads((folder / f"{rank}.pickle").read_bytes()) for rank in range(ranks or 1)]


def report(rank, results):
    (Path(sys.argv[-1]) / f"{rank}.pickle").write_bytes(pickle.dumps(results))
