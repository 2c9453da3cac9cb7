"""A model in a folder, in TensorFlow's SavedModel format: `tf.saved_model`."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import graphdiff as tf
from graphdiff.compat.namespaces import Namespace
from graphdiff.export.graphdef.structure import parse_reference
from graphdiff.formats.extras import require
from graphdiff.formats.messages import message_class
from graphdiff.formats.sizes import read_whole
from graphdiff.formats.tensors import dtype_number, write_shape
from graphdiff.train.checkpoints.writing import write_checkpoint

__all__ = ["SERVING", "load", "loader", "signature_constants", "simple_save", "tag_constants"]

SERVING = "serve"
_DEFAULT_SIGNATURE = "serving_default"
_SCHEMA_VERSION = 1
_MODEL, _VARIABLES = "saved_model.pb", "variables/variables"


def simple_save(
    session: tf.Session,
    export_dir: str | os.PathLike[str],
    inputs: Mapping[str, Any],
    outputs: Mapping[str, Any],
    legacy_init_op: None = None,
) -> None:
    """Write the global variables, and the ops that `outputs` need, to a new folder. `inputs` name what is fed."""
    if legacy_init_op is not None:
        raise NotImplementedError("legacy_init_op is not supported: loading restores variables, and runs nothing")
    folder, graph = Path(export_dir), session.graph
    if folder.exists() and any(folder.iterdir()):
        raise AssertionError(f"'{folder}' already exists and is not empty: give another folder")
    model = message_class("SavedModel")(saved_model_schema_version=_SCHEMA_VERSION)
    meta = model.meta_graphs.add(meta_info_def={"tags": [SERVING]})
    signature, variables = meta.signature_def[_DEFAULT_SIGNATURE], graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)
    signature.method_name, roots = "tensorflow/serving/predict", []
    for infos, tensors in (signature.inputs, inputs), (signature.outputs, outputs):
        for key, given in tensors.items():
            tensor = graph.as_graph_element(given, allow_operation=False)
            infos[key].name, infos[key].dtype = tensor.name, dtype_number(tensor.dtype)
            write_shape(infos[key].tensor_shape, tensor.spec.shape)
            roots.append(tensor.op.name)
    for variable in variables:
        snapshot, initializer = variable.initialized_value(), variable.initializer
        record = message_class("VariableDef")(
            variable_name=variable.name,
            initializer_name=initializer.name,
            snapshot_name=snapshot.name,
            trainable=variable.trainable,
        )
        for key in [tf.GraphKeys.GLOBAL_VARIABLES] + [tf.GraphKeys.TRAINABLE_VARIABLES] * variable.trainable:
            meta.collection_def[key].bytes_list.value.append(record.SerializeToString())
        roots += [snapshot.op.name, initializer.name]
    meta.graph_def.CopyFrom(tf.graph_util.extract_sub_graph(graph, roots))
    values = session.run({variable.op.name: variable for variable in variables})
    (folder / _VARIABLES).parent.mkdir(parents=True, exist_ok=True)
    write_checkpoint(str(folder / _VARIABLES), values)
    (folder / _MODEL).write_bytes(model.SerializeToString(deterministic=True))


def _meta_graph(path: Path, tags: set[str]) -> Any:
    try:
        model = message_class("SavedModel").FromString(read_whole(path))
    except require("google.protobuf.message", "formats").DecodeError as error:
        raise OSError(f"'{path}' is not a SavedModel: {error}") from None
    if (version := model.saved_model_schema_version) > _SCHEMA_VERSION:
        raise OSError(f"'{path}' is a SavedModel of version {version}, and graphdiff reads up to {_SCHEMA_VERSION}")
    for meta in model.meta_graphs:
        if set(meta.meta_info_def.tags) == tags:
            return meta
    found = [list(meta.meta_info_def.tags) for meta in model.meta_graphs]
    raise RuntimeError(f"'{path}' has no graph with the tags {sorted(tags)}, only with {found}")


def _variable_names(meta: Any, key: str) -> list[str]:
    records = meta.collection_def[key].bytes_list.value if key in meta.collection_def else ()
    return [parse_reference(message_class("VariableDef").FromString(x).variable_name)[0] for x in records]


def load(sess: tf.Session, tags: Iterable[str], export_dir: str | os.PathLike[str], import_scope: Any = None) -> Any:
    """Add a model's variables, and the ops of its signatures, to the session's graph. Returns its MetaGraphDef."""
    meta = _meta_graph(Path(export_dir, _MODEL), set(tags))
    sides = [side for signature in meta.signature_def.values() for side in (signature.inputs, signature.outputs)]
    infos = [info for side in sides for info in side.values()]
    graph_def = tf.graph_util.extract_sub_graph(meta.graph_def, [parse_reference(info.name)[0] for info in infos])
    names = _variable_names(meta, tf.GraphKeys.GLOBAL_VARIABLES)
    trainable = set(_variable_names(meta, tf.GraphKeys.TRAINABLE_VARIABLES))
    values = {}
    if names:
        reader = tf.train.NewCheckpointReader(str(Path(export_dir, _VARIABLES)))
        values = {name: reader.get_tensor(name) for name in names}
    with sess.graph.as_default(), tf.name_scope(import_scope) as scope:
        variables = {name: tf.Variable(value, name in trainable, name=name) for name, value in values.items()}
        tf.import_graph_def(graph_def, _stand_in(graph_def, variables), name=scope)
        sess.run([variable.initializer for variable in variables.values()])
    return meta


def _stand_in(graph_def: Any, variables: Mapping[str, tf.Variable]) -> dict[str, tf.Tensor]:
    """Turn the variables' nodes into placeholders, and map those to the new variables."""
    input_map = {}
    for node in graph_def.node:
        if node.name in variables:
            variable, node.op = variables[node.name], "Placeholder"
            node.attr.clear()
            node.attr["dtype"].type = dtype_number(variable.dtype)
            input_map[f"{node.name}:0"] = variable.handle
    return input_map


loader = Namespace("saved_model.loader", load=load)
tag_constants = Namespace("saved_model.tag_constants", SERVING=SERVING, TRAINING="train")
signature_constants = Namespace("saved_model.signature_constants", DEFAULT_SERVING_SIGNATURE_DEF_KEY=_DEFAULT_SIGNATURE)
