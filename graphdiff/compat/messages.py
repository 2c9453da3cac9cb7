"""`tf.GraphDef` and its like, which need protobuf."""

from graphdiff.formats.messages import message_class

AttrValue, GraphDef, NodeDef = map(message_class, ["AttrValue", "GraphDef", "NodeDef"])
Event, HistogramProto, Summary = map(message_class, ["Event", "HistogramProto", "Summary"])
