"""Reading a GraphDef from a file."""

import os
from typing import Any

from graphdiff.formats.extras import require
from graphdiff.formats.messages import message_class
from graphdiff.formats.sizes import read_whole


def read_graph_def(path: str | os.PathLike[str]) -> Any:
    """From a binary or a text file. Raises `ValueError` for one that is truncated, or of another format."""
    content, graph_def = read_whole(path), message_class("GraphDef")()
    text_format = require("google.protobuf.text_format", "formats")
    try:
        try:
            graph_def.ParseFromString(content)
        except require("google.protobuf.message", "formats").DecodeError:
            graph_def.Clear()
        if not graph_def.node:
            graph_def = text_format.Parse(content.decode(), message_class("GraphDef")(), allow_unknown_field=True)
    except (UnicodeDecodeError, text_format.ParseError, RecursionError):
        graph_def.Clear()
    if not graph_def.node or not all(node.name and node.op for node in graph_def.node):
        hint = "A SavedModel, a checkpoint or an ONNX model is not one: freeze the graph in TensorFlow first."
        raise ValueError(f"{os.fspath(path)} is truncated, or is not a GraphDef in binary or in text.\n  {hint}")
    return graph_def
