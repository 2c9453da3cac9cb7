"""Object files and headers, built into programs by the system's C compiler."""

import ctypes
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import graphdiff as tf
from graphdiff.export import to_c
from tests.support.exported_cases import assert_same, burgers

STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]
MAIN = """
#include <stdio.h>
#include "net.h"
int main(void) {
    static float x[NET_IN_X_SIZE], t[NET_IN_T_SIZE], u[NET_OUT_U_SIZE], f[NET_OUT_F_SIZE], dw[NET_OUT_DW_SIZE];
    if (!fread(x, sizeof x, 1, stdin) || !fread(t, sizeof t, 1, stdin) || net_run(x, t, u, f, dw)) return 1;
    return !(fwrite(u, sizeof u, 1, stdout) && fwrite(f, sizeof f, 1, stdout) && fwrite(dw, sizeof dw, 1, stdout));
}
"""


def load(path):
    """The exported function, through a shared library, as a function of arrays."""
    subprocess.run(["cc", "-std=c99", *STRICT, "-fsyntax-only", f"{path}.h"], check=True)
    subprocess.run(["cc", "-shared", "-Wl,--fatal-warnings", f"{path}.o", "-lm", "-o", f"{path}.so"], check=True)
    function = getattr(ctypes.CDLL(f"{path}.so"), f"{path.name}_run")
    return lambda *arrays: function(*(ctypes.c_void_p(x.ctypes.data) for x in arrays))


@pytest.mark.parametrize("rows", [1, 3000])
@pytest.mark.needs("cc")
def test_a_c_program_computes_a_network_and_its_derivatives(session, tmp_path, rows):
    net = burgers()
    session.run(tf.global_variables_initializer())
    outputs = {"u": net.u, "f": net.residual, "dw": net.gradients[2]}
    to_c(session, [net.x, net.t], outputs, tmp_path / "net", batch_size=rows)
    (tmp_path / "main.c").write_text(MAIN)
    subprocess.run(["cc", "-std=c99", *STRICT, "main.c", "net.o", "-lm"], cwd=tmp_path, check=True)
    x, t = np.random.default_rng(0).uniform(-1, 1, (2, rows, 1)).astype(np.float32)
    written = subprocess.run([tmp_path / "a.out"], input=x.tobytes() + t.tobytes(), capture_output=True, check=True)
    expected = session.run(list(outputs.values()), {net.x: x, net.t: t})
    assert_same(np.split(np.frombuffer(written.stdout, np.float32), [rows, 2 * rows]), [y.ravel() for y in expected])
    symbols = subprocess.run(["nm", "-g", "--defined-only", "net.o"], cwd=tmp_path, capture_output=True, text=True)
    assert symbols.stdout.split()[2:] == ["net_run"]


@pytest.mark.needs("cc")
def test_threads_may_call_at_once(session, tmp_path):
    weights = np.random.default_rng(0).normal(size=(300, 300))
    x = tf.placeholder(tf.float64, [200, 300])
    to_c(session, x, tf.sin(x @ weights) @ weights, tmp_path / "wide")
    function = load(tmp_path / "wide")
    xs = np.random.default_rng(1).normal(size=(8, 200, 300))
    ys = np.empty_like(xs)
    with ThreadPoolExecutor(4) as pool:
        assert not any(pool.map(function, xs, ys))
    assert_same(ys, np.sin(xs @ weights) @ weights)


@pytest.mark.needs("cc")
def test_every_kind_of_dtype_and_awkward_names(session, tmp_path):
    values = [np.array([1 + 2j, -3j]), np.array([1.5, -2], np.float16), np.array([True, False]), np.int8([7, -3])]
    xs = [tf.placeholder(value.dtype, [2], name="int") for value in values]
    ys = [xs[0] * xs[0], xs[1] * 2, ~xs[2], xs[3] + 1, xs[3], tf.zeros([0])]
    names = ['*/ "; #error', "é\n<b>", "a b", "a/b", "A_B", "while"]
    to_c(session, xs, dict(zip(names, ys, strict=True)), str(tmp_path / "kinds"))
    expected = [values[0] ** 2, values[1] * 2, ~values[2], values[3] + 1, values[3], np.zeros(0, np.float32)]
    results = [np.zeros_like(y) for y in expected]
    assert load(tmp_path / "kinds")(*values, *results) == 0
    for result, y in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result, y)


@pytest.mark.needs("cc")
def test_a_failed_check_is_a_status_that_the_header_explains(session, tmp_path):
    index = tf.placeholder(tf.int32, [])
    to_c(session, index, tf.gather([1.0, 2.0], index, name="pick"), tmp_path / "table")
    function, result = load(tmp_path / "table"), np.zeros((), np.float32)
    assert (function(np.array(1, np.int32), result), result) == (0, 2)
    assert function(np.array(2, np.int32), result) == 1
    assert "1 if GatherV2 'pick' fails" in (tmp_path / "table.h").read_text()


@pytest.mark.needs("cc")
def test_loops_and_branches(session, tmp_path):
    rng = np.random.default_rng(0)
    xs, weights = tf.placeholder(tf.float64, [7, 3, 40]), tf.Variable(rng.normal(size=(40, 40)) / 6)
    states = tf.scan(lambda h, x: tf.tanh(h @ weights + x), xs)

    def shrink(x):
        return tf.cond(x[0, 0] > 0, lambda: tf.nn.softmax(x) * x, lambda: x / 2)

    outputs = [states, *tf.gradients(states, weights), tf.while_loop(lambda x: tf.norm(x) > 0.1, shrink, [xs[0]])]
    session.run(weights.initializer)
    to_c(session, xs, outputs, tmp_path / "loops")
    values = rng.normal(size=(7, 3, 40))
    expected = session.run(outputs, {xs: values})
    results = [np.zeros_like(y) for y in expected]
    assert load(tmp_path / "loops")(values, *results) == 0
    assert_same(results, expected)


@pytest.mark.parametrize(
    ("step", "order", "reason"),
    [
        (lambda x: x + tf.random_uniform([2]), 0, "RandomUniform: it is random"),
        (lambda x: tf.py_func(np.exp, [x], tf.float32), 0, "PyFunc: it runs in Python"),
        (lambda x: tf.concat([x, x], 0), 0, "While: the shapes in it vary"),
        (tf.exp, 1, "While: the memory that it needs depends on the inputs' values"),
    ],
)
def test_a_loop_that_c_cannot_carry_is_refused(session, tmp_path, step, order, reason):
    x = tf.placeholder(tf.float32, [2])
    y = tf.while_loop(lambda x: tf.reduce_sum(x) < 9, step, [x], [tf.TensorShape(None)])
    with pytest.raises(ValueError, match=reason):
        to_c(session, x, tf.gradients(y, x) if order else y, tmp_path / "loop")
    assert not list(tmp_path.iterdir())


def test_code_for_another_processor(session, tmp_path):
    x = tf.placeholder(tf.float32, [4])
    for cpu, machine in ("x86-64", 62), ("neon", 183):
        to_c(session, x, tf.exp(x), tmp_path / "model", cpu=cpu)
        assert (tmp_path / "model.o").read_bytes()[18] == machine


def test_what_cannot_be_exported_writes_nothing(session, tmp_path):
    x, count = tf.placeholder(tf.float32, [None, 2], name="x"), tf.placeholder(tf.int32, [])
    weight, path = tf.Variable(1.0), tmp_path / "model"
    with pytest.raises(ValueError, match=r"'x:0' has shape \[\?, 2\]; pass batch_size"):
        to_c(session, x, x * 2, path)
    with pytest.raises(ValueError, match="C identifier"):
        to_c(session, x, x * 2, tmp_path / "my model", batch_size=1)
    with pytest.raises(ValueError, match="cpu must be"):
        to_c(session, x, x * 2, path, batch_size=1, cpu="z80")
    with pytest.raises(tf.errors.FailedPreconditionError):
        to_c(session, x, x * weight, path, batch_size=1)
    with pytest.raises(tf.errors.InvalidArgumentError, match="must be fed"):
        to_c(session, [], x * 2, path)
    with pytest.raises(ValueError, match=r"(?s)AssignAdd: it changes.*Fill: its shape depends.*RandomUniform: it is"):
        to_c(session, count, [tf.random_uniform([2]), weight.assign_add(1.0), tf.fill([count], 1.0)], path)
    assert not list(tmp_path.iterdir())
