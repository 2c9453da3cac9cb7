"""Applies rules from the leaves up until none applies, and merges equal values on the way."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from codegen import ir
from codegen.ir.build import current_origin

Pattern = type[ir.Value] | str
"""A kind of primitive, or the name of an elementwise function."""
Identity = Callable[[Any], ir.Value | None]

COMMUTATIVE = frozenset({"add", "mul", "max", "min", "eq", "ne", "and", "or", "xor"})
MOST_NESTED_REWRITES = 64
"""How far one value's rewrites may cascade. It keeps the pass linear when many slices meet a deep nest of joins."""
MOST_COMPARED_BYTES = 1 << 20
"""Larger constants are equal only if they are the same memory."""


@dataclass(frozen=True, eq=False)
class Rule:
    patterns: tuple[Pattern, ...]
    apply: Identity

    def matches(self, kind: Pattern) -> bool:
        if isinstance(kind, str):
            return kind in self.patterns or self.matches(ir.Elementwise)
        is_block = issubclass(kind, ir.If | ir.While)
        return not is_block and any(not isinstance(p, str) and issubclass(kind, p) for p in self.patterns)


def rewrite(*patterns: Pattern) -> Callable[[Identity], Rule]:
    """Make a rule of a function that returns an equal value, or None where it does not apply.

    The operands that it sees are already simplified and merged, so `is` tells whether two are equal.
    """
    return lambda identity: Rule(patterns, identity)


class Rewriter:
    """Maps values to their simplest forms. The first of `rules` that applies is used."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._identities = _by_kind(tuple(rules))
        self._simplest: dict[ir.Value, ir.Value] = {}
        self._by_key: dict[Hashable, ir.Value] = {}

    def __call__(self, root: ir.Value) -> ir.Value:
        simplest, by_key = self._simplest, self._by_key
        if root in simplest:
            return simplest[root]
        replaced: dict[ir.Value, tuple[Hashable, ir.Value]] = {}
        stack = [root]
        while stack:
            value = stack.pop()
            if value in simplest:
                continue
            if value in replaced:
                key, replacement = replaced.pop(value)
                simplest[value] = by_key[key] = simplest[replacement]
                continue
            operands: tuple[Any, ...] = tuple(map(simplest.get, value.operands))
            if None in operands:
                stack += value, *reversed(value.operands)
                continue
            key = _key(value, operands)
            if key in by_key:
                simplest[value] = by_key[key]
                continue
            node = value if operands == value.operands else value.with_operands(operands)
            simpler = self._apply_first(node) if len(replaced) < MOST_NESTED_REWRITES else None
            if simpler is None:
                simplest[value] = simplest[node] = by_key[key] = node
            else:
                replaced[value] = key, simpler
                stack += value, simpler
        return simplest[root]

    def _apply_first(self, value: ir.Value) -> ir.Value | None:
        kind = value.function if isinstance(value, ir.Elementwise) else type(value)
        token = current_origin.set(value.origin)
        try:
            for identity in self._identities(kind):
                if (simpler := identity(value)) is not None:
                    return simpler
            return None
        finally:
            current_origin.reset(token)


@lru_cache(8)
def _by_kind(rules: tuple[Rule, ...]) -> Callable[[Any], list[Identity]]:
    return cache(lambda kind: [rule.apply for rule in rules if rule.matches(kind)])


def _key(value: ir.Value, operands: tuple[ir.Value, ...]) -> Hashable:
    """What equal values share."""
    if isinstance(value, ir.Elementwise):
        return value.function, value.dtype, frozenset(operands) if value.function in COMMUTATIVE else operands
    if isinstance(value, ir.Constant):
        array = value.array
        content = array.tobytes() if array.nbytes <= MOST_COMPARED_BYTES else (array.ctypes.data, array.strides)
        return value.dtype, value.shape, content
    if isinstance(value, ir.Input):
        return value
    return type(value), value.shape, operands, *value.attributes().values()
