"""Ops that call Python during a run: `py_func`, and printing."""

import itertools
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphdiff.graph import (
    HostOp,
    NotDifferentiable,
    Operation,
    RegisterGradient,
    Tensor,
    TensorLike,
    TensorSpec,
    apply_op,
    as_dtype,
    create_op,
    dtypes,
    errors,
    register_op,
)
from graphdiff.graph.arrays import as_strings
from graphdiff.graph.nest import as_list, flatten, map_leaves
from graphdiff.ops.effects.summarising import abridged, summarised

_ERRORS = [
    ((ValueError, TypeError), errors.InvalidArgumentError),
    (StopIteration, errors.OutOfRangeError),
    (MemoryError, errors.ResourceExhaustedError),
    (NotImplementedError, errors.UnimplementedError),
    (Exception, errors.UnknownError),
]


@register_op("PyFunc")
@register_op("PyFuncStateless")
class PyFunc(HostOp):
    """What a Python function gives for the inputs."""

    stateful = True
    widens_float16 = False

    def infer(self, *inputs: TensorSpec) -> list[TensorSpec]:
        return [TensorSpec(dtype, None) for dtype in self.Tout]

    def compute(self, *inputs: np.ndarray) -> list[np.ndarray]:
        try:
            # Copies, because the function may change or keep them.
            returned = self.func(*(x.copy() if x.ndim else x[()] for x in inputs))
        except Exception as error:
            kind = next(kind for caught, kind in _ERRORS if isinstance(error, caught))  # type: ignore[arg-type]
            raise kind.at(self.op, f"the function raised {type(error).__name__}: {error}") from error
        results = [] if returned is None else as_list(returned)
        if len(results) != len(self.Tout):
            raise ValueError(f"the function returned {len(results)} values, but Tout has {len(self.Tout)}")
        return [self._checked(*entry) for entry in zip(itertools.count(), results, self.op.outputs)]

    def _checked(self, place: int, result: Any, output: Tensor) -> np.ndarray:
        array = np.asarray(result)
        if output.dtype is dtypes.string and array.dtype.kind in "OSUT":
            return as_strings(result)
        if array.dtype.newbyteorder("=") != output.dtype.numpy:
            raise ValueError(f"value {place} that the function returned is {array.dtype}, not {output.dtype.name}")
        return array


@register_op("Print")
class PrintOp(HostOp):
    """The first input. It prints the others to standard error."""

    stateful = True
    widens_float16 = False

    def infer(self, x: TensorSpec, *data: TensorSpec) -> TensorSpec:
        return x

    def compute(self, x: np.ndarray, *data: np.ndarray) -> np.ndarray:
        if self.first_n < 0 or next(self.runs) < self.first_n:
            shown = "".join(f"[{summarised(value, value.shape, self.summarize)}]" for value in data)
            print(self.message + shown, file=sys.stderr)
        return x


@register_op("PrintV2")
class PrintV2(HostOp):
    """Prints the inputs between `texts`."""

    stateful = True
    widens_float16 = False

    def infer(self, *inputs: TensorSpec) -> list[TensorSpec]:
        return []

    def compute(self, *inputs: np.ndarray) -> None:
        shown = [abridged(value, self.summarize) for value in inputs]
        if self.is_alone and inputs[0].shape == ():
            shown = [summarised(inputs[0], (), 1)]
        text = "".join(itertools.chain(*zip(self.texts, [*shown, ""], strict=True)))
        if self.output_stream.startswith("file://"):
            with open(self.output_stream.removeprefix("file://"), "a", encoding="utf-8") as file:
                file.write(text)
        else:
            print(text, end="", file=getattr(sys, self.output_stream), flush=True)


for _type in ["PyFunc", "PyFuncStateless", "PrintV2"]:
    NotDifferentiable(_type)


@RegisterGradient("Print")
def _PrintGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    return [grad, *[None] * (len(op.inputs) - 1)]


def py_func(func: Callable[..., Any], inp: Sequence[Any], Tout: Any, stateful: bool = True, name: Any = None) -> Any:
    """Calls `func` on the values of `inp` in each run that needs it. It must return arrays of the types `Tout`.

    The results have no static shape and no gradient. With no `Tout`, this gives the op.
    """
    if not callable(func):
        raise ValueError(f"func must be a function, not {func!r}")
    if not isinstance(inp, list | tuple):
        raise TypeError(f"inp must be a list of tensors, not {inp!r}")
    types = tuple(map(as_dtype, flatten(Tout)))
    op = create_op("PyFunc" if stateful else "PyFuncStateless", inp, name, func=func, Tout=types)
    return op if not types else list(op.outputs) if isinstance(Tout, list | tuple) else op.outputs[0]


def numpy_function(
    func: Callable[..., Any], inp: Sequence[Any], Tout: Any, stateful: bool = True, name: str | None = None
) -> Any:
    """The same as `py_func`."""
    return py_func(func, inp, Tout, stateful, name)


def Print(
    input_: Any,
    data: Sequence[Any],
    message: str | None = None,
    first_n: int | None = None,
    summarize: int | None = None,
    name: str | None = None,
) -> Tensor:
    """`input_`. The first `first_n` times that it is computed, `summarize` elements of each of `data` are printed."""
    if not isinstance(data, list | tuple):
        raise TypeError(f"data must be a list of tensors, not {data!r}")
    limits = {"first_n": -1 if first_n is None else first_n, "summarize": 3 if summarize is None else summarize}
    return apply_op("Print", [input_, *data], name, message=message or "", runs=itertools.count(), **limits)


class _Gap:
    """Marks a tensor's place in the text of a structure. `repr` would escape this character in any string."""

    def __init__(self, number: int) -> None:
        self._number = number

    def __repr__(self) -> str:
        return f"\0{self._number}\0"


def print_(
    *inputs: Any, output_stream: Any = None, summarize: int = 3, sep: str = " ", end: str = "\n", name: Any = None
) -> Operation:
    """An op that prints tensors, Python values and structures of them, with `summarize` entries at each axis's ends.

    `output_stream` is `sys.stderr`, `sys.stdout`, or a string of the form `file://path`.
    """
    from pprint import pformat  # Late, to keep importing graphdiff quick.

    stream = "stderr" if output_stream in (None, sys.stderr) else "stdout" if output_stream is sys.stdout else None
    if stream is None and not (isinstance(output_stream, str) and output_stream.startswith("file://")):
        raise ValueError(f"output_stream must be sys.stderr, sys.stdout or 'file://path', not {output_stream!r}")
    tensors: list[Any] = []
    texts = [""]
    order: list[int] = []

    def marked(leaf: Any) -> Any:
        if not isinstance(leaf, TensorLike):
            return leaf
        tensors.append(leaf)
        return _Gap(len(tensors) - 1)

    for place, item in enumerate(inputs):
        pieces = [item] if isinstance(item, str) else re.split("\0(\\d+)\0", pformat(map_leaves(marked, item)))
        texts[-1] += sep * (place > 0) + pieces[0]
        texts += pieces[2::2]
        order += map(int, pieces[1::2])
    texts[-1] += end
    attrs = {"texts": tuple(texts), "summarize": summarize, "output_stream": stream or output_stream}
    is_alone = len(inputs) == 1 and isinstance(inputs[0], TensorLike)  # Only then is a string not quoted.
    return create_op("PrintV2", [tensors[number] for number in order], name, is_alone=is_alone, **attrs)
