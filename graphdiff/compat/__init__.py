"""What only TensorFlow programs need: the `tensorflow` alias, layers, flags and `contrib`. Also `tf.compat`."""

import sys
from typing import Any

from graphdiff._lazy import lazy_names

v1: Any = sys.modules["graphdiff"]

__all__ = ["as_bytes", "as_str", "as_text", "v1"]
__getattr__, __dir__ = lazy_names(globals(), {"compat.alias.modules": "install"})


def as_bytes(bytes_or_text: str | bytes | bytearray, encoding: str = "utf-8") -> bytes:
    """Text encoded, or bytes as they are."""
    return bytes_or_text.encode(encoding) if isinstance(bytes_or_text, str) else _binary(bytes_or_text)


def as_text(bytes_or_text: str | bytes, encoding: str = "utf-8") -> str:
    """Bytes decoded, or text as it is."""
    return bytes_or_text if isinstance(bytes_or_text, str) else _binary(bytes_or_text).decode(encoding)


as_str = as_text


def _binary(value: Any) -> bytes:
    if not isinstance(value, bytes | bytearray):
        raise TypeError(f"expected bytes or a string, not {value!r}")
    return bytes(value)
