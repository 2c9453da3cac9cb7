"""Adding the nodes of a GraphDef to a graph."""

import os
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from graphdiff.export.graphdef.equivalents import COMPOSED, RENAMED, SECOND_OUTPUTS
from graphdiff.export.graphdef.files import read_graph_def
from graphdiff.export.graphdef.signatures import OWN_ATTRS, Signature, signatures
from graphdiff.export.graphdef.structure import Reference, check_version, index_nodes, needed_nodes, parse_reference
from graphdiff.export.refusals import refusal
from graphdiff.formats.attrs import read_attr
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

_UNSUPPORTED_FLAGS = {"Truncate": True, "update_slots": False}
_FIRST_WITH_SCALAR_PLACEHOLDERS = 22
"""Before this version of the format, a placeholder with an empty shape took any shape."""


def import_graph_def(
    graph_def: Any,
    input_map: Mapping[str, Any] | None = None,
    return_elements: Iterable[str] | None = None,
    name: str | None = None,
    op_dict: Any = None,
    producer_op_list: Any = None,
) -> list[Any] | None:
    """Add the nodes of a GraphDef, or of the binary or text file at a path, to the default graph.

    Their names get the prefix `name`, which is "import" by default. `input_map` replaces tensors, by name, with those
    of the default graph. `return_elements` names tensors and ops to return. Ops that graphdiff lacks are refused in one
    `ValueError`, before any node is added. `op_dict` and `producer_op_list` change nothing: attrs that are newer than
    graphdiff are always dropped.
    """
    is_path = isinstance(graph_def, str | os.PathLike)
    graph_def = read_graph_def(graph_def) if is_path else as_message("GraphDef", graph_def)
    if not isinstance(input_map, Mapping | None) or not all(isinstance(key, str) for key in input_map or ()):
        raise TypeError("input_map must be a dict from the names of tensors to tensors")
    wanted = list(return_elements or ())
    if isinstance(return_elements, str) or not all(isinstance(element, str) for element in wanted):
        raise TypeError("return_elements must be a list of names")
    check_version(graph_def)
    nodes = index_nodes(graph_def)
    if faults := [(x.op, why, f"Node {x.name!r}") for x in graph_def.node if (why := _obstacle(x))]:
        raise refusal("these ops of the GraphDef cannot be imported:", faults)
    if missing := [text for text in input_map or () if parse_reference(text)[0] not in nodes]:
        raise ValueError(f"input_map names {missing}, which the GraphDef does not have")
    if missing := [text for text in wanted if text.partition(":")[0] not in nodes]:
        raise ValueError(f"return_elements names {missing}, which the GraphDef does not have")
    order = needed_nodes(nodes, nodes)

    graph = get_default_graph()
    with graph.name_scope("import" if name is None else name) as prefix:
        importer = _Importer(graph, prefix, nodes, input_map or {}, graph_def.versions.producer)
        for node in order:
            importer.add(node)
        importer.check_input_map()
        elements = [importer.tensor(parse_reference(text)) if ":" in text else importer.ops[text] for text in wanted]
    return None if return_elements is None else elements


def _obstacle(node: Any) -> str:
    """Why a node cannot be imported, or nothing."""
    if node.op not in signatures() or not (node.op in COMPOSED or RENAMED.get(node.op, node.op) in OPS):
        return "graphdiff has no such op"
    for name, value in _UNSUPPORTED_FLAGS.items():
        if name in node.attr and node.attr[name].b == value:
            return f"{name}={value} is not supported"
    for name, kind in signatures()[node.op].kinds.items():
        if kind in ("type", "list(type)") and name in node.attr:
            try:
                read_attr(node.attr[name], kind)
            except (TypeError, ValueError) as error:
                return str(error)
    return ""


class _Importer:
    """Adds nodes to a graph, each after its inputs. `ops` has what each became, by its name in the GraphDef."""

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
            inputs = [self.tensor(reference) for reference in references if reference[1] is not None]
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
            if op_type in signatures():  # Attrs that belong to the other name would bar the op from an export.
                attrs = {key: x for key, x in attrs.items() if key in signatures()[op_type].kinds or key == "dtype"}
            return create_op(op_type, inputs, name, **OWN_ATTRS.get(op_type, {}) | attrs)
        if isinstance(outputs[0], Operation):
            with self._graph.control_dependencies(outputs):
                return create_op("NoOp", name=name)
        return create_op("Identity" if len(outputs) == 1 else "IdentityN", outputs, name)

    def _attrs(self, node: Any, signature: Signature, inputs: list[Tensor]) -> dict[str, Any]:
        """Without the dtypes of the inputs, which the inputs carry."""
        arguments = [inputs[0].dtype.name if x == "resource" and inputs else x for x in signature.inputs]
        decided = signature.bind(arguments, [x.dtype for x in inputs])
        given = {name: read_attr(node.attr[name], kind) for name, kind in signature.kinds.items() if name in node.attr}
        if wrong := [name for name in decided if given.get(name, decided[name]) != decided[name]]:
            raise ValueError(f"its attr {wrong[0]} is {given[wrong[0]]!r}, but its inputs need {decided[wrong[0]]!r}")
        attrs = signature.defaults | given
        if missing := sorted(signature.kinds.keys() - attrs.keys() - decided.keys()):
            raise ValueError(f"it lacks the attr {missing[0]!r}")
        self._adapt(node.op, attrs, decided)
        kept = {name: decided[name] for name in ("N", "SrcT") if name in decided}
        return {name: value for name, value in attrs.items() if name not in decided} | kept

    def _adapt(self, op_type: str, attrs: dict[str, Any], decided: Mapping[str, Any]) -> None:
        """Restate or check the attrs of the few ops whose own rules do not."""
        if op_type == "Placeholder" and 0 < self._version < _FIRST_WITH_SCALAR_PLACEHOLDERS and attrs["shape"] == ():
            attrs["shape"] = TensorShape(None)
        if op_type == "RandomUniformInt":
            attrs["dtype"] = decided["Tout"]
        if op_type == "EnsureShape":
            attrs["shape"] = as_dims(attrs["shape"])
        if op_type == "Const" and attrs["value"].dtype != attrs["dtype"].numpy:
            raise ValueError(f"its value is not of its dtype, {attrs['dtype'].name}")
        if op_type in ("VariableV2", "VarHandleOp") and not attrs["shape"].is_fully_defined():
            raise ValueError("a variable needs a fully known shape")

    def check_input_map(self) -> None:
        """Raise `ValueError` if it names an output that a node lacks."""
        for reference in self._replacements:
            if reference[1] is not None:
                self._output(reference)

    def tensor(self, reference: Reference) -> Tensor:
        """A node's output, or what `input_map` puts in its place."""
        tensor = self._output(reference)
        if reference not in self._replacements:
            return tensor
        replacement = self._replacements[reference] = convert_to_tensor(self._replacements[reference], tensor.dtype)
        return replacement

    def _output(self, reference: Reference) -> Tensor:
        op = self.ops[reference[0]]
        if reference not in self._tensors:
            if reference[1] != 1 or op.type not in SECOND_OUTPUTS:
                raise ValueError(f"{op} has no output {reference[1]} here")
            with self._graph.name_scope(f"{op.name}/"):
                self._tensors[reference] = SECOND_OUTPUTS[op.type](op)
        return self._tensors[reference]
