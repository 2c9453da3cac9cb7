"""Rank 1 fails in the way named, while rank 0 waits in a collective or keeps saving a checkpoint."""

import os
import signal
import sys
import time
from pathlib import Path

import numpy as np

import graphdiff as tf
import graphdiff.distributed as hvd

how, activity, folder = sys.argv[1], sys.argv[2], Path(sys.argv[3])
if how == "early" and os.environ["PMI_RANK"] == "1":
    raise KeyError("before init")
hvd.init()
(folder / f"{hvd.rank()}.pid").write_text(str(os.getpid()))
weights = tf.Variable(tf.zeros([200_000]))
step, total = weights.assign_add(tf.ones_like(weights)), hvd.allreduce(np.ones(3))
saver, session = tf.train.Saver(), tf.Session()
session.run(weights.initializer)
session.run(step)
if hvd.rank() == 0:
    saver.save(session, folder / "model")
session.run(total)

while hvd.rank() == 0:
    if activity == "saving":
        session.run(step)
        saver.save(session, folder / "model")
    elif activity == "waiting":
        session.run(total)
    else:
        time.sleep(1)

time.sleep(0.1)
(folder / "failure").touch()
if how == "kill":
    os.kill(os.getpid(), signal.SIGKILL)
if how == "raise":
    raise KeyError("this rank's own error")
if how == "interrupt":
    signal.signal(signal.SIGALRM, lambda *_: sys.exit())
    signal.setitimer(signal.ITIMER_REAL, 0.5)
    session.run(total)
