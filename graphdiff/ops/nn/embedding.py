"""Looking rows up in a table, which may be split into shards."""

from typing import Any

from graphdiff.graph import Tensor, convert_to_tensor, name_scope
from graphdiff.ops.arrays.fills import arange
from graphdiff.ops.arrays.gathering import gather
from graphdiff.ops.arrays.identity import identity
from graphdiff.ops.arrays.joining import concat
from graphdiff.ops.arrays.selection import dynamic_partition, dynamic_stitch
from graphdiff.ops.arrays.shapes import rank, reshape, shape_of, size
from graphdiff.ops.math.arithmetic import add_n, maximum
from graphdiff.ops.math.casts import cast
from graphdiff.ops.math.clipping import clip_by_norm
from graphdiff.ops.math.logic import where_v2


def _located(ids: Tensor, shards: list[Tensor], strategy: str) -> tuple[Tensor, Tensor]:
    """The shard of each id, and its row there."""
    count = len(shards)
    if strategy == "mod":
        # A negative id gets a negative row, and so fails like any other that is out of range.
        return ids % count, ids // count
    total = cast(add_n([shape_of(shard)[0] for shard in shards]), ids.dtype)
    rows, longer = total // count, total % count
    in_longer = ids < longer * (rows + 1)
    length, place = where_v2(in_longer, rows + 1, maximum(rows, 1)), where_v2(in_longer, ids, ids - longer)
    return place // length, place % length


def _from_shards(shards: list[Tensor], ids: Tensor, strategy: str) -> Tensor:
    flat = reshape(ids, [-1])
    homes, rows = _located(flat, shards, strategy)
    homes = cast(homes, "int32")
    parts = map(gather, shards, dynamic_partition(rows, homes, len(shards)))
    found = dynamic_stitch(dynamic_partition(arange(size(flat)), homes, len(shards)), list(parts))
    result = reshape(found, concat([shape_of(ids), shape_of(shards[0])[1:]], 0))
    result.set_shape(ids.shape.concatenate(shards[0].shape[1:]))
    return result


def embedding_lookup(
    params: Any,
    ids: Any,
    partition_strategy: str = "mod",
    name: str | None = None,
    validate_indices: bool = True,
    max_norm: Any = None,
) -> Tensor:
    """The rows `ids` of a table, each scaled down to a length of at most `max_norm`. The gradient is `IndexedSlices`.

    A list is the shards of one table. With "mod" the rows are dealt to them in turn. With "div" each has a run of
    rows, and the first few have one more than the rest. Ids are always checked, whatever `validate_indices` says.
    """
    if params is None or (isinstance(params, list | tuple) and not params):
        raise ValueError("embedding_lookup needs at least one table")
    if partition_strategy not in ("mod", "div"):
        raise ValueError(f"partition_strategy must be 'mod' or 'div', not {partition_strategy!r}")
    tables = params if isinstance(params, list) else [params]
    with name_scope(name, "embedding_lookup", [*tables, ids]):
        shards, ids = [convert_to_tensor(table) for table in tables], convert_to_tensor(ids)
        rows = gather(shards[0], ids) if len(shards) == 1 else _from_shards(shards, ids, partition_strategy)
        return identity(rows if max_norm is None else clip_by_norm(rows, max_norm, arange(rank(ids), rank(rows))))
