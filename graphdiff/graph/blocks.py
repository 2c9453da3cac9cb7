"""The parts of a graph that a conditional or a loop owns."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from graphdiff.graph.operation import Operation, Tensor

DEEPEST = 32
"""The passes recurse into blocks, and Python's stack is short."""


class Block:
    """A branch, or a loop's condition or body. Its ops are in the graph like any other, and use outer tensors directly.

    `results[k]` is what the block gives for output `k` of its owner, if anything. A gradient may add to both.
    """

    owner: Operation

    def __init__(self, parent: Block | None) -> None:
        self.parent = parent
        self.depth: int = 1 if parent is None else parent.depth + 1
        if self.depth > DEEPEST:
            raise ValueError(f"conditionals and loops may nest {DEEPEST} deep, and no deeper")
        self.ops: list[Operation] = []
        self.parameters: list[Tensor] = []
        self.results: list[Tensor | None] = []
        self.exported: dict[Tensor, Tensor] = {}
        """The outputs that gradients added, by the results that they stand for."""
        self.captured: dict[Tensor, None] = {}
        self.awaited: dict[Operation, None] = {}
        """The outer tensors and control inputs of its ops, and of those in blocks inside it."""
        self.forward: Block | None = None
        self.recall: Callable[[Tensor], Tensor]
        """In the gradient of the block `forward`: gives a tensor with the value that one had there."""
        self.recalled: dict[Tensor, Tensor] = {}
        """What `recall` has given so far."""


def admit(block: Block | None, tensor: Tensor) -> Tensor | None:
    """`tensor` as the ops of `block` can take it, or `None` if they cannot."""
    home, crossed, outer = tensor.op.block, [], block
    while outer is not home:
        if outer is None:
            return None
        if home is not None and outer.forward is home:
            return admit(block, outer.recall(tensor))
        # A custom gradient's own gradient may hold a tensor from further back, which an earlier gradient recalled.
        earlier = outer.forward
        while earlier is not None:
            if tensor in earlier.recalled:
                return admit(block, earlier.recalled[tensor])
            earlier = earlier.forward
        crossed.append(outer)
        outer = outer.parent
    for inner in crossed:
        inner.captured[tensor] = None
    return tensor


def admit_control(block: Block | None, op: Operation) -> bool:
    """Whether an op of `block` has to wait for `op`. A gradient need not wait for what it differentiates."""
    crossed = []
    while block is not op.block:
        if block is None:
            raise ValueError(out_of_reach(op))
        if op.block is not None and block.forward is op.block:
            return False
        crossed.append(block)
        block = block.parent
    for inner in crossed:
        inner.awaited[op] = None
    return True


def hidden_inputs(op: Operation) -> list[Tensor]:
    """What an op takes besides its inputs: the results of its blocks, or a loop variable's initial value."""
    if op.type == "LoopVariable" and op.block is not None and hasattr(op.block, "owner"):
        initial = op.block.owner.inputs[: op.block.owner.attrs["N"]]
        return [x for x, own in zip(initial, op.block.parameters, strict=False) if own.op is op]
    return [x for block in op.blocks for x in block.results if x is not None and x.op.block is block]


def out_of_reach(op: Operation) -> str:
    return (
        f"{op} was made inside a conditional or a loop, and cannot be used outside it\n"
        "Return it from there. For a variable's initial value, pass a function that makes it."
    )


def sources_of(y: Tensor) -> list[Tensor]:
    """The tensors whose values an output of a conditional or a loop may take."""
    op, place = y.op, y.value_index
    blocks, initial = (op.blocks, ()) if op.type == "If" else (op.blocks[1:], op.inputs[place : op.attrs["N"]][:1])
    return [*initial, *(x for block in blocks if (x := block.results[place]) is not None)]
