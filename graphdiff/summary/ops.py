"""Ops whose value is a serialised `Summary`."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from graphdiff.formats.extras import require
from graphdiff.formats.messages import message_class
from graphdiff.graph import (
    OPS,
    GraphKeys,
    HostOp,
    NotDifferentiable,
    Tensor,
    TensorSpec,
    apply_op,
    are_compatible,
    constant,
    dtypes,
    get_collection,
    name_scope,
    register_op,
)
from graphdiff.summary.encodings import histogram_fields, image_fields

_SUMMARY = TensorSpec(dtypes.string, ())


def _serialised(values: Iterable[Any]) -> np.ndarray:
    return np.array(message_class("Summary")(value=values).SerializeToString(), object)


@register_op("ScalarSummary")
class ScalarSummary(HostOp):
    """A summary with a number for each tag."""

    input_names = ("tags", "values")

    def infer(self, tags: TensorSpec, values: TensorSpec) -> TensorSpec:
        self.require_kind(tags, "O")
        self.require_kind(values, "iuf")
        if not are_compatible(tags.shape, values.shape):
            raise ValueError("a scalar summary takes one number\nReduce the tensor, or use tf.summary.histogram.")
        return _SUMMARY

    def compute(self, tags: np.ndarray, values: np.ndarray) -> np.ndarray:
        numbers = values.astype(np.float32).ravel().tolist()
        return _serialised({"tag": tag, "simple_value": x} for tag, x in zip(tags.flat, numbers, strict=True))


@register_op("HistogramSummary")
class HistogramSummary(HostOp):
    """A summary with a histogram of the values, which must be finite."""

    input_names = ("tag", "values")

    def infer(self, tag: TensorSpec, values: TensorSpec) -> TensorSpec:
        self.require_kind(tag, "O")
        self.require_kind(values, "iuf")
        return _SUMMARY

    def compute(self, tag: np.ndarray, values: np.ndarray) -> np.ndarray:
        return _serialised([{"tag": tag.item(), "histo": histogram_fields(values)}])


@register_op("ImageSummary")
class ImageSummary(HostOp):
    """A summary with the first `max_images` of a batch of images, as PNG."""

    input_names = ("tag", "tensor")

    def infer(self, tag: TensorSpec, images: TensorSpec) -> TensorSpec:
        self.require_kind(tag, "O")
        if images.dtype is not dtypes.uint8:
            self.require_floating(images)
        _, *extents, channels = self.require_rank(images, 4)
        if channels not in (None, 1, 3, 4) or 0 in extents or self.max_images < 1:
            raise ValueError("it takes at least one image, with some pixels and 1, 3 or 4 channels")
        return _SUMMARY

    def compute(self, tag: np.ndarray, images: np.ndarray) -> np.ndarray:
        prefix = f"{tag.item().decode()}/image"
        return _serialised(
            {"tag": f"{prefix}/{number}" if self.max_images > 1 else prefix, "image": image_fields(picture)}
            for number, picture in enumerate(images[: self.max_images])
        )


@register_op("MergeSummary")
class MergeSummary(HostOp):
    """A summary with the values of several, whose tags must differ."""

    def infer(self, *summaries: TensorSpec) -> TensorSpec:
        for summary in summaries:
            self.require_kind(summary, "O")
        return _SUMMARY

    def compute(self, *summaries: np.ndarray) -> np.ndarray:
        values = [value for array in summaries for item in array.flat for value in parse_summary(item).value]
        if repeated := [tag for tag, count in Counter(value.tag for value in values).items() if count > 1]:
            raise ValueError(f"the tag {repeated[0]!r} occurs twice")
        return _serialised(values)


for _type in ["ScalarSummary", "HistogramSummary", "ImageSummary", "MergeSummary"]:
    NotDifferentiable(_type)


def parse_summary(serialised: bytes) -> Any:
    """The `Summary` that a summary op's value holds."""
    try:
        return message_class("Summary").FromString(serialised)
    except require("google.protobuf.message", "formats").DecodeError:
        raise ValueError(f"{serialised[:40]!r} is not a serialised summary") from None


def _summary(op_type: str, name: str, value: Any, collections: Any, family: str | None, **attrs: Any) -> Tensor:
    """The tag is the op's unique name. A family starts it too, so that TensorBoard groups by it."""
    name, family = (re.sub(r"[^-/\w.]", "_", text or "").lstrip("/") for text in (name, family))
    with name_scope(f"{family}/{name}" if family else name or None, op_type, [value]) as scope:
        tag = constant(f"{family}/{scope[:-1]}" if family else scope[:-1], name=OPS[op_type].input_names[0])
        summary = apply_op(op_type, [tag, value], scope, **attrs)
    summary.graph.add_to_collections([GraphKeys.SUMMARIES] if collections is None else collections, summary)
    return summary


def scalar(name: str, tensor: Any, collections: Any = None, family: str | None = None) -> Tensor:
    """A summary of one number. It joins `collections`, which by default is what `merge_all` merges."""
    return _summary("ScalarSummary", name, tensor, collections, family)


def histogram(name: str, values: Any, collections: Any = None, family: str | None = None) -> Tensor:
    """A summary of how the values are distributed. The run fails if any is NaN or infinite."""
    return _summary("HistogramSummary", name, values, collections, family)


def image(name: str, tensor: Any, max_outputs: int = 3, collections: Any = None, family: str | None = None) -> Tensor:
    """A summary of the first few of `[batch, height, width, channels]` images. Floats are scaled to fill the range."""
    bad_color = np.array([255, 0, 0, 255], np.uint8)
    return _summary("ImageSummary", name, tensor, collections, family, max_images=max_outputs, bad_color=bad_color)


def merge(inputs: Iterable[Any], collections: Any = None, name: str | None = None) -> Tensor:
    """One summary with the values of several."""
    inputs = list(inputs)
    if not inputs:
        raise ValueError("there are no summaries to merge")
    with name_scope(name, "Merge", inputs):
        summary = apply_op("MergeSummary", inputs, name, N=len(inputs))
    summary.graph.add_to_collections(collections or [], summary)
    return summary


def merge_all(key: Any = GraphKeys.SUMMARIES, scope: str | None = None, name: str | None = None) -> Tensor | None:
    """One summary with all those of the default graph, or `None` if it has none."""
    summaries = get_collection(key, scope)
    return merge(summaries, name=name) if summaries else None
