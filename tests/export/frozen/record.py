"""Writes the files in this folder. It needs TensorFlow, and not graphdiff.

Each graph has a placeholder `x` and a result `y`. The .npz holds an `x`, and TensorFlow's `y` and its derivatives.
"""

from pathlib import Path

import numpy as np
import tensorflow as tf2
import tensorflow.compat.v1 as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

FOLDER = Path(__file__).parent
RANDOM = np.random.default_rng(0)


def weights(*shape, **options):
    return tf.Variable(RANDOM.uniform(-0.7, 0.7, shape).astype(np.float32), **options)


def residual(x):
    """It holds TensorFlow's own gradient ops, to second order."""
    u = tf.tanh(tf.concat([x[:, :1], x[:, 1:] ** 2], 1) @ weights(2, 4, use_resource=False) + weights(4)) @ weights(
        4, 1
    )
    (slope,) = tf.gradients(u, x)
    return slope[:, 1:] + u * slope[:, :1] - 0.1 * tf.gradients(tf.reduce_mean(slope[:, 0]), x)[0][:, :1]


def classifier(x):
    h = tf.nn.bias_add(tf.nn.conv2d(x, weights(3, 3, 2, 4), 1, "SAME"), weights(4))
    h = tf.nn.fused_batch_norm(h, weights(4), weights(4), weights(4), 1 + weights(4), is_training=False)[0]
    h = tf.nn.avg_pool(tf.nn.max_pool(tf.nn.relu(h), 2, 2, "VALID"), 2, 1, "SAME")
    logits = tf.reshape(h, [tf.shape(h)[0], -1]) @ weights(16, 3)
    loss = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=tf.argmin(logits, 1), logits=logits)
    return tf.nn.softmax(logits) + tf.gradients(loss, logits)[0] * 0.5


def assorted(x):
    rows = tf.gather(weights(5, 3), [4, 0, 0, 2]) * tf.raw_ops.ClipByValue(t=x, clip_value_min=-0.5, clip_value_max=0.5)
    sums = tf.segment_sum(tf.einsum("ij,kj->ik", rows, tf.nn.softplus(x)), [0, 0, 1, 1])
    sums += tf.gradients(tf.reduce_prod(sums, 1), sums)[0]
    mixed = tf.stack(tf.split(tf.pad(tf.div(sums, 3.0), [[0, 0], [1, 1]]), 2, 1))
    return tf.where(mixed > 0, tf.sigmoid(mixed), tf.cast(tf.constant(1.5, tf.float16), tf.float32) * tf.exp(mixed))


def record(graph_def, name, shape, output, second_order=True):
    tf.train.write_graph(graph_def, str(FOLDER), name, as_text=name.endswith(".pbtxt"))
    value = RANDOM.uniform(-1, 1, shape).astype(np.float32)
    with tf.Graph().as_default(), tf.Session() as session:
        x, y = tf.import_graph_def(graph_def, return_elements=["x:0", output])
        results = [y]
        for _ in range(2 * second_order):
            results += tf.gradients(tf.square(results[-1]), x)
        np.savez(FOLDER / f"{Path(name).stem}.npz", value, *session.run(results, {x: value}))


def main():
    function = tf2.function(lambda x: tf.identity(tf2.nn.gelu(x @ matrix), "y"))
    matrix = tf2.Variable(RANDOM.uniform(-1, 1, (3, 2)).astype(np.float32))
    concrete = function.get_concrete_function(tf2.TensorSpec([None, 3], name="x"))
    record(convert_variables_to_constants_v2(concrete).graph.as_graph_def(), "function.pbtxt", (4, 3), "y:0")
    for build, shape in (residual, (5, 2)), (classifier, (2, 4, 4, 2)), (assorted, (4, 3)):
        with tf.Graph().as_default() as graph, tf.Session() as session:
            tf.identity(build(tf.placeholder(tf.float32, (None, *shape[1:]), "x")), "y")
            session.run(tf.global_variables_initializer())
            frozen = tf.graph_util.convert_variables_to_constants(session, graph.as_graph_def(), ["y"])
        # TensorFlow cannot differentiate its sparse cross entropy again.
        record(frozen, f"{build.__name__}.pb", shape, "y:0", second_order=build is not classifier)
    with tf.Graph().as_default() as graph:
        tf.assign_add(tf.Variable(1.5, use_resource=True, name="count"), 2.0, name="step")
    tf.train.write_graph(graph, str(FOLDER), "resource.pb", as_text=False)


if __name__ == "__main__":
    main()
