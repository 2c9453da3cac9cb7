"""Writes this release's saved graphs to a new folder here. Every later release must open them, so none is ever changed.

Each holds `y = mean(tanh(x @ w))` and `slope`, its gradient for `x`.
"""

from pathlib import Path

import graphdiff as tf

if __name__ == "__main__":
    folder = Path(__file__).parent / tf.__version__
    folder.mkdir()
    x = tf.placeholder(tf.float32, [None, 2], name="x")
    y = tf.reduce_mean(tf.tanh(x @ tf.Variable([[1.0, 2.0], [-1.0, 0.5]], name="w")), name="y")
    slope = tf.identity(tf.gradients(y, x)[0], name="slope")
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        frozen = tf.graph_util.convert_variables_to_constants(session, session.graph_def, ["y", "slope"])
        tf.train.write_graph(frozen, folder, "frozen.pb", as_text=False)
        tf.train.write_graph(frozen, folder, "frozen.pbtxt")
        tf.saved_model.simple_save(session, folder / "saved_model", {"x": x}, {"y": y, "slope": slope})
