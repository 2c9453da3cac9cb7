"""Cells that are made of other cells."""

import zlib
from collections.abc import Callable, Sequence
from typing import Any

import graphdiff as tf
from graphdiff.compat.rnn.cells import LSTMStateTuple, RNNCell


def require_cell(cell: Any) -> None:
    """Raise `TypeError` unless this can serve as a cell."""
    if not (callable(cell) and hasattr(cell, "state_size") and hasattr(cell, "output_size")):
        raise TypeError(f"expected an RNNCell, which is callable and has state_size and output_size, not {cell!r}")


class MultiRNNCell(RNNCell):
    """A stack of cells, each of which takes the output of the one before."""

    def __init__(self, cells: Sequence[Any], state_is_tuple: bool = True) -> None:
        super().__init__()
        if not isinstance(cells, list | tuple):
            raise TypeError(f"cells must be a list or a tuple, not {cells!r}")
        if not cells:
            raise ValueError("MultiRNNCell needs at least one cell")
        if not state_is_tuple and any(tf.nest.is_nested(cell.state_size) for cell in cells):
            raise ValueError("some cells have tuples as states, so state_is_tuple must be true")
        self._cells, self._state_is_tuple = cells, state_is_tuple
        sizes = tuple(cell.state_size for cell in cells)
        self.state_size, self.output_size = sizes if state_is_tuple else sum(sizes), cells[-1].output_size

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        states = tuple(cell.zero_state(batch_size, dtype) for cell in self._cells)
        return states if self._state_is_tuple else tf.concat(states, 1)

    def call(self, inputs: Any, state: Any) -> Any:
        states = state if self._state_is_tuple else tf.split(state, [cell.state_size for cell in self._cells], 1)
        if not isinstance(states, list | tuple) or len(states) != len(self._cells):
            raise ValueError(f"expected a tuple of {len(self._cells)} states, not {state!r}")
        new_states = []
        for number, cell in enumerate(self._cells):
            with tf.variable_scope(f"cell_{number}"):
                inputs, new_state = cell(inputs, states[number])
            new_states.append(new_state)
        return inputs, tuple(new_states) if self._state_is_tuple else tf.concat(new_states, 1)


class _Wrapper(RNNCell):
    """It has the sizes and the state of the cell inside, and opens no scope."""

    def __init__(self, cell: Any) -> None:
        super().__init__()
        require_cell(cell)
        self.cell = self.wrapped_cell = cell
        self.state_size, self.output_size = cell.state_size, cell.output_size

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        return self.cell.zero_state(batch_size, dtype)

    def _step(self, inputs: Any, state: Any, scope: Any) -> Any:
        return self.cell(inputs, state) if scope is None else self.cell(inputs, state, scope=scope)


class ResidualWrapper(_Wrapper):
    """Adds a cell's input to its output, or joins them with `residual_fn(inputs, outputs)`."""

    def __init__(self, cell: Any, residual_fn: Callable[[Any, Any], Any] | None = None) -> None:
        super().__init__(cell)
        self._join = residual_fn or (lambda inputs, outputs: tf.nest.map_structure(tf.add, inputs, outputs))

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:  # type: ignore[override]
        outputs, state = self._step(inputs, state, scope)
        return self._join(inputs, outputs), state


class DropoutWrapper(_Wrapper):
    """Dropout on a cell's input, output and state, but never on an LSTM's memory.

    With `variational_recurrent`, a run uses one mask for all steps and rows. That needs `dtype`, and `input_size`.
    """

    def __init__(
        self,
        cell: Any,
        input_keep_prob: Any = 1.0,
        output_keep_prob: Any = 1.0,
        state_keep_prob: Any = 1.0,
        variational_recurrent: bool = False,
        input_size: Any = None,
        dtype: Any = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(cell)
        self._seed, self._masks = seed, {}
        self._keep = {"input": input_keep_prob, "output": output_keep_prob, "state": state_keep_prob}
        sizes = {"input": input_size, "output": self.output_size, "state": self.state_size}
        for part, keep in list(self._keep.items()):
            if not tf.is_tensor(keep) and not 0 <= keep <= 1:
                raise ValueError(f"{part}_keep_prob must be between 0 and 1, not {keep}")
            if not tf.is_tensor(keep) and keep == 1:
                del self._keep[part]
            elif variational_recurrent:
                if dtype is None or sizes[part] is None:
                    raise ValueError("variational_recurrent needs dtype, and input_size for dropout on the input")
                ones = [tf.ones([1, *tf.TensorShape(size).as_list()], dtype) for size in tf.nest.flatten(sizes[part])]
                self._masks[part] = [self._fresh_dropout(x, part, number) for number, x in enumerate(ones)]

    def _fresh_dropout(self, x: tf.Tensor, part: str, number: int) -> tf.Tensor:
        seed = None if self._seed is None else zlib.crc32(f"{self._seed} {part} {number}".encode()) >> 1
        return tf.nn.dropout(x, self._keep[part], seed=seed)

    def _dropped(self, part: str, structure: Any) -> Any:
        if part not in self._keep:
            return structure
        leaves = [
            x * self._masks[part][number] if self._masks else self._fresh_dropout(x, part, number)
            for number, x in enumerate(tf.nest.flatten(structure))
        ]
        return tf.nest.pack_sequence_as(structure, leaves)

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:  # type: ignore[override]
        outputs, state = self._step(self._dropped("input", inputs), state, scope)
        return self._dropped("output", outputs), _with_memory(self._dropped("state", state), state)


def _with_memory(dropped: Any, whole: Any) -> Any:
    if isinstance(whole, LSTMStateTuple):
        return LSTMStateTuple(whole.c, dropped.h)
    if type(whole) in (list, tuple):
        return type(whole)(map(_with_memory, dropped, whole))
    return dropped
