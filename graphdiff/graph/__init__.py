"""Graphs, tensors and what an op's definition needs."""

from graphdiff.graph import dtypes, errors
from graphdiff.graph.build import (
    apply_op,
    constant,
    convert_matching,
    convert_to_tensor,
    create_op,
    get_static_value,
    is_tensor,
)
from graphdiff.graph.defaults import get_default_session
from graphdiff.graph.definition import OPS, HostOp, Op, TensorSpec, register_op
from graphdiff.graph.dtypes import DType, as_dtype
from graphdiff.graph.gradient_registry import GRADIENTS, NotDifferentiable, RegisterGradient, get_gradient_function
from graphdiff.graph.graph import Graph, GraphKeys
from graphdiff.graph.indexed_slices import IndexedSlices, IndexedSlicesValue
from graphdiff.graph.operation import Operation, Tensor, TensorLike
from graphdiff.graph.scopes import (
    add_to_collection,
    add_to_collections,
    control_dependencies,
    device,
    get_collection,
    get_collection_ref,
    get_default_graph,
    graph_of,
    init_scope,
    name_scope,
    reset_default_graph,
)
from graphdiff.graph.shapes import (
    Dimension,
    Dims,
    TensorShape,
    are_compatible,
    as_dims,
    broadcast_dims,
    dimension_value,
    disable_v2_tensorshape,
    enable_v2_tensorshape,
    format_dims,
    is_known,
    merge_dims,
)
