"""A script's entry point: `tf.app`."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from graphdiff.compat import flags

__all__ = ["flags", "run"]


def run(main: Callable[[list[str]], Any] | None = None, argv: Sequence[str] | None = None) -> NoReturn:
    """Parse the flags, call `main` (by default the script's) with the other arguments, and exit with its result."""
    argv = sys.argv if argv is None else argv
    if {"-h", "--help", "--helpfull"} & set(argv) - {f"-{name}" for name in flags.FLAGS}:
        print(flags.FLAGS)
        sys.exit()
    try:
        others = flags.FLAGS(argv, known_only=True)
    except flags.Error as error:
        sys.exit(f"{error}\nPass --help to list the flags.")
    sys.exit((main or sys.modules["__main__"].main)(others))
