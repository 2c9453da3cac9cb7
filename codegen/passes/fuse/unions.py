"""Disjoint sets."""

from collections.abc import Hashable
from typing import Generic, TypeVar

Member = TypeVar("Member", bound=Hashable)


class Unions(Generic[Member]):
    def __init__(self) -> None:
        self._parent: dict[Member, Member] = {}

    def find(self, member: Member) -> Member:
        """The one member that stands for this member's set."""
        path = []
        while member in self._parent:
            path.append(member)
            member = self._parent[member]
        for passed in path:
            self._parent[passed] = member
        return member

    def join(self, first: Member, second: Member) -> None:
        first, second = self.find(first), self.find(second)
        if first != second:
            self._parent[first] = second
