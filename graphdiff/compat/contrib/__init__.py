"""The parts of TensorFlow 1's `tf.contrib` that graphdiff has."""

from graphdiff._lazy import lazy_names

__all__: list[str] = []
__getattr__, __dir__ = lazy_names(
    globals(), {"compat.contrib": "framework layers legacy_seq2seq metrics opt rnn slim training"}
)
