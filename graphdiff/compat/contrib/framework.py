"""Default arguments by scope, and lists of variables: `tf.contrib.framework`."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any

import graphdiff as tf
from graphdiff import nest
from graphdiff.compat.namespaces import Namespace
from graphdiff.train import get_global_step, get_or_create_global_step, list_variables, load_checkpoint, load_variable

__all__ = ["add_arg_scope", "arg_scope", "get_global_step", "get_model_variables", "get_or_create_global_step"]
__all__ += ["get_trainable_variables", "get_variables", "get_variables_to_restore", "list_variables"]
__all__ += ["load_checkpoint", "load_variable", "nest", "python"]

_defaults: ContextVar[dict[Any, dict[str, Any]]] = ContextVar("arg_scope")


@contextmanager
def arg_scope(list_ops_or_scope: Any, **kwargs: Any) -> Iterator[dict[Any, dict[str, Any]]]:
    """Give default keywords to functions that have `add_arg_scope`, or enter again a scope that this yielded."""
    if isinstance(list_ops_or_scope, dict):
        if kwargs:
            raise ValueError("a scope that is entered again takes no keywords")
        scope = dict(list_ops_or_scope)
    else:
        scope = dict(_defaults.get({}))
        for function in list_ops_or_scope:
            if not hasattr(function, "_takes_arg_scope"):
                raise ValueError(f"{function!r} is not decorated with add_arg_scope")
            scope[function] = scope.get(function, {}) | kwargs
    token = _defaults.set(scope)
    try:
        yield scope
    finally:
        _defaults.reset(token)


def add_arg_scope(func: Callable[..., Any]) -> Callable[..., Any]:
    """Let `arg_scope` supply a function's keywords."""

    @wraps(func)
    def scoped(*args: Any, **kwargs: Any) -> Any:
        return func(*args, **_defaults.get({}).get(scoped, {}) | kwargs)

    vars(scoped)["_takes_arg_scope"] = True
    return scoped


def get_variables(scope: Any = None, suffix: str | None = None, collection: str = "variables") -> list[tf.Variable]:
    """The variables of a collection whose names start with `scope` and end with `suffix`."""
    found = tf.get_collection(collection, getattr(scope, "name", scope))
    return [x for x in found if suffix is None or re.search(suffix if ":" in suffix else f"{suffix}:", x.name)]


def get_trainable_variables(scope: Any = None, suffix: str | None = None) -> list[tf.Variable]:
    """`get_variables`, among the trainable ones."""
    return get_variables(scope, suffix, tf.GraphKeys.TRAINABLE_VARIABLES)


def get_model_variables(scope: Any = None, suffix: str | None = None) -> list[tf.Variable]:
    """`get_variables`, among those that `contrib.layers` made."""
    return get_variables(scope, suffix, tf.GraphKeys.MODEL_VARIABLES)


def get_variables_to_restore(include: Any = None, exclude: Any = None) -> list[tf.Variable]:
    """The variables under the scopes in the list `include`, or all, less those under the scopes in `exclude`."""
    if isinstance(include, str) or isinstance(exclude, str):
        raise TypeError("include and exclude must be lists of scopes")
    excluded = {variable for scope in exclude or () for variable in get_variables(scope)}
    included = [variable for scope in ([None] if include is None else include) for variable in get_variables(scope)]
    return [variable for variable in included if variable not in excluded]


python = Namespace("contrib.framework.python", ops=Namespace("ops", add_arg_scope=add_arg_scope, arg_scope=arg_scope))
