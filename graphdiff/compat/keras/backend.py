"""The default floating type: `tf.keras.backend`."""

_settings = {"floatx": "float32"}


def floatx() -> str:
    """The dtype of the variables of a layer that has neither a dtype nor an input yet."""
    return _settings["floatx"]


def set_floatx(value: str) -> None:
    """Set `floatx` to "float16", "float32" or "float64"."""
    if value not in ("float16", "float32", "float64"):
        raise ValueError(f"floatx must be 'float16', 'float32' or 'float64', not {value!r}")
    _settings["floatx"] = str(value)


def epsilon() -> float:
    """What the losses keep divisors and probabilities away from zero by."""
    return 1e-7
