import onnx
import onnxruntime
import pytest

from graphdiff.export import to_onnx
from tests.support.fresh_graph import graph, session  # noqa: F401
from tests.support.interpreter_backend import programs  # noqa: F401

OPTIONS = onnxruntime.SessionOptions()
OPTIONS.intra_op_num_threads, OPTIONS.log_severity_level = 1, 3


@pytest.fixture
def export(tmp_path):
    """Exports, checks and loads an ONNX model, and gives it as a function."""

    def exported(source, inputs, outputs, **options):
        to_onnx(source, inputs, outputs, tmp_path / "model.onnx", **options)
        onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
        model = onnxruntime.InferenceSession(tmp_path / "model.onnx", OPTIONS)

        def run(*arrays):
            return model.run(None, {x.name: array for x, array in zip(model.get_inputs(), arrays, strict=True)})

        run.inputs, run.outputs = (
            {x.name: x.shape for x in ends} for ends in (model.get_inputs(), model.get_outputs())
        )
        return run

    return exported
