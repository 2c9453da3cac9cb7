"""Training on many processes over MPI, with the interface of `horovod.tensorflow`."""

from graphdiff.distributed.collectives import allgather, broadcast, broadcast_global_variables, broadcast_variables
from graphdiff.distributed.job import init, is_initialized, local_rank, local_size, rank, shutdown, size
from graphdiff.distributed.optimizer import DistributedOptimizer
from graphdiff.distributed.reductions import Average, Compression, Max, Min, Product, Sum, allreduce

__all__ = [
    "Average",
    "Compression",
    "DistributedOptimizer",
    "Max",
    "Min",
    "Product",
    "Sum",
    "allgather",
    "allreduce",
    "broadcast",
    "broadcast_global_variables",
    "broadcast_variables",
    "init",
    "is_initialized",
    "local_rank",
    "local_size",
    "rank",
    "shutdown",
    "size",
]
