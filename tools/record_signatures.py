"""Rewrites graphdiff/export/graphdef/signatures.json from an installed TensorFlow. Run it after adding an op.

    python tools/record_signatures.py

An op crosses to and from a GraphDef once it is listed there, so it must have TensorFlow's inputs and read its attrs.
"""

import json
import re
from pathlib import Path

import tensorflow as tf
from tensorflow.python.framework import op_def_registry

from graphdiff.export.graphdef import equivalents, expansions
from graphdiff.graph import OPS

# Ours hold Python functions, subgraphs or formats, which TensorFlow's keep elsewhere.
NEVER = {"PyFunc", "PyFuncStateless", "If", "While", "Case", "PrintV2"}


def argument(definition):
    name = definition.type_attr or definition.type_list_attr or tf.as_dtype(definition.type).name
    return f"{definition.number_attr}*{name}" if definition.number_attr else name


def attr(definition):
    value = definition.default_value
    match value.WhichOneof("value"):
        case "i" | "f" | "b" as field:
            return [definition.type, getattr(value, field)]
        case "s":
            return [definition.type, value.s.decode()]
        case "type" if value.type:
            return [definition.type, tf.as_dtype(value.type).name]
        case "list":
            return [definition.type, list(value.list.i)]
        case "shape":
            return [definition.type, None]
    return [definition.type]


def main():
    folder = Path(expansions.__file__).parent
    emitted = re.findall(r"\bt\.([A-Z]\w*)", Path(expansions.__file__).read_text())
    lines = []
    for name in sorted({*OPS, *equivalents.RENAMED, *equivalents.COMPOSED, *emitted} - NEVER):
        if (op := op_def_registry.get(name)) is not None:
            parts = [
                *([*map(argument, side)] for side in (op.input_arg, op.output_arg)),
                {x.name: attr(x) for x in op.attr},
            ]
            limited = [x for x in op.attr if x.type == "type" and x.allowed_values.list.type]
            parts.append({x.name: sorted(x.allowed_values.list.type) for x in limited})
            lines.append(f"{json.dumps(name)}: {json.dumps(parts, separators=(',', ':'))}")
    (folder / "signatures.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
