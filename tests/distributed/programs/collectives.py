"""Reports what each collective gives on three ranks, and the errors of those that are misused."""

import os
import sys

import numpy as np

import graphdiff as tf
import graphdiff.distributed as hvd
from graphdiff.session import placement
from tests.support.jobs import report

found = {}


def failure(action):
    try:
        action()
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


found["imports MPI"], found["before init"] = "mpi4py" in sys.modules, failure(hvd.rank)
hvd.init()
hvd.init()
rank, session = hvd.rank(), tf.Session()
found["place"] = (rank, hvd.size(), hvd.local_rank(), hvd.local_size())
found["threads"] = int(os.environ["GRAPHDIFF_THREADS"])

base = np.arange(6).reshape(2, 3) + rank
for dtype in ["uint8", "int32", "int64", "float16", "float32", "float64", "complex64", "complex128"]:
    x = base.astype(dtype)
    found[dtype] = session.run([hvd.allreduce(x, average=False), hvd.allgather(x[:rank]), hvd.broadcast(x, 1)])
v = tf.constant([rank + 1.0, -rank, np.nan if rank == 1 else 0])
slices = tf.IndexedSlices(tf.ones([rank, 2]), tf.range(rank), tf.constant([3, 2]))
found["values"] = session.run(
    {
        "mean": hvd.allreduce(2.0**rank),
        "integer mean": hvd.allreduce(2**rank),
        "scaled": hvd.allreduce(2.0**rank, op=hvd.Sum, prescale_factor=2, postscale_factor=5),
        "extremes": tf.stack([hvd.allreduce(v, op=op) for op in (hvd.Min, hvd.Max, hvd.Product)]),
        "sparse": tf.convert_to_tensor(hvd.allreduce(slices)),
        "bools": hvd.allgather([rank == 1]),
        "empty": hvd.allgather(hvd.allreduce(tf.zeros([0, 2]))),
        "loop": tf.while_loop(lambda n: n < 20, lambda n: hvd.allreduce(n, op=hvd.Sum), [tf.constant(rank)]),
    }
)

# Rank r holds r + 1 elements of one vector.
x = tf.placeholder(tf.float64, [None])
feeds, square = {x: np.arange(rank + 1) / 4 + 0.5 + rank / 8}, tf.reduce_sum(x * x)
mixed = [hvd.allreduce(square), hvd.broadcast(square, 2), hvd.allreduce(square, op=hvd.Max), hvd.allgather(x)]
tower = [tf.add_n([tf.reduce_sum(tf.sin(y * (rank + 1))) for y in mixed])]
for _ in range(3):
    tower += tf.gradients(tower[-1], x)
found["derivatives"] = session.run(tower[1:], feeds)

# On rank 0 alone, the first collective waits for a host step and the second does not.
late = tf.py_func(lambda: np.float32(0), [], tf.float32) + 1 if rank == 0 else tf.constant(1.0)
found["order"] = session.run([hvd.allreduce(late, op=hvd.Sum), hvd.allreduce(10.0, op=hvd.Sum)])


def mismatched_step():
    weights = tf.Variable(tf.ones([2, 3] if rank else [3, 2]), name="weights")
    session.run(weights.initializer)
    session.run(optimizer.minimize(tf.reduce_sum(weights), var_list=[weights]))


optimizer = hvd.DistributedOptimizer(tf.train.GradientDescentOptimizer(0.1))
found["input gradient"] = session.run(optimizer.compute_gradients(square, [x])[0][0], {x: [rank, 1]})
odd = np.ones((2, 3) if rank < 2 else (3, 2))
pair = [hvd.allreduce(1.0, name="loss"), hvd.allreduce(1.0, name="accuracy")]
found["errors"] = {
    "shape": failure(lambda: session.run(hvd.allreduce(odd))),
    "row": failure(lambda: session.run(hvd.allgather(odd))),
    "rows of a maximum": failure(lambda: session.run(hvd.allreduce(odd, op=hvd.Max))),
    "dtype": failure(lambda: session.run(hvd.broadcast(1 if rank else 1.0, 0))),
    "root": failure(lambda: session.run(hvd.broadcast(1, rank))),
    "other op": failure(lambda: session.run(pair[rank == 1])),
    "variable": failure(mismatched_step),
    "no such root": failure(lambda: hvd.broadcast(1, 3)),
    "scalar": failure(lambda: hvd.allgather(1)),
    "string": failure(lambda: hvd.allgather(["a"])),
    "bool": failure(lambda: hvd.allreduce(True)),
    "op and average": failure(lambda: hvd.allreduce(1.0, True, op=hvd.Sum)),
    "passes": failure(lambda: hvd.DistributedOptimizer(optimizer, backward_passes_per_step=0)),
}
found["after errors"] = session.run(pair[0])

with tf.Graph().as_default(), tf.Session(config=tf.ConfigProto(device_count={"GPU": 0})) as session:
    h = x = tf.placeholder(tf.float32, [None, 8])
    for _ in range(3):
        h = tf.tanh(h @ tf.Variable(tf.eye(8)) + tf.Variable(tf.zeros(8)))
    step = optimizer.minimize(tf.reduce_mean(h * h) + tf.cast(tf.Variable(np.float64(1)), tf.float32))
    session.run(tf.global_variables_initializer())
    found["plan"] = str(session.explain(step, {x: np.ones((1024, 8))}))

placement.find_gpus, placement.open_gpu = lambda: ["first", "second"], lambda config, device: device
configs = [tf.ConfigProto(), tf.ConfigProto(gpu_options=tf.GPUOptions(visible_device_list="1"))]
found["GPUs"] = [[gpu.backend for gpu in placement.Placer(config).gpus] for config in configs]
hvd.shutdown()
found["is initialised"] = hvd.is_initialized()
report(rank, found)
