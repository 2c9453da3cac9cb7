"""Time graphdiff beside TensorFlow, JAX and PyTorch, on the same programs, in one run.

    run.py                                      every workload on the CPU, beside all five peers
    run.py --gpu                                the same on the GPU, beside JAX and PyTorch
    run.py 'burgers:width=32' kdv --peers jax

Each engine has a process of its own, and they take turns, so that noise falls on all alike. A time is the median step
of the best round. It counts only if the engine's first gradients and first two results agree with the first peer's.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import modes
import numpy as np
from workloads import WORKLOADS

ROUNDS, TOLERANCE = 5, 2e-3
CPU_PEERS, GPU_PEERS = "tf,tf-xla,jax,torch,torch-compile", "jax,torch,torch-compile"
# Keeping freed memory spares the peers page faults, which can double their time in a virtual machine.
PEER_MALLOC = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "4000000000", "MALLOC_ARENA_MAX": "1"}


class Worker:
    def __init__(self, engine, spec, folder, args):
        folder = Path(tempfile.mkdtemp(dir=folder))
        self.engine, self.spec, self.figures = engine, spec, {}
        self.results, self.log = folder / "results.npz", folder / "log"
        env = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
        for cache in ("GRAPHDIFF_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "CUDA_CACHE_PATH"):
            env[cache] = str(folder / cache)
        env |= {"TF_CPP_MIN_LOG_LEVEL": "3", "XLA_PYTHON_CLIENT_PREALLOCATE": "false", "NVIDIA_TF32_OVERRIDE": "0"}
        env |= {"JAX_PLATFORMS": "cuda"} if args.gpu else {"JAX_PLATFORMS": "cpu", "CUDA_VISIBLE_DEVICES": ""}
        env.pop("GRAPHDIFF_GPU", None)
        python, malloc = (sys.executable, {}) if engine == "graphdiff" else (args.peer_python, PEER_MALLOC)
        command = [python, Path(__file__).with_name("worker.py"), engine, spec, self.results]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True, env=env | malloc
            )

    def started(self):
        """Wait for the first step, and say whether it ran."""
        if not self.figures and (line := self.process.stdout.readline()):
            self.figures = json.loads(line) | {"step": float("inf")}
        return bool(self.figures)

    def time_round(self):
        time.sleep(0.05)  # Lets the previous engine's spinning threads park.
        print(file=self.process.stdin, flush=True)
        timing = json.loads(self.process.stdout.readline())
        self.figures.update(peak=timing["peak"], step=min(self.figures["step"], timing["step"]))

    def difference(self, reference):
        with np.load(self.results) as got, np.load(reference.results) as want:
            return np.max([np.linalg.norm(got[k] - want[k]) / (np.linalg.norm(want[k]) + 1e-6) for k in want.files])


def compare(workers):
    """Time one workload's engines, graphdiff last, and say whether they all ran and agreed."""
    running = [worker for worker in workers if worker.started()]
    for _ in range(ROUNDS):
        for worker in running:
            worker.time_round()
    sound = len(running) == len(workers)
    for worker in workers:
        worker.process.communicate()
        heading = f"{worker.spec:10} {worker.engine:14}"
        if worker not in running:
            print(heading, "failed:", *worker.log.read_text().splitlines()[-1:])
            continue
        difference = worker.difference(running[0])
        sound &= difference < TOLERANCE
        step, first, peak = (worker.figures[name] for name in ("step", "first", "peak"))
        note = f"differs by {difference:.0e}" + ("" if difference < TOLERANCE else "  WRONG")
        print(f"{heading}{step * 1e3:10.4f} ms  first {first:6.2f} s  {peak:5.0f} MiB  {note}")
    if sound:
        *peers, ours = (worker.figures["step"] for worker in workers)
        print(f"{workers[0].spec:10} {min(peers) / ours:.2f}x the fastest peer")
    print(flush=True)
    return sound


def engines_for(spec, args):
    """The workloads in modes.py are always set against each of JAX's ways to write them."""
    peers = modes.PEERS.get(spec.partition(":")[0], args.peers)
    return [*(peers or (GPU_PEERS if args.gpu else CPU_PEERS)).split(","), "graphdiff"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=[*WORKLOADS, *modes.WORKLOADS])
    parser.add_argument("--gpu", action="store_true", help="run every engine on the GPU, fed from the host")
    parser.add_argument("--peers", help=f"some of {CPU_PEERS}")
    parser.add_argument("--peer-python", default=sys.executable, help="the Python in which the peers are installed")
    parser.add_argument(
        "--together", action="store_true", help="compile all at once; first-step times then mean little"
    )
    args = parser.parse_args()
    if args.gpu:
        from codegen.ptx.devices import visible_devices, why_no_device

        os.environ.pop("GRAPHDIFF_GPU", None)
        print(visible_devices()[0].name if visible_devices() else sys.exit(why_no_device()))

    with tempfile.TemporaryDirectory() as folder:

        def start(engine, spec):
            worker = Worker(engine, spec, folder, args)
            if not args.together:
                worker.started()
            return worker

        contests = ([start(engine, spec) for engine in engines_for(spec, args)] for spec in args.workloads)
        if args.together:
            contests = list(contests)
            for worker in sum(contests, []):
                worker.started()
        return 0 if all(list(map(compare, contests))) else 1


if __name__ == "__main__":
    sys.exit(main())
