"""Running a cell over a sequence, unrolled or in a loop."""

from collections.abc import Sequence
from typing import Any

import graphdiff as tf
from graphdiff import nest
from graphdiff.compat.rnn.wrappers import require_cell


def _extent(x: tf.Tensor, axis: int) -> Any:
    known = tf.dimension_value(x.shape[axis])
    return tf.shape(x)[axis] if known is None else known


def _first_state(cell: Any, initial_state: Any, batch_size: Any, dtype: Any) -> Any:
    require_cell(cell)
    if initial_state is not None:
        return initial_state
    if dtype is None:
        raise ValueError("an RNN needs an initial_state or a dtype")
    return cell.zero_state(batch_size, dtype)


def _lengths(sequence_length: Any) -> tf.Tensor | None:
    if sequence_length is None:
        return None
    lengths = tf.cast(sequence_length, tf.int32)
    if lengths.shape.ndims not in (None, 1):
        raise ValueError(f"sequence_length must have one length for each row, not shape {lengths.shape}")
    return tf.ensure_shape(lengths, [None])


def _step(cell: Any, inputs: Any, state: Any, time: Any, lengths: tf.Tensor | None) -> tuple[Any, Any]:
    """A row whose sequence has ended gives zeros, and keeps its state."""
    output, new_state = cell(inputs, state)
    if lengths is None:
        return output, new_state
    running = time < lengths
    pairs = zip(nest.flatten(new_state), nest.flatten(state), strict=True)
    kept = [tf.where(running, new, old) if tf.is_tensor(new) and new.shape.ndims != 0 else new for new, old in pairs]
    output = nest.map_structure(lambda y: tf.where(running, y, tf.zeros_like(y)), output)
    return output, nest.pack_sequence_as(new_state, kept)


def static_rnn(
    cell: Any,
    inputs: Sequence[Any],
    initial_state: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    scope: Any = None,
) -> tuple[list[Any], Any]:
    """The list of outputs and the last state, for a list with one input for each step."""
    if not isinstance(inputs, list | tuple):
        raise TypeError(f"inputs must be a list with a tensor for each step, not {inputs!r}")
    if not inputs:
        raise ValueError("inputs must not be empty")
    with tf.variable_scope(scope or "rnn", values=nest.flatten(inputs)) as opened:
        inputs = nest.map_structure(tf.convert_to_tensor, inputs)
        state = _first_state(cell, initial_state, _extent(nest.flatten(inputs)[0], 0), dtype)
        lengths, outputs = _lengths(sequence_length), []
        for time, step_inputs in enumerate(inputs):
            output, state = _step(cell, step_inputs, state, time, lengths)
            outputs.append(output)
            opened.reuse_variables()
    return outputs, state


def _swap_batch_and_time(x: tf.Tensor) -> tf.Tensor:
    if (x.shape.ndims or 0) < 2:
        raise ValueError(f"a sequence needs a known rank of at least 2, but '{x.name}' has shape {x.shape}")
    return tf.transpose(x, [1, 0, *range(2, len(x.shape))])


def dynamic_rnn(
    cell: Any,
    inputs: Any,
    sequence_length: Any = None,
    initial_state: Any = None,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    swap_memory: bool = False,
    time_major: bool = False,
    scope: Any = None,
) -> tuple[Any, Any]:
    """The outputs and the last state, for inputs of shape `[batch, time, ...]`, or `[time, batch, ...]`.

    It builds one `while_loop`. `parallel_iterations` and `swap_memory` have no effect.
    """
    with tf.variable_scope(scope or "rnn", values=nest.flatten(inputs)):
        sequences = [tf.convert_to_tensor(x) for x in nest.flatten(inputs)]
        sequences = sequences if time_major else [_swap_batch_and_time(x) for x in sequences]
        steps, lengths = _extent(sequences[0], 0), _lengths(sequence_length)
        start = _first_state(cell, initial_state, _extent(sequences[0], 1), dtype)
        sizes, dtype = nest.flatten(cell.output_size), dtype or nest.flatten(start)[0].dtype

        def body(time: tf.Tensor, rows: list[Any], state: Any) -> Any:
            step_inputs = nest.pack_sequence_as(inputs, [x[time] for x in sequences])
            output, state = _step(cell, step_inputs, state, time, lengths)
            return time + 1, [array.write(time, y) for array, y in zip(rows, nest.flatten(output), strict=True)], state

        shapes = [sequences[0].shape[1:2].concatenate(tf.TensorShape(size)) for size in sizes]
        empty = [tf.TensorArray(dtype, steps, element_shape=shape) for shape in shapes]
        _, written, last = tf.while_loop(lambda time, *_: time < steps, body, (0, empty, start))
        outputs = [array.stack() for array in written]
        for output, shape in zip(outputs, shapes, strict=True):
            output.set_shape(sequences[0].shape[:1].concatenate(shape))
        outputs = outputs if time_major else [_swap_batch_and_time(y) for y in outputs]
    return nest.pack_sequence_as(cell.output_size, outputs), last


def _reversed(x: Any, lengths: Any, time_axis: int) -> tf.Tensor:
    if lengths is None:
        return tf.reverse(x, [time_axis])
    return tf.reverse_sequence(x, _lengths(lengths), seq_axis=time_axis, batch_axis=1 - time_axis)


def bidirectional_dynamic_rnn(
    cell_fw: Any,
    cell_bw: Any,
    inputs: Any,
    sequence_length: Any = None,
    initial_state_fw: Any = None,
    initial_state_bw: Any = None,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    swap_memory: bool = False,
    time_major: bool = False,
    scope: Any = None,
) -> tuple[tuple[Any, Any], tuple[Any, Any]]:
    """`dynamic_rnn` forwards and backwards: the pair of outputs, both in forward order, and the pair of last states."""

    def backwards(structure: Any) -> Any:
        return nest.map_structure(lambda x: _reversed(x, sequence_length, 0 if time_major else 1), structure)

    options = {"sequence_length": sequence_length, "dtype": dtype, "time_major": time_major}
    with tf.variable_scope(scope or "bidirectional_rnn", values=nest.flatten(inputs)):
        ahead, state_fw = dynamic_rnn(cell_fw, inputs, initial_state=initial_state_fw, scope="fw", **options)
        behind, state_bw = dynamic_rnn(
            cell_bw, backwards(inputs), initial_state=initial_state_bw, scope="bw", **options
        )
        return (ahead, backwards(behind)), (state_fw, state_bw)


def static_bidirectional_rnn(
    cell_fw: Any,
    cell_bw: Any,
    inputs: Sequence[Any],
    initial_state_fw: Any = None,
    initial_state_bw: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    scope: Any = None,
) -> tuple[list[Any], Any, Any]:
    """`static_rnn` forwards and backwards: each step's two outputs side by side, and the two last states."""

    def backwards(steps: Sequence[Any]) -> list[Any]:
        if sequence_length is None:
            return list(steps)[::-1]
        stacks = [tf.stack(leaves) for leaves in zip(*map(nest.flatten, steps), strict=True)]
        turned = [tf.unstack(_reversed(stack, sequence_length, 0)) for stack in stacks]
        return [nest.pack_sequence_as(steps[0], leaves) for leaves in zip(*turned, strict=True)]

    with tf.variable_scope(scope or "bidirectional_rnn", values=nest.flatten(inputs)):
        ahead, state_fw = static_rnn(cell_fw, inputs, initial_state_fw, dtype, sequence_length, "fw")
        behind, state_bw = static_rnn(cell_bw, backwards(inputs), initial_state_bw, dtype, sequence_length, "bw")
        return nest.map_structure(lambda *pair: tf.concat(pair, -1), ahead, backwards(behind)), state_fw, state_bw
