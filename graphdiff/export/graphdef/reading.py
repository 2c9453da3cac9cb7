"""Adding the nodes of a GraphDef to a graph."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from graphdiff.export.graphdef.equivalents import COMPOSED, RENAMED, SECOND_OUTPUTS
from graphdiff.export.graphdef.files import read_graph_def
from graphdiff.export.graphdef.signatures import OWN_ATTRS, Signature, read_attr, signatures
from graphdiff.export.refusals import refusal
from graphdiff.formats.messages import as_message
from graphdiff.graph import (
    OPS,
    Graph,
    Operation,
    Tensor,
    TensorShape,
    as_dims,
    convert_to_tensor,
    create_op,
    get_default_graph,
)
from graphdiff.graph.definition import as_outputs

_REFERENCE = re.compile(r"(\^?)([^:]+)(?::(\d+))?")
_UNSUPPORTED_FLAGS = {"Truncate": True, "update_slots": False}
_FIRST_WITH_SCALAR_PLACEHOLDERS = 22
"""Before this version of the format, a placeholder with an empty shape took any shape."""

Reference = tuple[str, int | None]
"""A node's name and one of its outputs, or `None` for a control edge."""


def import_graph_def(
    graph_def: Any,
    input_map: Mapping[str, Any] | None = None,
    return_elements: Iterable[str] | None = None,
    name: str | None = None,
) -> list[Any] | None:
    """Add the nodes of a GraphDef, or of the binary or text file at a path, to the default graph.

    Their names get the prefix `name`, which is "import" by default. `input_map` replaces tensors, by name, with those
    of the default graph. `return_elements` names tensors and ops to return. Ops that graphdiff lacks are refused in one
    `ValueError`, before any node is added.
    """
    is_path = isinstance(graph_def, str | os.PathLike)
    graph_def = read_graph_def(graph_def) if is_path else as_message("GraphDef", graph_def)
    if not isinstance(input_map, Mapping | None) or not all(isinstance(key, str) for key in input_map or ()):
        raise TypeError("input_map must be a dict from the names of tensors to tensors")
    wanted = list(return_elements or ())
    if isinstance(return_elements, str) or not all(isinstance(element, str) for element in wanted):
        raise TypeError("return_elements must be a list of names")
    nodes = index_nodes(graph_def)
    faults = [(x.op, why, f"Node {x.name!r}") for x in graph_def.node if (why := _obstacle(x))]
    if faults:
        raise refusal("these ops of the GraphDef cannot be imported:", faults)
    for argument, names in ("input_map", input_map or ()), ("return_elements", wanted):
        if missing := [text for text in names if parse_reference(text)[0] not in nodes]:
            raise ValueError(f"{argument} names {missing}, which the GraphDef does not have")
    order = needed_nodes(nodes, nodes)

    graph = get_default_graph()
    with graph.name_scope("import" if name is None else name or _present_scope(graph)) as prefix:
        importer = _Importer(graph, prefix, nodes, input_map or {}, graph_def.versions.producer)
        for node in order:
            importer.add(node)
        elements = [importer.tensor(parse_reference(text)) if ":" in text else importer.ops[text] for text in wanted]
    return None if return_elements is None else elements


def _present_scope(graph: Graph) -> str:
    return graph.get_name_scope() and f"{graph.get_name_scope()}/"


def parse_reference(text: str) -> Reference:
    match = _REFERENCE.fullmatch(text)
    if match is None:
        raise ValueError(f"{text!r} does not name a tensor or a node")
    return match[2], None if match[1] else int(match[3] or 0)


def index_nodes(graph_def: Any) -> dict[str, Any]:
    if not graph_def.node and graph_def.ByteSize() > graph_def.versions.ByteSize() + 4:
        raise ValueError("the GraphDef has no nodes but is not empty: it was parsed from a file of another format")
    nodes: dict[str, Any] = {}
    for node in graph_def.node:
        if not node.name or not node.op or node.name in nodes:
            raise ValueError(
                f"the GraphDef is damaged: each node needs an op and a name of its own, unlike {node.name!r}"
            )
        nodes[node.name] = node
    return nodes


def needed_nodes(nodes: Mapping[str, Any], roots: Iterable[str], allow_cycles: bool = False) -> list[Any]:
    """The roots and all that they need, each after its inputs and otherwise in the roots' order."""
    done: dict[str, Any] = {}
    entered: set[str] = set()
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        name, is_ready = pending.pop()
        if is_ready:
            done[name] = nodes[name]
        elif name not in entered:
            entered.add(name)
            inputs = [parse_reference(text)[0] for text in reversed(nodes[name].input)]
            if missing := [other for other in inputs if other not in nodes]:
                raise ValueError(
                    f"the GraphDef is truncated or damaged: node {name!r} reads {missing[0]!r}, which it lacks"
                )
            pending += [(name, True), *((other, False) for other in inputs)]
        elif name not in done and not allow_cycles:
            raise ValueError(f"the GraphDef has a cycle through node {name!r}")
    return list(done.values())


def _obstacle(node: Any) -> str:
    if node.op not in signatures() or not (node.op in COMPOSED or RENAMED.get(node.op, node.op) in OPS):
        return "graphdiff has no such op"
    for name, value in _UNSUPPORTED_FLAGS.items():
        if name in node.attr and node.attr[name].b == value:
            return f"{name}={value} is not supported"
    for name, (kind, *_) in signatures()[node.op].attrs.items():
        if kind in ("type", "list(type)") and name in node.attr:
            try:
                read_attr(node.attr[name], kind)
            except (TypeError, ValueError) as error:
                return str(error)
    return ""


class _Importer:
    def __init__(
        self, graph: Graph, prefix: str, names: Collection[str], input_map: Mapping[str, Any], version: int
    ) -> None:
        self._graph, self._version = graph, version
        self.ops: dict[str, Operation] = {}
        self._replacements = {parse_reference(text): x for text, x in input_map.items()}
        self._tensors: dict[Reference, Tensor] = {}
        # All are reserved first. A name keeps its spelling even if another differs from it only in case.
        taken = {op.name for op in graph.get_operations()}
        self._names = {name: prefix + name for name in names}
        for name in sorted(names, key=lambda name: prefix + name in taken):
            unique = graph.unique_name(name)
            self._names[name] = unique if prefix + name in taken else prefix + name

    def add(self, node: Any) -> None:
        graph, references = self._graph, [parse_reference(text) for text in node.input]
        waits = [self._replacements.get(x, self.ops[x[0]]) for x in references if x[1] is None]
        override = node.attr["_gradient_op_type"].s.decode() if "_gradient_op_type" in node.attr else None
        try:
            inputs = [self._input(reference) for reference in references if reference[1] is not None]
            with (
                graph.control_dependencies(waits),
                graph.device(node.device),
                graph.gradient_override_map({node.op: override} if override else {}),
            ):
                op = self._build(node, inputs, f"{self._names[node.name]}/")
        except (TypeError, ValueError, LookupError, AttributeError) as error:
            raise ValueError(f"cannot import node {node.name!r} ({node.op}): {error}") from error
        self.ops[node.name] = op
        self._tensors.update(((node.name, y.value_index), y) for y in op.outputs)

    def _build(self, node: Any, inputs: list[Tensor], name: str) -> Operation:
        signature = signatures()[node.op]
        attrs = self._attrs(node, signature, inputs)
        with self._graph.name_scope(name):
            outputs = as_outputs(COMPOSED[node.op](*inputs, **attrs)) if node.op in COMPOSED else []
        if not outputs:
            op_type = RENAMED.get(node.op, node.op)
            return create_op(op_type, inputs, name, **OWN_ATTRS.get(op_type, {}) | attrs)
        if isinstance(outputs[0], Operation):
            with self._graph.control_dependencies(outputs):
                return create_op("NoOp", name=name)
        return create_op("Identity" if len(outputs) == 1 else "IdentityN", outputs, name)

    def _attrs(self, node: Any, signature: Signature, inputs: list[Tensor]) -> dict[str, Any]:
        """Without the dtypes of the inputs, which the inputs carry."""
        arguments = [inputs[0].dtype.name if x == "resource" and inputs else x for x in signature.inputs]
        decided = signature.bind(arguments, [x.dtype for x in inputs])
        given = {
            name: read_attr(node.attr[name], kind) for name, (kind, *_) in signature.attrs.items() if name in node.attr
        }
        if wrong := [name for name in decided if given.get(name, decided[name]) != decided[name]]:
            raise ValueError(f"its attr {wrong[0]} is {given[wrong[0]]!r}, but its inputs need {decided[wrong[0]]!r}")
        attrs = signature.defaults | given
        if missing := sorted(signature.attrs.keys() - attrs.keys() - decided.keys()):
            raise ValueError(f"it lacks the attr {missing[0]!r}")
        if node.op == "Placeholder" and 0 < self._version < _FIRST_WITH_SCALAR_PLACEHOLDERS and attrs["shape"] == ():
            attrs["shape"] = TensorShape(None)
        if node.op == "RandomUniformInt":
            attrs["dtype"] = decided["Tout"]
        if node.op == "EnsureShape":
            attrs["shape"] = as_dims(attrs["shape"])
        if node.op == "Const" and attrs["value"].dtype != attrs["dtype"].numpy:
            raise ValueError(f"its value is not of its dtype, {attrs['dtype'].name}")
        if node.op in ("VariableV2", "VarHandleOp") and not attrs["shape"].is_fully_defined():
            raise ValueError("a variable needs a fully known shape")
        kept = {name: decided[name] for name in ("N", "SrcT") if name in decided}
        return {name: value for name, value in attrs.items() if name not in decided} | kept

    def _input(self, reference: Reference) -> Tensor:
        tensor = self.tensor(reference)
        if reference not in self._replacements:
            return tensor
        replacement = self._replacements[reference] = convert_to_tensor(self._replacements[reference], tensor.dtype)
        return replacement

    def tensor(self, reference: Reference) -> Tensor:
        op = self.ops[reference[0]]
        if reference not in self._tensors:
            if reference[1] != 1 or op.type not in SECOND_OUTPUTS:
                raise ValueError(f"{op} has no output {reference[1]} here")
            with self._graph.name_scope(f"{op.name}/"):
                self._tensors[reference] = SECOND_OUTPUTS[op.type](op)
        return self._tensors[reference]
