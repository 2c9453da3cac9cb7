"""The `tensorflow` alias. It changes the process, so these run `graphdiff run` on scripts."""

import gzip
import os
import struct
import subprocess
import sys
import textwrap

import pytest


@pytest.fixture
def run(tmp_path):
    def run_script(source, *arguments, **environment):
        script = tmp_path / "script.py"
        script.write_text(textwrap.dedent(source))
        command = [sys.executable, "-m", "graphdiff", "run", script, *arguments]
        return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)

    return run_script


def test_a_script_gets_its_arguments_neighbours_and_exit_code(run, tmp_path):
    (tmp_path / "neighbour.py").write_text("from tensorflow.python.platform import flags\n")
    source = """
        import tensorflow as tf
        from neighbour import flags
        flags.DEFINE_integer("steps", 1, "")
        tf.app.flags.DEFINE_boolean("train", True, "")

        def main(others):
            tf.logging.info("hidden")
            tf.logging.set_verbosity(tf.logging.INFO)
            tf.logging.info("%d steps", tf.flags.FLAGS.steps)
            print(flags.FLAGS.train, others[1:])
            return 3

        if __name__ == "__main__":
            tf.app.run()
    """
    result = run(source, "--steps", "7", "--notrain", "--version", "file")
    assert (result.returncode, result.stdout) == (3, "False ['--version', 'file']\n"), result.stderr
    assert result.stderr == "INFO:tensorflow:7 steps\n"


def test_internal_modules_and_old_names_work(run):
    source = """
        import numpy as np
        import tensorflow as tf
        import tensorflow.compat.v1 as v1
        import tensorflow.contrib.slim as slim
        from tensorflow.contrib.layers.python import layers
        from tensorflow.python.client import device_lib
        from tensorflow.python.framework import ops
        from tensorflow.python.ops import array_ops, gen_math_ops, gen_nn_ops, math_ops, nn_ops
        from tensorflow.python.ops.gradients_impl import _hessian_vector_product
        from tensorflow.python.training.moving_averages import assign_moving_average

        assert tf.compat.v1 is v1 is v1.compat.v1 and v1.Session is tf.Session
        assert (tf.__version__[:2], v1.__version__[:2]) == ("1.", "2.")
        assert layers.batch_norm is slim.batch_norm and nn_ops.relu is tf.nn.relu
        assert device_lib.list_local_devices()[0].device_type == "CPU"

        @ops.RegisterGradient("Doubled")
        def _doubled(op, grad):
            with ops.control_dependencies([grad]):
                return 2 * gen_math_ops._tanh_grad(math_ops.conj(op.outputs[0]), grad)

        x = tf.constant([0.5, -1.0])
        assert x._op is x.op
        with tf.get_default_graph().gradient_override_map({"Tanh": "Doubled"}):
            y = tf.tanh(x)
        image, window = tf.reshape(x, [1, 1, 2, 1]), [1, 1, 2, 1]
        pooled = tf.nn.max_pool(image, window, window, "VALID")
        average = tf.Variable([0.0, 0.0])
        checks = [
            (tf.gradients(y, x)[0], 2 / np.cosh([0.5, -1]) ** 2),
            (tf.select(x > 0, tf.mul(x, x), tf.sub(x, 1)), [0.25, -2]),
            (tf.pack(tf.unpack(x)[::-1]), [-1, 0.5]),
            (tf.concat(0, tf.split(0, 2, x)[::-1]), [-1, 0.5]),
            (tf.concat(tf.split(x, 2, 0), axis=0), [0.5, -1]),
            (gen_nn_ops._relu_grad(array_ops.ones_like(x), x), [1, 0]),
            (gen_nn_ops._max_pool_grad(image, pooled, pooled, window, window, b"VALID"), [0.5, 0]),
            (gen_nn_ops.avg_pool_grad(window, pooled, window, window, "VALID"), [0.25, 0.25]),
            (_hessian_vector_product(x**3, [x], [x])[0], [1.5, 6]),
            (tf.contrib.nccl.all_sum([x, x * x])[1], [0.75, 0]),
            (assign_moving_average(average, x, 0.9), [0.5, -1]),
        ]
        with tf.Session() as session:
            session.run(tf.initialize_variables(tf.all_variables()))
            for actual, (_, expected) in zip(session.run([tensor for tensor, _ in checks]), checks):
                np.testing.assert_allclose(actual.ravel(), expected, rtol=1e-5)

        import graphdiff
        assert not hasattr(graphdiff, "select") and not hasattr(tf, "session")
        try:
            tf.nn.soft_max
        except AttributeError as error:
            print(error)
        from tensorflow.data import Dataset
    """
    result = run(source)
    assert "graphdiff has no tf.nn.soft_max. The nearest that it has: tf.nn.softmax" in result.stdout, result.stderr
    assert "ModuleNotFoundError: graphdiff has no tf.data. Input pipelines are out of scope" in result.stderr


def test_mnist_is_read_from_local_files_and_defun_replaces_a_gradient(run, tmp_path):
    for part in "train", "t10k":
        labels, images = bytes(range(6)), bytes(51 * label for label in range(6) for _ in range(784))
        (tmp_path / f"{part}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(struct.pack(">2I", 2049, 6) + labels))
        header = struct.pack(">4I", 2051, 6, 28, 28)
        (tmp_path / f"{part}-images-idx3-ubyte.gz").write_bytes(gzip.compress(header + images))
    source = """
        import sys
        import numpy as np
        import tensorflow as tf
        from tensorflow.examples.tutorials.mnist import input_data
        from tensorflow.python.framework import function

        mnist = input_data.read_data_sets(sys.argv[1], one_hot=True, validation_size=2)
        images, labels = map(np.concatenate, zip(mnist.train.next_batch(3), mnist.train.next_batch(5)))
        assert sorted(labels[:4].argmax(1)) == sorted(labels[4:].argmax(1)) == [2, 3, 4, 5]
        assert images.shape == (8, 784) and mnist.train.epochs_completed == 1 and mnist.test.num_examples == 6
        np.testing.assert_allclose(images[:, 0], labels.argmax(1) / 5)

        @function.Defun(tf.float32, python_grad_func=lambda op, dy: dy * op.outputs[0])
        def doubled(x):
            return 2 * x

        x = tf.constant(3.0)
        loss = tf.nn.sigmoid_cross_entropy_with_logits(logits=x, targets=1.0)
        actual = tf.Session().run([loss, *tf.gradients(doubled(x), x)])
        np.testing.assert_allclose(actual, [np.log1p(np.exp(-3)), 6], rtol=1e-6)
        input_data.read_data_sets(sys.argv[1] + "/elsewhere")
    """
    assert "graphdiff downloads nothing" in run(source, tmp_path).stderr


def test_deepxde_fits_a_poisson_problem_and_restores_it(run, tmp_path):
    source = """
        import sys
        import deepxde as dde
        import numpy as np

        dde.config.set_default_float("float64")
        dde.config.set_random_seed(0)
        line = dde.geometry.Interval(-1, 1)
        edges = dde.icbc.DirichletBC(line, lambda x: 0, lambda x, on_boundary: on_boundary)
        data = dde.data.PDE(line, lambda x, y: dde.grad.hessian(y, x) + 2, edges, 32, 2)
        model = dde.Model(data, dde.nn.FNN([1, 16, 16, 1], "tanh", "Glorot uniform"))
        model.compile("adam", lr=1e-2)
        model.train(iterations=200, callbacks=[dde.callbacks.PDEPointResampler(period=50)])
        early = model.save(sys.argv[1])
        points = np.linspace(-1, 1, 9)[:, None]
        before = model.predict(points)
        dde.optimizers.set_LBFGS_options(maxiter=200)
        model.compile("L-BFGS")
        model.train()
        np.testing.assert_allclose(model.predict(points), 1 - points**2, atol=1e-3)
        model.restore(early)
        np.testing.assert_array_equal(model.predict(points), before)
    """
    result = run(source, tmp_path / "model", DDE_BACKEND="tensorflow.compat.v1")
    assert result.returncode == 0, result.stderr
