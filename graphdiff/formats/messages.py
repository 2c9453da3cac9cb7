"""Classes for the protocol buffers of TensorFlow's formats, built on first use from the fields that matter here.

Other fields survive parsing and serialising. The classes have a pool of their own, so TensorFlow can be loaded too.
"""

from functools import cache
from typing import Any

from graphdiff.formats.extras import require

DATA_TYPES = """INVALID FLOAT DOUBLE INT32 UINT8 INT16 INT8 STRING COMPLEX64 INT64 BOOL QINT8 QUINT8 QINT32 BFLOAT16
QINT16 QUINT16 UINT16 COMPLEX128 HALF RESOURCE VARIANT UINT32 UINT64""".split()  # noqa: SIM905
"""In order of their numbers."""
REFERENCE_OFFSET = 100
"""What a type's number grows by when it refers to a variable."""
OPAQUE = "Opaque"
"""Stands for the messages that nothing here looks into: functions, debugging records and resources."""

# Each field is "type name number". A type with * is repeated, and those with | exclude one another.
_FIELDS = {
    OPAQUE: "",
    "GraphDef": "*NodeDef node 1, Opaque library 2, int32 version 3, VersionDef versions 4, Opaque debug_info 5",
    "VersionDef": "int32 producer 1, int32 min_consumer 2, *int32 bad_consumers 3",
    "NodeDef": """string name 1, string op 2, *string input 3, string device 4, *NodeDef.AttrEntry attr 5,
        Opaque experimental_debug_info 6, Opaque experimental_type 7""",
    "NodeDef.AttrEntry": "string key 1, AttrValue value 2",
    "AttrValue": """|AttrValue.ListValue list 1, |bytes s 2, |int64 i 3, |float f 4, |bool b 5, |DataType type 6,
        |TensorShapeProto shape 7, |TensorProto tensor 8, |Opaque func 10""",
    "AttrValue.ListValue": """*bytes s 2, *int64 i 3, *float f 4, *bool b 5, *DataType type 6,
        *TensorShapeProto shape 7, *TensorProto tensor 8, *Opaque func 9""",
    "TensorShapeProto": "*TensorShapeProto.Dim dim 2, bool unknown_rank 3",
    "TensorShapeProto.Dim": "int64 size 1, string name 2",
    "TensorProto": """DataType dtype 1, TensorShapeProto tensor_shape 2, int32 version_number 3, bytes tensor_content 4,
        *float float_val 5, *double double_val 6, *int32 int_val 7, *bytes string_val 8, *float scomplex_val 9,
        *int64 int64_val 10, *bool bool_val 11, *double dcomplex_val 12, *int32 half_val 13, *uint32 uint32_val 16,
        *uint64 uint64_val 17, *Opaque resource_handle_val 14, *Opaque variant_val 15""",
    "SavedModel": "int64 saved_model_schema_version 1, *MetaGraphDef meta_graphs 2",
    "MetaGraphDef": """MetaGraphDef.MetaInfoDef meta_info_def 1, GraphDef graph_def 2,
        *MetaGraphDef.CollectionDefEntry collection_def 4, *MetaGraphDef.SignatureDefEntry signature_def 5""",
    "MetaGraphDef.MetaInfoDef": "*string tags 4",
    "MetaGraphDef.CollectionDefEntry": "string key 1, CollectionDef value 2",
    "MetaGraphDef.SignatureDefEntry": "string key 1, SignatureDef value 2",
    "CollectionDef": "CollectionDef.BytesList bytes_list 2",
    "CollectionDef.BytesList": "*bytes value 1",
    "VariableDef": "string variable_name 1, string initializer_name 2, string snapshot_name 3, bool trainable 7",
    "SignatureDef": "*SignatureDef.InputsEntry inputs 1, *SignatureDef.OutputsEntry outputs 2, string method_name 3",
    "SignatureDef.InputsEntry": "string key 1, TensorInfo value 2",
    "SignatureDef.OutputsEntry": "string key 1, TensorInfo value 2",
    "TensorInfo": "string name 1, DataType dtype 2, TensorShapeProto tensor_shape 3",
    "Event": "double wall_time 1, int64 step 2, |string file_version 3, |bytes graph_def 4, |Summary summary 5",
    "Summary": "*Summary.Value value 1",
    "Summary.Value": """string tag 1, |float simple_value 2, |Summary.Image image 4, |HistogramProto histo 5,
        |TensorProto tensor 8""",
    "Summary.Image": "int32 height 1, int32 width 2, int32 colorspace 3, bytes encoded_image_string 4",
    "HistogramProto": """double min 1, double max 2, double num 3, double sum 4, double sum_squares 5,
        *double bucket_limit 6, *double bucket 7""",
}


@cache
def message_class(name: str) -> Any:
    """The class of a message such as `GraphDef`, with those of its nested messages as attributes."""
    descriptor = _pool().FindMessageTypeByName(f"tensorflow.{name}")
    built = require("google.protobuf.message_factory", "formats").GetMessageClass(descriptor)
    # Left alone, the module is whichever first touched such a message, and pickle could not find the class there.
    built.__module__, built.__doc__ = "graphdiff", f"TensorFlow's protocol buffer `{name}`."
    for nested in descriptor.nested_types:
        setattr(built, nested.name, message_class(f"{name}.{nested.name}"))
    return built


def as_message(name: str, value: Any) -> Any:
    """A message of our class, from one of the same name that TensorFlow or TensorBoard defined."""
    wanted = message_class(name)
    if isinstance(value, wanted):
        return value
    if getattr(getattr(value, "DESCRIPTOR", None), "name", None) != name:
        raise TypeError(f"expected a {name}, not {type(value).__name__}")
    return wanted.FromString(value.SerializeToString())


@cache
def _pool() -> Any:
    protos = require("google.protobuf.descriptor_pb2", "formats")
    file = protos.FileDescriptorProto(name="graphdiff.proto", package="tensorflow", syntax="proto3")
    data_type = file.enum_type.add(name="DataType")
    for number, name in enumerate(DATA_TYPES):
        data_type.value.add(name=f"DT_{name}", number=number)
        data_type.value.add(name=f"DT_{name}_REF", number=number + REFERENCE_OFFSET)
    messages: dict[str, Any] = {}
    for name, fields in _FIELDS.items():
        outer, _, inner = name.rpartition(".")
        message = messages[name] = (messages[outer].nested_type if outer else file.message_type).add(name=inner)
        message.options.map_entry = inner.endswith("Entry")
        if "|" in fields:
            message.oneof_decl.add(name="what" if name == "Event" else "value")
        for field in filter(None, fields.split(",")):
            _add_field(message, *field.split())
    pool = require("google.protobuf.descriptor_pool", "formats").DescriptorPool()
    pool.Add(file)
    return pool


def _add_field(message: Any, spelling: str, name: str, number: str) -> None:
    kind = spelling.lstrip("*|")
    field = message.field.add(name=name, number=int(number))
    field.label = field.LABEL_REPEATED if spelling[0] == "*" else field.LABEL_OPTIONAL
    if spelling[0] == "|":
        field.oneof_index = 0
    if kind.islower():
        field.type = getattr(field, f"TYPE_{kind.upper()}")
    else:
        field.type = field.TYPE_ENUM if kind == "DataType" else field.TYPE_MESSAGE
        field.type_name = f".tensorflow.{kind}"
