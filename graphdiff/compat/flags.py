"""Command-line flags: `tf.flags`. The first read of one parses `sys.argv`, and skips arguments that are not flags."""

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

__all__ = ["FLAGS", "DEFINE_bool", "DEFINE_boolean", "DEFINE_enum", "DEFINE_float", "DEFINE_integer", "DEFINE_list"]
__all__ += ["DEFINE_string", "DuplicateFlagError", "Error", "IllegalFlagValueError", "mark_flag_as_required"]
__all__ += ["Flag", "FlagValues"]

_TRUTH = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


class Error(Exception):
    """Something is wrong with a flag."""


class DuplicateFlagError(Error):
    """A flag was defined twice."""


class IllegalFlagValueError(Error):
    """A flag has a value that it cannot take, or lacks one that it needs."""


class Flag:
    """What `FLAGS[name]` gives. `present` counts the times that it was on the command line."""

    def __init__(self, name: str, default: Any, help: str, convert: Callable[[Any], Any]) -> None:
        self.name, self.help, self._convert, self.present, self.required = name, help, convert, 0, False
        self.boolean = convert is _boolean
        self.value = self.default = None if default is None else self._converted(default)

    def _converted(self, value: Any) -> Any:
        try:
            return self._convert(value)
        except (TypeError, ValueError) as error:
            raise IllegalFlagValueError(f"flag --{self.name}={value}: {error}") from None

    def parse(self, text: str) -> None:
        """Take a value as the command line spells it."""
        self.value, self.present = self._converted(text), self.present + 1


class FlagValues:
    """The flags' values, as attributes."""

    _flags: dict[str, Flag]
    _parsed: list[bool]

    def __init__(self) -> None:
        vars(self).update(_flags={}, _parsed=[])
        vars(self)["__flags"] = self._flags  # Where old programs look for them all.

    def __call__(self, argv: Sequence[str], known_only: bool = False) -> list[str]:
        """Parse a command line, and return the program's name and the other arguments."""
        others, arguments = list(argv[:1]), iter(argv[1:])
        for argument in arguments:
            name, equals, text = argument.lstrip("-").partition("=")
            flag, negated = self._flags.get(name), self._flags.get(name.removeprefix("no"))
            if argument == "--":
                others += arguments
            elif not argument.startswith("-") or not name:
                others.append(argument)
            elif flag is not None:
                given = text if equals else "true" if flag.boolean else next(arguments, None)
                if given is None:
                    raise IllegalFlagValueError(f"flag --{name} needs a value")
                flag.parse(given)
            elif negated is not None and negated.boolean and not equals:
                negated.parse("false")
            elif known_only:
                others.append(argument)
            else:
                raise Error(f"unknown flag {argument}")
        self.mark_as_parsed()
        if missing := [name for name, flag in self._flags.items() if flag.required and flag.value is None]:
            raise IllegalFlagValueError(f"flag --{missing[0]} must be given")
        return others

    def is_parsed(self) -> bool:
        """Whether a command line has been parsed."""
        return bool(self._parsed)

    def mark_as_parsed(self) -> None:
        """Keep the present values, and do not look at `sys.argv`."""
        self._parsed[:] = [True]

    def _parse_flags(self) -> None:
        if not self.is_parsed():
            self(sys.argv, known_only=True)

    def flag_values_dict(self) -> dict[str, Any]:
        """The value of each flag."""
        return {name: getattr(self, name) for name in self}

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("_flags", ()):
            raise AttributeError(f"no flag is defined as {name!r}")
        self._parse_flags()
        return self._flags[name].value

    def __setattr__(self, name: str, value: Any) -> None:
        self._flags.setdefault(name, Flag(name, None, "", str)).value = value

    def __delattr__(self, name: str) -> None:
        del self._flags[name]

    def __getitem__(self, name: str) -> Flag:
        return self._flags[name]

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._flags))

    def __dir__(self) -> list[str]:
        return sorted(self._flags)

    def __str__(self) -> str:
        return "\n".join(f"  --{x.name}: {x.help} (default: {x.default!r})" for x in self._flags.values())


FLAGS: Any = FlagValues()


def _boolean(value: Any) -> bool:
    if str(value).lower() not in _TRUTH:
        raise ValueError("expected true or false")
    return _TRUTH[str(value).lower()]


def _integer(value: Any) -> int:
    if isinstance(value, str):
        return int(value, 0 if value[:2] in ("0x", "0o") else 10)
    if not float(value).is_integer():
        raise ValueError("expected an integer")
    return int(value)


def _list(value: Any) -> list[Any]:
    return [part.strip() for part in value.split(",") if value] if isinstance(value, str) else list(value)


def _define(name: str, default: Any, help: str, convert: Callable[[Any], Any]) -> None:
    if name in FLAGS:
        raise DuplicateFlagError(f"the flag {name!r} is defined twice")
    FLAGS._flags[name] = Flag(name, default, help, convert)


def _definer(convert: Callable[[Any], Any], kind: str) -> Callable[..., None]:
    def define(name: str, default: Any, help: str = "") -> None:
        _define(name, default, help, convert)

    define.__doc__ = f"Define a flag whose value is {kind}."
    return define


DEFINE_string, DEFINE_list = _definer(str, "a string"), _definer(_list, "a list, given with commas")
DEFINE_integer, DEFINE_float = _definer(_integer, "an integer"), _definer(float, "a float")
DEFINE_bool = DEFINE_boolean = _definer(_boolean, "set by `--name`, `--noname` or `--name=false`")


def DEFINE_enum(name: str, default: str | None, enum_values: Sequence[str], help: str = "") -> None:
    """Define a flag whose value is one of some strings."""

    def member(value: str) -> str:
        if value not in enum_values:
            raise ValueError(f"expected one of {', '.join(enum_values)}")
        return value

    _define(name, default, help, member)


def mark_flag_as_required(flag_name: str) -> None:
    """Make parsing fail if the flag is left at `None`."""
    FLAGS[flag_name].required = True
