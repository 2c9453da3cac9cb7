"""A graph as an object file and a C header."""

import math
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from codegen import ir
from graphdiff import __version__
from graphdiff.export.pure import PureFunction
from graphdiff.export.refusals import refuse_ops
from graphdiff.graph import format_dims, is_known
from graphdiff.graph.definition import OUT_OF_ROOM
from graphdiff.graph.errors import InvalidArgumentError
from graphdiff.session import Session

_C_TYPES = {"bool": "bool", "float16": "uint16_t", "float32": "float", "float64": "double"}
_C_TYPES |= {"complex64": "float", "complex128": "double"}
_STORAGE_NOTES = {"float16": ", as bits", "complex64": ", as pairs", "complex128": ", as pairs"}

_HEADER = """\
/* Written by graphdiff {version}. Link with {stem}.o and -lm.
 * It runs on {processor}. */
#ifndef {guard}
#define {guard}

#include <stdbool.h>
#include <stdint.h>

{sizes}

#ifdef __cplusplus
extern "C" {{
#endif

/* Arrays are row-major, and an output must not overlap another array. A call runs on its own
 * thread with {working_bytes:,} bytes of working memory, and any number of threads may call at once.
 * It returns
{statuses}
 */
int {stem}_run(
{parameters}
);

#ifdef __cplusplus
}}
#endif

#endif
"""


def to_c(
    session: Session,
    inputs: Any,
    outputs: Any,
    path: str | os.PathLike[str],
    *,
    batch_size: int | None = None,
    cpu: str | None = None,
) -> None:
    """Write `path.o` and `path.h`: the function from `inputs` to `outputs`, with the variables' present values.

    For a path that ends in `model`, it is `int model_run(inputs..., outputs...)`. Inputs and outputs are tensors, lists
    of them, or dicts that give them new names. `batch_size` fixes unknown leading extents. The code is for this
    machine's processor, or for the one that `cpu` names: "x86-64", "nehalem", "haswell", "skylake-avx512" or "neon".
    """
    from codegen.cpu.host import PROCESSORS, current_host, named_host
    from codegen.cpu.standalone import OUT_OF_MEMORY, compile_object

    path = Path(path)
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", path.name):
        raise ValueError(f"the path must end in a C identifier, which names the function, and not in {path.name!r}")
    if cpu is not None and cpu not in PROCESSORS:
        raise ValueError(f"cpu must be None or one of {', '.join(PROCESSORS)}, not {cpu!r}")
    function = PureFunction(session, inputs, outputs, batch_size, "C", has_blocks=True)
    for x, shape in zip(function.inputs.values(), function.shapes, strict=True):
        if not is_known(shape):
            hint = "pass batch_size, or use set_shape"
            raise ValueError(f"C needs fixed shapes, but input '{x.name}' has shape {format_dims(shape)}; {hint}")
    try:
        program = function.lower(function.shapes)
    except InvalidArgumentError as error:
        raise ValueError(error.message) from None
    host = current_host() if cpu is None else named_host(cpu)
    compiled = compile_object(program, f"{path.name}_run", host)
    unbounded = (check.origin for check in compiled.checks if check.message == OUT_OF_ROOM)
    refuse_ops(function.headline, dict.fromkeys(unbounded, "the memory that it needs depends on the inputs' values"))

    statuses = {0: "if all is well", OUT_OF_MEMORY: "if there is no memory"}
    statuses |= {n: f"if {check.origin} fails: {check.message}" for n, check in enumerate(compiled.checks, 1)}
    names = _identifiers([*(f"in_{name}" for name in function.inputs), *(f"out_{name}" for name in function.outputs)])
    arrays = dict(zip(names, program.feeds + program.results, strict=True))
    header = _HEADER.format(
        version=__version__,
        stem=path.name,
        guard=f"GRAPHDIFF_{path.name}_H",
        processor=f"{host.triple}, on a processor with the instructions of {host.cpu}",
        sizes="\n".join(f"#define {f'{path.name}_{name}_SIZE'.upper()} {_length(x)}" for name, x in arrays.items()),
        working_bytes=compiled.working_bytes,
        statuses="\n".join(f" * {status:4} {_comment(meaning)}" for status, meaning in statuses.items()),
        parameters="\n".join(_parameters(arrays)),
    )
    Path(f"{path}.o").write_bytes(compiled.code)
    Path(f"{path}.h").write_text(header, encoding="ascii")


def _identifiers(names: Iterable[str]) -> list[str]:
    """They differ even in capitals."""
    found: dict[str, str] = {}
    for name in names:
        identifier = re.sub(r"[^A-Za-z0-9]+", "_", name)
        while identifier.upper() in found:
            identifier += "2"
        found[identifier.upper()] = identifier
    return list(found.values())


def _length(array: ir.Value) -> int:
    return math.prod(array.shape) * (2 if array.dtype.kind == "c" else 1)


def _parameters(arrays: dict[str, ir.Value]) -> Iterator[str]:
    for number, (name, array) in enumerate(arrays.items(), 1):
        dtype = array.dtype.name
        declaration = f"{'const ' * name.startswith('in_')}{_C_TYPES.get(dtype, f'{dtype}_t')} *{name}"
        note = f"{dtype} {format_dims(array.shape)}{_STORAGE_NOTES.get(dtype, '')}"
        yield f"    {declaration}{',' * (number < len(arrays))} /* {note} */"


def _comment(text: str) -> str:
    """One line of ASCII that cannot end a comment, or join the next line to it."""
    return ascii(text)[1:-1].replace("\\'", "'").replace("*/", "* /").replace("/*", "/ *").replace("??", "? ?") + "."
