"""Each thread's default graph and default session."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")


class _Stacks(threading.local):
    def __init__(self) -> None:
        self.graphs: list[Any] = []
        self.sessions: list[Any] = []


stacks = _Stacks()


@contextmanager
def pushed(stack: list[Any], item: T) -> Iterator[T]:
    stack.append(item)
    try:
        yield item
    finally:
        # Interactive sessions close in any order, so the item may not be on top.
        del stack[max(index for index, other in enumerate(stack) if other is item)]


def get_default_session() -> Any:
    """The innermost session that is the default in this thread, or `None`."""
    return stacks.sessions[-1] if stacks.sessions else None


def session_or_default(session: Any) -> Any:
    session = session or get_default_session()
    if session is None:
        raise ValueError("there is no default session: pass session=, or use `with session.as_default():`")
    return session
