"""`tf.nest`: nested lists, tuples, named tuples and dicts, whose leaves are taken in the order of sorted keys."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from graphdiff.graph import nest


def is_nested(seq: Any) -> bool:
    """Whether `seq` is a list, a tuple, a dict or a view of one."""
    return nest.is_nested(seq)


def _children(structure: Any) -> Sequence[Any]:
    return [structure[key] for key in sorted(structure)] if isinstance(structure, Mapping) else structure


def flatten(structure: Any) -> list[Any]:
    """The leaves."""
    if not is_nested(structure):
        return [structure]
    return [leaf for child in _children(structure) for leaf in flatten(child)]


def pack_sequence_as(structure: Any, flat_sequence: Sequence[Any]) -> Any:
    """`structure`, with other leaves."""
    count = len(flatten(structure))
    if len(flat_sequence) != count:
        raise ValueError(f"the structure has {count} leaves, but there are {len(flat_sequence)} values")
    return _packed(structure, iter(flat_sequence))


def _packed(structure: Any, leaves: Iterator[Any]) -> Any:
    if not is_nested(structure):
        return next(leaves)
    children = [_packed(child, leaves) for child in _children(structure)]
    if isinstance(structure, Mapping):
        by_key = dict(zip(sorted(structure), children, strict=True))
        children = [by_key[key] for key in structure]
    return nest.with_children(structure, children)


def assert_same_structure(nest1: Any, nest2: Any, check_types: bool = True) -> None:
    """Raise `ValueError` if the two are nested differently, and `TypeError` for a list in the place of a tuple."""
    if not is_nested(nest1) and not is_nested(nest2):
        return
    difference = f"the structures differ: {_outline(nest1)} and {_outline(nest2)}"
    if not is_nested(nest1) or not is_nested(nest2):
        raise ValueError(difference)
    if _kind(nest1) != _kind(nest2) and (check_types or "dict" in (_kind(nest1), _kind(nest2))):
        raise TypeError(difference)
    if len(nest1) != len(nest2) or (isinstance(nest1, Mapping) and nest1.keys() != nest2.keys()):
        raise ValueError(difference)
    for first, second in zip(_children(nest1), _children(nest2), strict=True):
        assert_same_structure(first, second, check_types)


def _kind(structure: Any) -> Any:
    return "dict" if isinstance(structure, Mapping) else (type(structure).__name__, getattr(structure, "_fields", ()))


def _outline(structure: Any) -> str:
    return repr(nest.map_leaves(lambda _: ..., structure)).replace("Ellipsis", ".")


def map_structure(func: Callable[..., Any], *structure: Any, check_types: bool = True) -> Any:
    """The structure that the arguments share, with `func` of their leaves in each place."""
    if not structure:
        raise ValueError("map_structure needs at least one structure")
    for other in structure[1:]:
        assert_same_structure(structure[0], other, check_types)
    return pack_sequence_as(structure[0], list(map(func, *map(flatten, structure))))
