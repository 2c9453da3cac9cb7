"""The public surface: what `import *` and the `tensorflow` alias give."""

import inspect
from types import ModuleType

import pytest

import graphdiff as tf
from graphdiff.compat.alias.modules import Alias

NAMESPACES = """app compat config config.experimental config.optimizer contrib contrib.framework contrib.layers
    contrib.legacy_seq2seq contrib.metrics contrib.opt contrib.rnn contrib.slim contrib.training debugging distributed
    dtypes errors export flags gfile graph_util image initializers keras keras.activations keras.backend
    keras.initializers keras.layers keras.losses keras.regularizers layers linalg logging losses math nest nn
    nn.rnn_cell random raw_ops saved_model saved_model.loader saved_model.signature_constants saved_model.tag_constants
    signal sparse summary test train contrib.distributions contrib.graph_editor contrib.seq2seq
    contrib.slim.model_analyzer distributions io io.gfile keras.models metrics"""
SECOND_PATHS = """app.flags compat.v1 contrib.framework.nest contrib.framework.python contrib.layers.python
    contrib.slim.layers contrib.slim.nest contrib.slim.python spectral"""


def public_names(namespace, prefix=""):
    for name in namespace.__all__:
        value = getattr(namespace, name) if prefix + name != "compat.v1" else tf
        yield prefix + name, value
        if prefix + name in NAMESPACES.split():
            yield from public_names(value, f"{prefix}{name}.")


@pytest.fixture(scope="module")
def surface():
    return dict(public_names(Alias("tensorflow", tf)))


def is_ours(value):
    return str(value.__module__).startswith("graphdiff")


def test_no_module_is_public_by_accident(surface):
    modules = {path for path, value in surface.items() if isinstance(value, ModuleType)}
    assert modules == set(f"{NAMESPACES} {SECOND_PATHS}".split())


def test_no_imported_helper_is_public(surface):
    borrowed = {path for path, value in surface.items() if callable(value) and not is_ours(value)}
    assert borrowed <= {f"logging.{name}" for name in tf.logging.__all__}
    assert {"graph_util.ancestry", "raw_ops.apply_op", "saved_model.write_checkpoint"}.isdisjoint(surface)


def test_a_star_import_gives_no_module_of_the_implementation():
    names = {}
    exec("from graphdiff import *; from graphdiff.train import *; from graphdiff.summary import *", names)
    assert {"Session", "nn", "AdamOptimizer", "scalar"} <= names.keys()
    assert {"graph", "session", "ops", "optimizer", "adam", "encodings"}.isdisjoint(names)


def test_every_public_function_class_and_method_has_a_docstring(surface):
    ours = {path: value for path, value in surface.items() if callable(value) and is_ours(value)}
    missing = [path for path, value in ours.items() if not value.__doc__]
    for path, kind in ours.items():
        for name, member in inspect.getmembers(kind) if inspect.isclass(kind) else ():
            is_code = isinstance(member, property) or inspect.isfunction(member) or inspect.ismethod(member)
            if is_code and not name.startswith("_") and not inspect.getdoc(member):
                missing.append(f"{path}.{name}")
    assert missing == []
