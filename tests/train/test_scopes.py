import threading

import numpy as np
import pytest

import graphdiff as tf


def names(variables):
    return [variable.op.name for variable in variables]


def initial(session, fetches):
    session.run(tf.global_variables_initializer())
    return session.run(fetches)


def test_names_follow_variable_scopes_and_ignore_name_scopes(graph):
    for _ in range(2):
        with tf.variable_scope("net", reuse=tf.AUTO_REUSE) as net, tf.name_scope("ops"):
            for _ in range(2):
                with tf.variable_scope(None, "dense"):
                    tf.get_variable("w", [])
            plain = tf.Variable(0.0, name="plain")
    with tf.variable_scope("elsewhere"), tf.variable_scope(net, auxiliary_name_scope=False):
        tf.get_variable("b", [])
        assert tf.no_op().name == "elsewhere/NoOp"
    assert names(net.global_variables()) == ["net/dense/w", "net/dense_1/w", "net/ops/plain", "net/b"]
    assert plain.op.name == "net_1/ops/plain" and net.original_name_scope == "net_1/"
    assert tf.get_variable_scope().name == ""


def test_reuse_is_inherited_checked_and_ends_with_its_scope(graph):
    with tf.variable_scope("a") as scope:
        w = tf.get_variable("w", [2])
        with pytest.raises(ValueError, match=r"(?s)a/w already exists.*test_scopes.py.*AUTO_REUSE"):
            tf.get_variable("w", [2])
        scope.reuse_variables()
        assert tf.get_variable("w") is w
        for arguments, message in [(("w", [3]), "shape"), (("w", None, tf.int32), "int32"), (("v", [2]), "not exist")]:
            with pytest.raises(ValueError, match=message):
                tf.get_variable(*arguments)
        with tf.variable_scope("inner", reuse=False) as inner:
            assert inner.reuse
    assert not tf.get_variable_scope().reuse
    with tf.Graph().as_default(), tf.variable_scope("a"):
        assert tf.get_variable("w", [2]) is not w


def test_each_thread_has_its_own_scope(graph):
    def work():
        with graph.as_default():
            tf.get_variable("theirs", [])

    with tf.variable_scope("mine"):
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    assert names(tf.global_variables()) == ["theirs"]


def test_a_scope_supplies_defaults_and_getters_nest(session):
    def doubling(getter, name, *args, **kwargs):
        return 2 * getter(name, *args, **kwargs)

    defaults = {"initializer": tf.constant_initializer(3), "dtype": tf.float64, "regularizer": tf.reduce_sum}
    with tf.variable_scope("outer", custom_getter=doubling, **defaults):
        with tf.variable_scope("inner", custom_getter=lambda getter, **kwargs: getter(**kwargs) + 1):
            a = tf.get_variable("a", [2])
        b = tf.get_variable("b", initializer=[1], regularizer=tf.no_regularizer)
    local = tf.get_local_variable("local", [], tf.int32)
    assert a.dtype is tf.float64 and tf.local_variables() == [local] and not local.trainable
    a, b, penalties = initial(session, [a, b, tf.losses.get_regularization_losses("outer/inner")])
    assert (a.tolist(), b.tolist(), penalties) == ([7, 7], [2], [6])


def test_a_scopes_defaults_can_be_set_later(session):
    with tf.variable_scope("net") as scope:
        scope.set_initializer(initializer=tf.ones_initializer())
        scope.set_dtype(dtype=tf.int64)
        w = tf.get_variable("w", [])
    assert (w.dtype, initial(session, w)) == (tf.int64, 1)


def test_misuse_is_refused(graph):
    for error, message, call in [
        (ValueError, "fully defined", lambda: tf.get_variable("v", [None])),
        (ValueError, "do not specify shape", lambda: tf.get_variable("v", [1], initializer=[1.0])),
        (ValueError, "float64", lambda: tf.get_variable("v", dtype=tf.float32, initializer=np.ones(1))),
        (ValueError, "needs an initializer", lambda: tf.get_variable("v", [1], tf.complex64)),
        (ValueError, r"\[2\], but.*\[3\]", lambda: tf.get_variable("v", [2], initializer=lambda *_, **__: tf.ones(3))),
        (NotImplementedError, "partitioner", lambda: tf.get_variable("v", [2], partitioner=len)),
        (TypeError, "default_name", lambda: tf.variable_scope(None)),
        (ValueError, "name_or_scope", lambda: tf.variable_scope(None, "x", reuse=True)),
        (TypeError, "a number", lambda: tf.constant_initializer(tf.ones([1]))),
        (ValueError, "floating", lambda: tf.random_normal_initializer(dtype=tf.int32)),
        (ValueError, "mode", lambda: tf.variance_scaling_initializer(mode="FAN")),
        (ValueError, "two axes", lambda: tf.orthogonal_initializer()([3])),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert not tf.global_variables()


def test_a_template_shares_its_variables_wherever_it_is_called(session):
    def scale(x, by):
        return x * tf.get_variable("w", initializer=by)

    early = tf.make_template("scale", scale, create_scope_now_=True, by=2.0)
    late = tf.make_template("scale", scale, by=3.0)
    with tf.variable_scope("user"):
        first = [early(1.0), late(1.0)]
    assert initial(session, [*first, early(10.0), late(10.0)]) == [2, 3, 20, 30]
    assert names(tf.global_variables()) == ["scale/w", "user/scale/w"] == names(early.variables + late.variables)
    careless = tf.make_template("careless", lambda: tf.Variable(1.0))
    careless()
    with pytest.raises(ValueError, match="after its first call"):
        careless()


def test_random_initialisers_have_their_spread_and_bounds(session):
    made, inputs, outputs = tf.initializers, 9 * 40, 9 * 80
    uniform, truncated = 3**0.5, 2 / 0.8796
    table = [  # The initialiser, its variance, and its bound in standard deviations.
        (None, 2 / (inputs + outputs), uniform),
        (made.glorot_normal(), 2 / (inputs + outputs), truncated),
        (made.he_normal(), 2 / inputs, truncated),
        (made.he_uniform(), 2 / inputs, uniform),
        (made.lecun_normal(), 1 / inputs, truncated),
        (made.lecun_uniform(), 1 / inputs, uniform),
        (made.variance_scaling(3, "fan_out", "untruncated_normal"), 3 / outputs, 6),
        (made.uniform_unit_scaling(2), 4 / inputs, uniform),
        (made.random_normal(stddev=2), 4, 6),
        (made.truncated_normal(stddev=2), (2 * 0.8796) ** 2, truncated),
        (made.random_uniform(-3, 3), 3, uniform),
    ]
    tf.set_random_seed(0)
    variables = [tf.get_variable(f"v{i}", [3, 3, 40, 80], initializer=row[0]) for i, row in enumerate(table)]
    for value, (initializer, variance, bound) in zip(initial(session, variables), table, strict=True):
        assert np.mean(value**2) == pytest.approx(variance, rel=0.04)
        assert 0.6 * bound < abs(value).max() / variance**0.5 < 1.001 * bound
        if initializer is not None:
            assert vars(type(initializer).from_config(initializer.get_config())) == vars(initializer)


def test_matrix_initialisers(session):
    orthogonal = tf.orthogonal_initializer(2.0, seed=1, dtype=tf.float64)
    wide, tall, eye = session.run([orthogonal([3, 7]), orthogonal([2, 4, 5]), tf.initializers.identity(3.0)([2, 3])])
    np.testing.assert_allclose(wide @ wide.T, 4 * np.eye(3), atol=1e-12)
    np.testing.assert_allclose(np.tensordot(tall, tall, [(0, 1), (0, 1)]), 4 * np.eye(5), atol=1e-12)
    np.testing.assert_array_equal(eye, 3 * np.eye(2, 3))
