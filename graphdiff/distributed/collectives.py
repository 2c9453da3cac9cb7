"""The ops that all ranks run together. Their gradients are those of the sum of every rank's `ys`."""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from graphdiff.distributed.job import current_world, rank, size
from graphdiff.graph import (
    HostOp,
    Operation,
    RegisterGradient,
    Tensor,
    TensorSpec,
    apply_op,
    dtypes,
    format_dims,
    register_op,
)
from graphdiff.ops.arrays.fills import zeros_like
from graphdiff.ops.math.logic import where_v2
from graphdiff.ops.state.placeholders import group
from graphdiff.ops.state.variables import Variable, global_variables


class Collective(HostOp):
    input_names = ("tensor",)
    stateful = True
    keeps_order = True
    widens_float16 = False

    def call(self, shape: Any, *details: str) -> tuple[str, ...]:
        """What must be the same on every rank."""
        return f"{self.type} '{self.op.name}'", *details, f"{self.op.inputs[0].dtype.name} {format_dims(shape)}"


@register_op("HorovodAllreduce")
class Allreduce(Collective):
    """The sum over all ranks. `contents` describes what was packed into the tensor."""

    def infer(self, x: TensorSpec) -> TensorSpec:
        self.require_kind(x, "iufc")
        return TensorSpec(x.dtype, x.shape)

    def compute(self, x: np.ndarray) -> np.ndarray:
        return current_world().sum(self.op, self.call(x.shape, *self.contents), x)


@register_op("HorovodAllgather")
class Allgather(Collective):
    """The rows of all ranks in order, and where this rank's rows start and stop."""

    def infer(self, x: TensorSpec) -> list[TensorSpec]:
        self.require_kind(x, "biufc")
        if x.shape == ():
            raise ValueError("a scalar has no rows to join\nGather tensor[None] for one value from each rank.")
        place = TensorSpec(dtypes.int64, ())
        return [TensorSpec(x.dtype, x.shape and (None, *x.shape[1:])), place, place]

    def compute(self, x: np.ndarray) -> list[Any]:
        joined, start = current_world().gather(self.op, self.call(x.shape if self.even else (None, *x.shape[1:])), x)
        return [joined, start, start + len(x)]


@register_op("HorovodBroadcast")
class Broadcast(Collective):
    """The value on `root_rank`."""

    def infer(self, x: TensorSpec) -> TensorSpec:
        self.require_kind(x, "biufc")
        if not 0 <= self.root_rank < size():
            raise ValueError(f"root_rank is {self.root_rank}, but the ranks are 0 to {size() - 1}")
        return TensorSpec(x.dtype, x.shape)

    def compute(self, x: np.ndarray) -> np.ndarray:
        call = self.call(x.shape, f"root_rank={self.root_rank}")
        return current_world().broadcast(self.op, call, x, self.root_rank)


@RegisterGradient("HorovodAllreduce")
def _AllreduceGrad(op: Operation, grad: Tensor) -> Tensor:
    return sum_over_ranks(grad)


@RegisterGradient("HorovodAllgather")
def _AllgatherGrad(op: Operation, grad: Tensor, *_: None) -> Tensor:
    return sum_over_ranks(grad)[op.outputs[1] : op.outputs[2]]


@RegisterGradient("HorovodBroadcast")
def _BroadcastGrad(op: Operation, grad: Tensor) -> Tensor:
    # Not Python's `if`: every rank must build and run the sum, here and in each further derivative.
    return where_v2(rank() == op.attrs["root_rank"], sum_over_ranks(grad), zeros_like(grad))


def sum_over_ranks(tensor: Any, name: str | None = None, contents: Iterable[str] = ()) -> Tensor:
    return apply_op("HorovodAllreduce", [tensor], name, contents=tuple(contents))


def allgather(tensor: Any, name: str | None = None) -> Tensor:
    """Every rank's `tensor`, joined along the first axis in order of rank. Only that axis may differ between ranks."""
    return apply_op("HorovodAllgather", [tensor], name, even=False)


def broadcast(tensor: Any, root_rank: int, name: str | None = None) -> Tensor:
    """The value that `tensor` has on `root_rank`. Its dtype and shape must be the same on every rank."""
    return apply_op("HorovodBroadcast", [tensor], name, root_rank=operator.index(root_rank))


def broadcast_variables(variables: Iterable[Variable], root_rank: int) -> Operation:
    """An op that gives each variable the value that it has on `root_rank`."""
    return group([v.assign(broadcast(v, root_rank, f"HorovodBroadcast/{v.op.name}")) for v in variables])


def broadcast_global_variables(root_rank: int) -> Operation:
    """An op that gives all the global variables made so far the values that they have on `root_rank`."""
    return broadcast_variables(global_variables(), root_rank)
