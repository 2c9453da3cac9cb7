"""Checks that a program is well formed, by building each value again from its operands."""

from codegen.ir import build, control
from codegen.ir import values as v
from codegen.ir.program import Program


class InvalidProgram(Exception):
    """A lowering or a pass broke a rule of the IR."""


def verify(program: Program) -> None:
    """Raise `InvalidProgram` at the first fault."""
    inputs = {*program.feeds, *program.state}
    if len(inputs) != len(program.feeds) + len(program.state):
        raise InvalidProgram("an input is listed twice")
    for value in v.topological_order([*program.feeds, *program.state, *program.roots]):
        if isinstance(value, v.Input) != (value in inputs):
            raise InvalidProgram(f"{_describe(value)} must be an input exactly if it is a feed or state")
        _verify_value(value)
        for block in control.blocks_of(value):
            verify(Program(block.inputs, block.results))
    for variable, value in program.writes.items():
        if variable not in program.state:
            raise InvalidProgram(f"{_describe(variable)} is written, but is not state")
        if (value.dtype, value.shape) != (variable.dtype, variable.shape):
            raise InvalidProgram(f"{_describe(value)} is written to {_describe(variable)}")
    for check in program.checks:
        if (check.holds.dtype, check.holds.shape) != (build.BOOL, ()):
            raise InvalidProgram(f"{_describe(check.holds)} is checked, but is not a scalar bool")


def _describe(value: v.Value) -> str:
    return repr(value) if value.origin is None else f"{value!r} from {value.origin}"


def _verify_value(value: v.Value) -> None:
    if value.dtype.kind not in "biufc" or not all(type(extent) is int and extent >= 0 for extent in value.shape):
        raise InvalidProgram(f"{_describe(value)} has no valid type")
    try:
        expected = _rebuild(value)
    except (ValueError, LookupError) as error:
        raise InvalidProgram(f"{_describe(value)}: {error}") from error
    if (type(expected), expected.dtype, expected.shape) != (type(value), value.dtype, value.shape):
        raise InvalidProgram(f"{_describe(value)} should be {expected!r}")
    if expected.operands != value.operands:
        raise InvalidProgram(f"{_describe(value)} cannot take {list(value.operands)} as they are")
    if not isinstance(value, v.Constant) and expected.attributes() != value.attributes():
        raise InvalidProgram(f"{_describe(value)} has {value.attributes()} in place of {expected.attributes()}")


def _rebuild(value: v.Value) -> v.Value:
    match value:
        case v.Input():
            return build.placeholder(value.dtype, value.shape)
        case v.Constant(array=array):
            return build.constant(array)
        case v.Iota():
            return build.iota([value.size])
        case v.Elementwise(function="cast"):
            return build.cast(value.operand, value.dtype)
        case v.Elementwise(function="bitcast"):
            return build.bitcast(value.operand, value.dtype)
        case v.Elementwise(function=function):
            return build.elementwise(function, *value.operands)
        case v.Reshape():
            return build.reshape(value.operand, value.shape)
        case v.Broadcast():
            return build.broadcast_to(value.operand, value.shape)
        case v.Transpose(perm=perm):
            return build.transpose(value.operand, perm)
        case v.Slice(starts=starts, steps=steps):
            return build.strided_slice(value.operand, starts, value.shape, steps)
        case v.Pad(before=before):
            axes = zip(value.shape, before, value.operand.shape, strict=True)
            return build.pad(value.operand, before, [extent - start - inner for extent, start, inner in axes])
        case v.Windows(axis=axis, stride=stride, dilation=dilation):
            return build.windows(value.operand, axis, value.shape[axis + 1], stride, dilation)
        case v.Concat(axis=axis):
            return build.concat(value.operands, axis)
        case v.Reduce(combiner=combiner, axes=axes):
            return build.reduce(combiner, value.operand, axes)
        case v.Scan(combiner=combiner, axis=axis):
            return build.scan(combiner, value.operand, axis)
        case v.Contract(batch_rank=batch_rank, depth_rank=depth_rank):
            left, right = value.operands
            return build.contract(left, right, batch_rank, depth_rank)
        case v.Gather():
            table, indices = value.operands
            return build.gather(table, indices)
        case v.Scatter(combiner=combiner):
            base, indices, updates = value.operands
            return build.scatter(combiner, base, indices, updates)
        case control.If(operands=(predicate, *arguments)):
            return control.branch(predicate, arguments, value.then, value.otherwise)
        case control.While(operands=(limit, go, *rest), carried=carried):
            return control.loop(limit, go, rest[:carried], rest[carried:], value.body, value.capacity)
        case control.Output(index=index):
            return control.output(value.operand, index)
    raise LookupError("this is not a primitive")
