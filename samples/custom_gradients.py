"""Give tanh other gradients, differentiate through them twice, and list the ops that each call appends."""

import numpy as np

import graphdiff as tf

POINTS = [-1.0, -0.5, 0.5, 1.0]
WEIGHTS = [1.0, -1.0, 1.0, -1.0]
"""The incoming gradient has both signs on each side of zero."""


@tf.RegisterGradient("GuidedTanh")
def _GuidedTanhGrad(op: tf.Operation, grad: tf.Tensor) -> tf.Tensor:
    """Passes a positive incoming gradient, and a tenth of a negative one."""
    with tf.control_dependencies([grad]):
        return tf.raw_ops.TanhGrad(y=op.outputs[0], dy=tf.where(grad > 0, grad, 0.1 * grad))


@tf.RegisterGradient("PenalisedTanh")
def _PenalisedTanhGrad(op: tf.Operation, grad: tf.Tensor) -> tf.Tensor:
    """A quarter of the slope where the input is negative."""
    with tf.control_dependencies([grad]):
        slope = tf.raw_ops.TanhGrad(y=op.outputs[0], dy=grad)
        return tf.where(op.inputs[0] > 0, slope, 0.25 * slope)


def show(gradient_name: str) -> None:
    print(f"\n{gradient_name}")
    graph = tf.Graph()
    with graph.as_default(), tf.Session() as session:
        x = tf.placeholder(tf.float32, [len(POINTS)], name="x")
        with graph.gradient_override_map({"Tanh": gradient_name}):
            y = tf.tanh(x) * WEIGHTS
        for order in ("first", "second"):
            known = len(graph.get_operations())
            (y,) = tf.gradients(y, x, name=order)
            print(f"  {order} derivative: {np.array2string(session.run(y, {x: POINTS}), precision=5)}")
            for op in graph.get_operations()[known:]:
                print(f"    {op.type:<10} {op.name}")


def main() -> None:
    print(f"y = tanh(x) * {WEIGHTS}, at x = {POINTS}")
    for gradient_name in ("Tanh", "GuidedTanh", "PenalisedTanh"):
        show(gradient_name)


if __name__ == "__main__":
    main()
