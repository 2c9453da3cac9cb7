"""GraphDefs as binary and text files."""

import os
from pathlib import Path
from typing import Any

from graphdiff.export.graphdef.writing import as_graph_def
from graphdiff.formats.extras import require
from graphdiff.formats.messages import OPAQUE, as_message, message_class
from graphdiff.formats.sizes import read_whole
from graphdiff.graph import Graph
from graphdiff.train.checkpoints import files

_OTHER_FORMATS = "A SavedModel, a checkpoint or an ONNX model is not one: freeze the graph in TensorFlow first."


def write_graph(graph_or_graph_def: Any, logdir: str | os.PathLike[str], name: str, as_text: bool = True) -> str:
    """Write a graph or a GraphDef to the file `name` in `logdir`, which is made if need be. Returns the file's path.

    A file that is already there stays whole until the new one is.
    """
    given = graph_or_graph_def
    graph_def = as_graph_def(given) if isinstance(given, Graph) else as_message("GraphDef", given)
    if not as_text:
        content = graph_def.SerializeToString(deterministic=True)
    elif graph_def.library.ByteSize():
        raise ValueError("a GraphDef with a library of functions cannot be written as text: pass as_text=False")
    else:
        content = require("google.protobuf.text_format", "formats").MessageToBytes(graph_def)
    path = os.path.join(logdir, name)
    with files.reporting(f"write {path}"):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        files.write(path, [content])
    return path


def read_graph_def(path: str | os.PathLike[str]) -> Any:
    """From a binary or a text file. Raises `ValueError` for one that is truncated, or of another format."""
    content = read_whole(path)
    try:
        return _from_binary(content) or _from_text(content)
    except ValueError as error:
        complaint = f"{os.fspath(path)} is truncated, or is not a GraphDef in binary or in text."
        raise ValueError(f"{complaint}\n  {error}\n  {_OTHER_FORMATS}") from None


def _from_binary(content: bytes) -> Any:
    """`None` unless it has nodes: other bytes often parse too, as fields that are unknown."""
    try:
        graph_def = message_class("GraphDef").FromString(content)
    except require("google.protobuf.message", "formats").DecodeError:
        return None
    return graph_def if graph_def.node and all(node.name and node.op for node in graph_def.node) else None


def _from_text(content: bytes) -> Any:
    try:
        graph_def = _parse(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise ValueError("It is not text in UTF-8.") from None
    except (require("google.protobuf.text_format", "formats").ParseError, RecursionError) as error:
        raise ValueError(f"As text: {str(error):.300}") from None
    if not graph_def.node:
        raise ValueError("It has no nodes.")
    return graph_def


def _parse(text: str) -> Any:
    """A misspelt field is an error. Only a file with parts that we have no names for is read leniently."""
    text_format = require("google.protobuf.text_format", "formats")
    try:
        return text_format.Parse(text, message_class("GraphDef")())
    except text_format.ParseError as error:
        if f'"tensorflow.{OPAQUE}"' not in str(error):
            raise
    return text_format.Parse(text, message_class("GraphDef")(), allow_unknown_field=True)
