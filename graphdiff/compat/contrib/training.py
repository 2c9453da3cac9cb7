"""`tf.contrib.training`."""

import json
import re
from collections.abc import Mapping
from typing import Any, Self

__all__ = ["HParams"]

_ASSIGNMENT = re.compile(r"\s*([\w.]+)\s*=\s*(\[[^\]]*\]|[^,\[]*)(?:,|$)")
_TRUTH = {"true": True, "1": True, "false": False, "0": False}


class HParams:
    """Hyperparameters as attributes. Each keeps the type of its first value."""

    def __init__(self, **kwargs: Any) -> None:
        self._kinds: dict[str, type] = {}
        for name, value in kwargs.items():
            self.add_hparam(name, value)

    def add_hparam(self, name: str, value: Any) -> None:
        """Add one."""
        if getattr(self, name, None) is not None:
            raise ValueError(f"the name {name!r} is taken")
        self._kinds[name] = type(value[0] if isinstance(value, list | tuple) and value else value)
        setattr(self, name, value)

    def del_hparam(self, name: str) -> None:
        """Remove one, if it is there."""
        if self._kinds.pop(name, None):
            delattr(self, name)

    def set_hparam(self, name: str, value: Any) -> None:
        """Change one. An integer may stand for a float."""
        kind, is_list = self._kinds[name], isinstance(getattr(self, name), list | tuple)
        if is_list != isinstance(value, list | tuple):
            raise ValueError(f"{name} takes {'a list' if is_list else 'one value'}, not {value!r}")
        items = [float(x) if kind is float and type(x) is int else x for x in (value if is_list else [value])]
        if kind in (bool, int, float, str) and not all(isinstance(x, kind) for x in items):
            raise ValueError(f"{name} takes {kind.__name__}, not {value!r}")
        setattr(self, name, items if is_list else items[0])

    def override_from_dict(self, values_dict: Mapping[str, Any]) -> Self:
        """Change several."""
        for name, value in values_dict.items():
            self.set_hparam(name, value)
        return self

    def parse(self, values: str) -> Self:
        """Change several from text such as `rate=0.1,sizes=[2,3]`."""
        if _ASSIGNMENT.sub("", values).strip():
            raise ValueError(f"expected name=value pairs between commas, not {values!r}")
        for name, text in _ASSIGNMENT.findall(values):
            if name not in self:
                raise ValueError(f"there is no hyperparameter {name!r}")
            kind = self._kinds[name]
            convert = (lambda x: _TRUTH.get(x.lower(), x)) if kind is bool else kind
            items = [convert(x.strip()) for x in text.strip("[]").split(",") if text != "[]"]
            self.set_hparam(name, items if text.startswith("[") else items[0])
        return self

    def parse_json(self, values_json: str) -> Self:
        """Change several from a JSON object."""
        return self.override_from_dict(json.loads(values_json))

    def values(self) -> dict[str, Any]:
        """All of them."""
        return {name: getattr(self, name) for name in self._kinds}

    def to_json(self, indent: int | None = None, separators: Any = None, sort_keys: bool = False) -> str:
        """All of them, as a JSON object."""
        return json.dumps(self.values(), indent=indent, separators=separators, sort_keys=sort_keys)

    def get(self, key: str, default: Any = None) -> Any:
        """One, or `default`."""
        return self.values().get(key, default)

    def __contains__(self, key: str) -> bool:
        return key in self._kinds

    def __repr__(self) -> str:
        return f"HParams({sorted(self.values().items())})"
