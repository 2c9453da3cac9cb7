"""The error for a run that does not fit in memory."""

from codegen.backend import Occupant, OutOfMemory
from graphdiff.graph import Operation
from graphdiff.graph.errors import ResourceExhaustedError
from graphdiff.session.placement import Place


def exhausted(place: Place, error: OutOfMemory | MemoryError) -> ResourceExhaustedError:
    largest = [(x.nbytes, op) for x in getattr(error, "largest", ()) if (op := _maker(x))]
    lines = [f"{place.name} is out of memory: {error}", *["The largest tensors are:"] * bool(largest)]
    lines += [f"  {nbytes:,} bytes from {op.type} '{op.name}', created at {op.source}" for nbytes, op in largest]
    return ResourceExhaustedError(None, largest[0][1] if largest else None, "\n  ".join(lines))


def _maker(occupant: Occupant) -> Operation | None:
    """Of the ops that share a kernel, the last gives its result."""
    ops = [x for x in occupant.origins if isinstance(x, Operation)]
    return max(ops, key=lambda op: op.index, default=None)
