"""The names and orders of arguments that TensorFlow dropped, most of them with 1.0. Only the alias has them."""

from collections.abc import Callable
from functools import cache, wraps
from numbers import Integral
from typing import Any

import graphdiff as tf
from graphdiff.compat.namespaces import Namespace


def concat(*args: Any, **kwargs: Any) -> tf.Tensor:
    """`tf.concat`, which also takes the axis first, or as `concat_dim`."""
    if "concat_dim" in kwargs:
        kwargs["axis"] = kwargs.pop("concat_dim")
    if args and isinstance(args[0], Integral) and "axis" not in kwargs:
        values, *rest = args[1:] or [kwargs.pop("values", None)]
        return tf.concat(values, args[0], *rest, **kwargs)
    return tf.concat(*args, **kwargs)


def split(*args: Any, **kwargs: Any) -> Any:
    """`tf.split`, which also takes the axis first and the value third."""
    if len(args) == 3 and isinstance(args[0], Integral):
        args = args[::-1]
    return tf.split(*args, **kwargs)


def batch_matmul(x: Any, y: Any, adj_x: bool = False, adj_y: bool = False, name: str | None = None) -> tf.Tensor:
    """`tf.matmul`."""
    return tf.matmul(x, y, adjoint_a=adj_x, adjoint_b=adj_y, name=name)


def _with_targets(cross_entropy: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
    """Lets `labels` be called `targets`."""

    @wraps(cross_entropy)
    def function(*args: Any, **kwargs: Any) -> tf.Tensor:
        if "targets" in kwargs:
            kwargs["labels"] = kwargs.pop("targets")
        return cross_entropy(*args, **kwargs)

    return function


def _no_effect(setting: Any, *args: Any, **kwargs: Any) -> None:
    """A switch for a part of TensorFlow 2 that graphdiff does not need."""


@cache
def legacy_names() -> Namespace:
    """What the alias adds to graphdiff's names, or puts in their place."""
    return Namespace(
        "legacy",
        concat=concat,
        split=split,
        batch_matmul=batch_matmul,
        concat_v2=tf.concat,
        select=tf.where,
        pack=tf.stack,
        unpack=tf.unstack,
        mul=tf.multiply,
        sub=tf.subtract,
        neg=tf.negative,
        inv=tf.reciprocal,
        complex_abs=tf.abs,
        OpError=tf.errors.OpError,
        image_summary=tf.summary.image,
        NoGradient=tf.NotDifferentiable,
        initialize_all_tables=tf.tables_initializer,
        nn=Namespace("nn", sigmoid_cross_entropy_with_logits=_with_targets(tf.nn.sigmoid_cross_entropy_with_logits)),
        # Scripts that build graphs through `compat.v1` of TensorFlow 2 often seed them by its new name.
        random=Namespace("random", set_seed=tf.set_random_seed),
        scalar_summary=tf.summary.scalar,
        histogram_summary=tf.summary.histogram,
        merge_summary=tf.summary.merge,
        merge_all_summaries=tf.summary.merge_all,
        autograph=Namespace("autograph", set_verbosity=_no_effect),
        experimental=Namespace("experimental", output_all_intermediates=_no_effect),
        train=Namespace("train", SummaryWriter=tf.summary.FileWriter),
    )
