"""Each primitive as ONNX nodes."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import onnx
from onnx import helper

from codegen import ir
from codegen.ir.functions import identity
from graphdiff.export.onnx.elementwise import NoOperator, apply_formula, apply_function, is_negative, working_dtype
from graphdiff.export.onnx.extents import Extents, NoFormula, Samples
from graphdiff.export.onnx.probes import UNEXPRESSED, Twins, probe
from graphdiff.export.onnx.writer import Term, Writer, value_info
from graphdiff.export.pure import PureFunction
from graphdiff.export.refusals import refuse_ops
from graphdiff.graph import Operation

_REDUCTIONS = {"add": "ReduceSum", "mul": "ReduceProd", "max": "ReduceMax", "min": "ReduceMin"}


def translate(function: PureFunction) -> onnx.ModelProto:
    """Raises `ValueError` with a list of the ops that ONNX cannot express."""
    ends = function.inputs | function.outputs
    complex_ends = {
        x.op: "ONNX has no arithmetic on complex inputs and outputs" for x in ends.values() if x.dtype.is_complex
    }
    refuse_ops(function.headline, complex_ends)
    probes, writer = probe(function), Writer(list(ends))
    translator = _Translator(writer, probes.values)

    symbols = {place: sorted(set(probes.symbols.values())).index(number) for place, number in probes.symbols.items()}
    labels: dict[Samples, str] = {}
    inputs = []
    for position, (name, twins) in enumerate(zip(function.inputs, probes.values, strict=False)):
        term = translator.terms[twins[0]] = Term(name, twins[0].dtype)
        for axis, samples in enumerate(translator.shape(twins[0])):
            if (number := symbols.get((position, axis))) is not None:
                labels.setdefault(samples, ("length" if axis else "batch") + (f"_{number}" if number else ""))
                translator.extents.define(samples, term, axis)
        inputs.append(value_info(term, _declared(translator.shape(twins[0]), labels)))

    reasons: dict[Operation, str] = {}
    for value, *_ in probes.values[len(inputs) :]:
        try:
            translator.add(value)
        except (NoFormula, NoOperator) as error:
            reasons[value.origin] = str(error) or UNEXPRESSED
            translator.terms[value] = writer.fresh("refused", value.dtype)
    refuse_ops(function.headline, reasons)

    outputs = []
    for name, result in zip(function.outputs, probes.programs[0].results, strict=True):
        writer.add("Identity", [translator.whole(result)], [Term(name, result.dtype)])
        outputs.append(value_info(Term(name, result.dtype), _declared(translator.shape(result), labels)))
    return writer.model(inputs, outputs)


def _declared(shape: Sequence[Samples], labels: dict[Samples, str]) -> list[int | str | None]:
    return [samples[0] if len(set(samples)) == 1 else labels.get(samples) for samples in shape]


class _Translator:
    """Values are those of the first probe. ONNX broadcasts by itself, so a term may be smaller than its value."""

    def __init__(self, writer: Writer, values: Sequence[Twins]) -> None:
        self.writer, self.node, self.extents = writer, writer.node, Extents(writer, len(values[0]))
        self.terms: dict[ir.Value, Term] = {}
        self._twins = {twins[0]: twins for twins in values}
        self._unstretched: set[ir.Value] = set()

    def shape(self, value: ir.Value) -> list[Samples]:
        return self._each(value, "shape")

    def _each(self, value: ir.Value, attribute: str) -> list[Samples]:
        return list(zip(*(getattr(twin, attribute) for twin in self._twins[value]), strict=True))

    def _fixed(self, number: int) -> Samples:
        return (number,) * self.extents.probes

    def whole(self, value: ir.Value) -> Term:
        term = self.terms[value]
        return self._expand(term, self.shape(value)) if value in self._unstretched else term

    def add(self, value: ir.Value) -> None:
        self.writer.scope = value.origin.name if value.origin else self.writer.scope
        for samples in self.shape(value):
            self.extents.formula(samples)
        self.extents.product(self.shape(value))
        self.terms[value] = self._translate(value)

    def _translate(self, value: ir.Value) -> Term:
        if self._fixed(0) in self.shape(value):
            return self._filled(value, 0)
        match value:
            case ir.Constant():
                return self._constant(value)
            case ir.Iota():
                return self._range(self._fixed(0), self.shape(value)[0], 1)
            case ir.Elementwise():
                return self._elementwise(value)
            case ir.View():
                return self._view(value)
            case ir.Concat(axis=axis):
                return self.node("Concat", *map(self.whole, value.operands), axis=axis)
            case ir.Reduce() | ir.Scan() | ir.Contract() | ir.Gather() | ir.Scatter():
                return self.writer.cast(self._combination(value), value.dtype)
        raise NoOperator(f"ONNX export has no rule for its {type(value).__name__.lower()}")

    def _filled(self, value: ir.Value, number: Any) -> Term:
        self._unstretched.add(value)
        return self.writer.constant(number, value.dtype)

    def _constant(self, value: ir.Constant) -> Term:
        arrays = [twin.array for twin in self._twins[value] if isinstance(twin, ir.Constant)]
        if all(x is value.array or (x.shape, x.tobytes()) == (value.shape, value.array.tobytes()) for x in arrays):
            return self.writer.constant(value.array, value.dtype)
        if any(x.shape != value.shape for x in arrays):
            raise NoFormula
        elements = map(self.extents.element, np.reshape(arrays, (len(arrays), -1)).T)
        return self._reshape(self.node("Concat", *elements, axis=0), self.shape(value))

    def _elementwise(self, value: ir.Elementwise) -> Term:
        operands = [self.terms[x] for x in value.operands]
        if self._unstretched.issuperset(value.operands):
            self._unstretched.add(value)
        if value.function == "cast":
            return self.writer.cast(operands[0], value.dtype)
        if value.function == "bitcast":
            return self._bitcast(value, operands[0])
        return apply_function(self.writer, value.function, operands)

    def _bitcast(self, value: ir.Value, x: Term) -> Term:
        if x.dtype.kind in "iu" and value.dtype.kind in "iu":
            return self.writer.cast(x, value.dtype)
        if value.dtype.kind == "i" and value in self._only_signs:
            return apply_formula(self.writer, lambda x: -ir.cast(is_negative(x), value.dtype), [x])
        raise NoOperator("ONNX cannot read the bits of a float")

    @cached_property
    def _only_signs(self) -> set[ir.Value]:
        """The values that are only ever compared with zero."""
        tests = {
            x for x in self._twins if isinstance(x, ir.Elementwise) and x.function == "lt" and _is_zero(x.operands[1])
        }
        return {x.operand for x in tests} - {y for x in self._twins if x not in tests for y in x.operands}

    def _view(self, value: ir.View) -> Term:
        source, shape = value.operand, self.shape(value)
        if isinstance(value, ir.Broadcast):
            self._unstretched.add(value)
            return self.terms[source]
        if self._fixed(0) in self.shape(source):
            return self._filled(value, 0)
        leading_ones = [self._fixed(1)] * (value.rank - source.rank)
        if isinstance(value, ir.Reshape) and shape == leading_ones + self.shape(source):
            self._unstretched.add(value)
            return self.terms[source]
        x = self.whole(source)
        match value:
            case ir.Transpose(perm=perm):
                return self.node("Transpose", x, perm=perm)
            case ir.Slice():
                return self._slice(value, x)
            case ir.Pad():
                before = self._each(value, "before")
                after = np.subtract(shape, before) - self.shape(source)
                pads = self.extents.vector([*before, *map(tuple, after.tolist())])
                return self.writer.cast(self.node("Pad", self.writer.cast(x, working_dtype(x.dtype)), pads), x.dtype)
            case ir.Windows(axis=axis, stride=stride, dilation=dilation):
                starts = self._reshape(self._range(self._fixed(0), shape[axis], stride), [shape[axis], self._fixed(1)])
                places = self.node("Add", starts, self._range(self._fixed(0), shape[axis + 1], dilation))
                return self.node("Gather", x, places, axis=axis)
        return self._reshape(x, shape)

    def _slice(self, value: ir.Slice, x: Term) -> Term:
        axes = zip(self._each(value, "starts"), self.shape(value), value.steps, self.shape(value.operand), strict=True)
        for axis, (start, count, step, extent) in enumerate(axes):
            if step != 1:
                x = self.node("Gather", x, self._range(start, count, step), axis=axis)
            elif count != extent:
                first = self.extents.vector([start])
                end = self.node("Add", first, self.extents.vector([count]))
                x = self.node("Slice", x, first, end, self.writer.constant([axis], np.int64))
        return x

    def _combination(self, value: Any) -> Term:
        """In the working dtype."""
        first, *others = (self.writer.cast(self.whole(x), working_dtype(x.dtype)) for x in value.operands)
        if self._fixed(0) in self.shape(value.operand):
            return self._filled(value, identity(value.combiner, value.dtype) if isinstance(value, ir.Reduce) else 0)
        match value:
            case ir.Reduce(combiner=combiner, axes=axes):
                return self._keeping_nan(combiner, partial(self._reduce, axes), first)
            case ir.Scan(combiner="add", axis=axis):
                return self.node("CumSum", first, self.writer.constant(axis, np.int64))
            case ir.Scan():
                return self._scan(value, first)
            case ir.Contract():
                return self._contract(value, first, *others)
            case ir.Gather():
                rows = self.extents.scalar(self.shape(value.operand)[0])
                places = apply_formula(self.writer, lambda i, n: ir.minimum(ir.maximum(i, 0), n - 1), [*others, rows])
                return self.node("Gather", first, places)
        indices, updates = others
        return self._keeping_nan(value.combiner, partial(self._scatter, value, indices), first, updates)

    def _keeping_nan(self, combiner: str | None, combine: Callable[..., Term], *operands: Term) -> Term:
        """`combine(combiner, *operands)`. onnxruntime's extremes skip NaN, so a sum of only the NaNs restores it."""
        result = combine(combiner, *operands)
        if combiner not in ("max", "min") or result.dtype.kind != "f":
            return result
        only_nans = (apply_formula(self.writer, lambda x: ir.select(ir.equal(x, x), 0, x), [x]) for x in operands)
        nans = combine("add", *only_nans)
        return apply_formula(self.writer, lambda nans, x: ir.select(ir.equal(nans, 0), x, nans), [nans, result])

    def _reduce(self, axes: Sequence[int], combiner: str, x: Term) -> Term:
        return self.node(_REDUCTIONS[combiner], x, self.writer.constant(axes, np.int64), keepdims=0)

    def _scan(self, value: ir.Scan, x: Term) -> Term:
        rest = [samples for axis, samples in enumerate(self.shape(value)) if axis != value.axis]
        start = self._expand(self.writer.constant(identity(value.combiner, x.dtype), x.dtype), rest)
        total, element, combined, copy, last, result = (self.writer.fresh("Scan", x.dtype) for _ in range(6))
        steps = [
            helper.make_node(value.combiner.title(), [total.name, element.name], [combined.name]),
            helper.make_node("Identity", [combined.name], [copy.name]),
        ]
        infos = [value_info(term, [None] * len(rest)) for term in (total, element, combined, copy)]
        body = helper.make_graph(steps, "step", infos[:2], infos[2:])
        axes = {"scan_input_axes": [value.axis], "scan_output_axes": [value.axis]}
        self.writer.add("Scan", [start, x], [last, result], body=body, num_scan_inputs=1, **axes)
        return result

    def _contract(self, value: ir.Contract, left: Term, right: Term) -> Term:
        (left_shape, right_shape), split = map(self.shape, value.operands), value.batch_rank + value.depth_rank
        batch = right_shape[: value.batch_rank]
        rows_end = len(left_shape) - value.depth_rank
        groups = left_shape[len(batch) : rows_end], left_shape[rows_end:], right_shape[split:]
        if all(len(group) == 1 for group in groups):
            return self.node("MatMul", left, right)
        rows, depth, columns = map(self.extents.product, groups)
        matrices = self._reshape(left, [*batch, rows, depth]), self._reshape(right, [*batch, depth, columns])
        return self._reshape(self.node("MatMul", *matrices), self.shape(value))

    def _scatter(self, value: ir.Scatter, indices: Term, combiner: str | None, base: Term, updates: Term) -> Term:
        """Indices that are out of range go to an extra row. ScatterND would race on those that repeat."""
        (rows, *row), updated = self.shape(value), self.shape(value.operands[2])
        spare = self._expand(self.writer.constant(0, base.dtype), [self._fixed(1), *row])
        limit = self.extents.scalar(rows)
        places = apply_formula(self.writer, lambda i, n: ir.select((i >= 0) & (i < n), i, n), [indices, limit])
        places = self._expand(self._reshape(places, updated[:1] + [self._fixed(1)] * len(row)), updated)
        longer = self.node("Concat", base, spare, axis=0)
        combined = self.node("ScatterElements", longer, places, updates, reduction=combiner or "none")
        return self.node("Slice", combined, self.writer.constant([0], np.int64), self.extents.vector([rows]))

    def _range(self, start: Samples, count: Samples, step: int) -> Term:
        """It counts upward, since onnxruntime turns a falling range that is gathered into the wrong slice."""
        zero, one, stride = (self.writer.constant(number, np.int64) for number in (0, 1, step))
        places = self.node("Range", zero, self.extents.scalar(count), one)
        return self.node("Add", self.node("Mul", places, stride), self.extents.scalar(start))

    def _reshape(self, x: Term, shape: Sequence[Samples]) -> Term:
        return self.node("Reshape", x, self.extents.vector(shape), allowzero=1)

    def _expand(self, x: Term, shape: Sequence[Samples]) -> Term:
        return self.node("Expand", x, self.extents.vector(shape))


def _is_zero(value: ir.Value) -> bool:
    while isinstance(value, ir.View):
        value = value.operand
    return isinstance(value, ir.Constant) and not value.array.any()
