"""What users can reach on the public classes. A release promises TensorFlow's members for ever."""

import pytest

import graphdiff as tf

TENSOR_LIKE = "device dtype experimental_ref graph name op ref shape"
SCATTERS = " ".join(
    f"scatter_{kind}" for kind in ["add", "max", "min", "mul", "nd_add", "nd_sub", "nd_update", "sub", "update"]
)
MEMBERS = {  # How to get one, the members that TensorFlow's has too, and those that serve the compiler or the tools.
    "Graph": (
        tf.Graph,
        """add_to_collection add_to_collections as_default as_graph_def as_graph_element clear_collection collections
        colocate_with control_dependencies device finalize finalized get_all_collection_keys get_collection
        get_collection_ref get_name_scope get_operation_by_name get_operations get_tensor_by_name gradient_override_map
        is_feedable is_fetchable name_scope prevent_feeding seed unique_name version""",
        "builder",
    ),
    "Operation": (
        tf.no_op,
        "control_inputs device get_attr graph inputs name node_def outputs run type values",
        "attrs block blocks definition derivative_order forward_op gradient_type index source",
    ),
    "Tensor": (lambda: tf.constant(1), f"{TENSOR_LIKE} consumers eval get_shape ndim set_shape value_index", "spec"),
    "Variable": (
        lambda: tf.Variable(1),
        f"""{TENSOR_LIKE} {SCATTERS} aggregation assign assign_add assign_sub constraint eval get_shape handle
        initial_value initialized_value initializer load read_value set_shape sparse_read synchronization trainable
        value""",
        "",
    ),
    "DType": (
        lambda: tf.float32,
        """as_numpy_dtype base_dtype is_bool is_compatible_with is_complex is_floating is_integer is_numeric
        is_unsigned max min name real_dtype size""",
        "depth kind numpy",
    ),
    "TensorArray": (
        lambda: tf.TensorArray(tf.float32, 1),
        """close concat dtype dynamic_size element_shape flow gather identity read scatter size split stack unstack
        write""",
        "",
    ),
}


@pytest.mark.parametrize("kind", MEMBERS)
def test_no_member_is_public_by_accident(kind):
    make, tensorflows, own = MEMBERS[kind]
    assert {name for name in dir(make()) if not name.startswith("_")} == {*tensorflows.split(), *own.split()}
