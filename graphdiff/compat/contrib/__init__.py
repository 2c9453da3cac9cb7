"""The parts of TensorFlow 1's `tf.contrib` that graphdiff has."""

from graphdiff._lazy import lazy_names

__all__: list[str] = []
__getattr__, __dir__ = lazy_names(
    globals(),
    {
        "compat.contrib": """distributions framework graph_editor layers legacy_seq2seq metrics opt rnn seq2seq
            slim training"""
    },
)
