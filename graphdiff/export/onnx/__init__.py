"""ONNX models, translated from the compiler's primitives so that no op needs a rule of its own."""

import os
from typing import Any

from graphdiff.export.pure import PureFunction
from graphdiff.formats.extras import require
from graphdiff.session import Session


def to_onnx(
    session: Session, inputs: Any, outputs: Any, path: str | os.PathLike[str], *, batch_size: int | None = None
) -> None:
    """Write the function from `inputs` to `outputs` as an ONNX model, with the variables' present values.

    Each is a tensor, a list of tensors, or a dict that gives them new names. Unknown extents of the inputs stay free,
    unless `batch_size` fixes the leading ones. Ops that are random, change a variable or run in Python are refused.
    """
    path, onnx = os.fspath(path), require("onnx", "onnx")
    from graphdiff.export.onnx.translation import translate

    onnx.save(translate(PureFunction(session, inputs, outputs, batch_size, "ONNX")), path, "protobuf")
