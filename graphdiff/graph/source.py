"""The line of the user's program that built an op."""

import linecache
import os
import sys
from typing import NamedTuple

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class SourceLine(NamedTuple):
    filename: str
    line: int

    def __str__(self) -> str:
        text = linecache.getline(self.filename, self.line).strip()
        return f"{os.path.basename(self.filename)}:{self.line}" + (f":  {text}" if text else "")


def user_line() -> SourceLine:
    """The innermost caller outside graphdiff."""
    frame = sys._getframe(1)
    while frame.f_code.co_filename.startswith(_PACKAGE) and frame.f_back is not None:
        frame = frame.f_back
    return SourceLine(frame.f_code.co_filename, frame.f_lineno)
