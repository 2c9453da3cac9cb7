"""Look at a small physics-informed network with each of graphdiff's tools, and write it in other tools' formats.

It needs Graphviz, and the `formats` and `onnx` extras.
"""

import argparse
from pathlib import Path

import numpy as np

import graphdiff as tf


def layer(inputs: tf.Tensor, width: int, name: str) -> tf.Tensor:
    with tf.variable_scope(name):
        weights, biases = tf.get_variable("w", [inputs.shape[1], width]), tf.get_variable("b", [width])
        return inputs @ weights + biases


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("build/inspect"), help="the folder to write to")
    folder = parser.parse_args().output
    folder.mkdir(parents=True, exist_ok=True)

    # u'' = -u, with u(0) = 0 and u'(0) = 1.
    tf.set_random_seed(0)
    x = tf.placeholder(tf.float32, [None, 1], name="x")
    hidden = tf.tanh(layer(x, 32, "first"))
    hidden = tf.tanh(layer(hidden, 32, "second"))
    u = tf.add(x, x * x * layer(hidden, 1, "last"), name="u")
    (slope,) = tf.gradients(u, x, name="slope")
    (curvature,) = tf.gradients(slope, x, name="curvature")
    loss = tf.reduce_mean(tf.square(curvature + u))
    summary = tf.summary.scalar("loss", loss)
    step = tf.train.AdamOptimizer(0.003).minimize(loss)
    feeds = {x: np.linspace(0, 3, 4096)[:, None]}

    with tf.Session() as session, tf.summary.FileWriter(folder / "events", session.graph) as writer:
        session.run(tf.global_variables_initializer())
        for number in range(300):
            writer.add_summary(session.run([summary, step], feeds)[0], number)
        print(f"loss {session.run(loss, feeds):.1e}")

        print("\n== explain")
        print(session.explain(loss, feeds))

        print("\n== profile")
        session.profile(step, feeds, trace=folder / "trace.json")

        print("\n== find_nan")
        size = tf.sqrt(tf.square(u), name="size")
        print(session.find_nan(tf.gradients(size, x), feeds))

        print("\n== check_gradients")
        with session.graph.gradient_override_map({"Tanh": "HastyTanh"}):
            squashed = tf.tanh(x)
        try:
            tf.check_gradients(squashed, x, feeds, order=2)
        except AssertionError as error:
            print(error)

        tf.export.to_svg(curvature, folder / "curvature.svg", depth=0)
        tf.export.to_onnx(session, x, {"u": u, "curvature": curvature}, folder / "model.onnx")
        frozen = tf.graph_util.convert_variables_to_constants(session, session.graph_def, ["u"])
        tf.train.write_graph(frozen, folder, "model.pb", as_text=False)

    print("\n== import_graph_def")
    with tf.Graph().as_default(), tf.Session() as session:
        point = tf.constant([[1.0]])
        (value,) = tf.import_graph_def(folder / "model.pb", {"x:0": point}, ["u:0"])
        value, slope = session.run([value, tf.gradients(value, point)[0]])
        print(f"u(1) = {value.item():.3f} (exact {np.sin(1):.3f}), u'(1) = {slope.item():.3f} (exact {np.cos(1):.3f})")
    print(f"\nWrote {', '.join(sorted(path.name for path in folder.iterdir()))} in {folder}")


@tf.RegisterGradient("HastyTanh")
def _HastyTanhGrad(op: tf.Operation, grad: tf.Tensor) -> tf.Tensor:
    """Right once, and wrong twice."""
    return grad * tf.stop_gradient(1 - op.outputs[0] ** 2)


if __name__ == "__main__":
    main()
