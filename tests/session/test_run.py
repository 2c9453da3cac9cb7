import collections
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import graphdiff as tf
from graphdiff.session.feeds import as_feed


def test_results_keep_the_structure_of_the_fetches(session):
    Pair = collections.namedtuple("Pair", "left right")
    a, nothing = tf.constant(3, name="a"), tf.no_op()
    for _ in range(2):
        assert session.run(a) == 3 and type(session.run(a)) is np.int32
        assert session.run([a]) == [3] and session.run((a,)) == (3,) and session.run([]) == []
        assert session.run([a, "a:0", "a", nothing]) == [3, 3, None, None]
        assert type(session.run([Pair(a, a)])[0]) is Pair and type(session.run([(a, a)])[0]) is tuple
        assert session.run(collections.OrderedDict(z=[a], y={})) == collections.OrderedDict(z=[3], y={})


@pytest.mark.parametrize(
    "fetch, error", [(None, TypeError), (np.ones(2), TypeError), ([1.5], TypeError), ("absent:0", ValueError)]
)
def test_bad_fetches_are_refused(session, fetch, error):
    session.run([])
    with pytest.raises(error, match="cannot fetch"):
        session.run(fetch)


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "spoil",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        unaligned,
        np.ma.array,
        lambda x: x.astype(">f4"),
        lambda x: x.astype(int),
        lambda x: np.repeat(x, 2, 1)[:, ::2],
        lambda x: np.broadcast_to(x, x.shape),
    ],
)
def test_any_layout_of_a_feed_gives_the_same_result(session, spoil):
    x, clean = tf.placeholder(tf.float32, [None, 3]), np.arange(6, dtype="float32").reshape(2, 3)
    y = x + x
    for value in [clean, spoil(clean)]:
        np.testing.assert_array_equal(session.run(y, {x: value}), 2 * clean)


def test_a_read_only_feed_is_not_copied():
    value = np.frombuffer(bytes(16), "float32")
    assert as_feed(tf.placeholder(tf.float32), value) is value


def test_a_fetched_feed_is_a_copy(session):
    x, value = tf.placeholder(tf.float32, [2]), np.ones(2, "float32")
    for result in session.run([x, tf.identity(x)], {x: value}):
        assert result.tolist() == [1, 1] and not np.shares_memory(result, value)


def test_bad_feeds_are_refused_after_good_ones(session):
    x = tf.placeholder(tf.float32, [None, 2], "x")
    y = -x
    session.run(y, {x: [[1, 2]]})
    for value, error in [([1, 2], ValueError), ([["a", "b"]], ValueError), (None, TypeError), ([[y, 1]], TypeError)]:
        with pytest.raises(error, match=r"cannot feed 'x:0', which is float32 \[\?, 2\]"):
            session.run(y, {x: value})
    for key in [x.op, "absent:0", 3]:
        with pytest.raises(TypeError, match="cannot feed"):
            session.run(y, {key: 1})
    assert session.run(y, {x: [[1, 2]]}).tolist() == [[-1, -2]]


def test_feeds_may_be_nested_unused_or_in_any_order(session):
    a, b, unused = (tf.placeholder(tf.int32, []) for _ in range(3))
    y = a - b
    for feeds in [{a: 5, b: 2}, {b: 2, a: 5}, {unused: 0, a: 5, b.name: 2}, {(a, (b,)): (5, [2])}] * 2:
        assert session.run(y, feeds) == 3


def test_indexed_slices_are_fetched_and_fed_in_parts(session):
    rows = tf.IndexedSlices(tf.constant([[1.0], [2.0]]), tf.constant([2, 2]), tf.constant([3, 1]))
    got = session.run(rows)
    assert (got.indices.tolist(), got.dense_shape.tolist()) == ([2, 2], [3, 1])
    dense = session.run(tf.convert_to_tensor(rows), {rows: got._replace(indices=[0, 2])})
    assert dense.tolist() == [[1], [0], [2]]


def test_a_fed_op_still_runs_for_its_control_edges(session):
    count, x = tf.Variable(0), tf.placeholder(tf.int32, [])
    tick = tf.assign_add(count, 1)
    with tf.control_dependencies([tick, x]):
        gated = tf.constant(1)
    session.run(count.initializer)
    assert session.run(tick + x, {tick: 10, x: 0}) == 10 and session.run(count) == 0
    assert session.run(gated + tick, {tick: 10, x: 0}) == 11 and session.run(count) == 1
    with pytest.raises(tf.errors.InvalidArgumentError, match="must be fed"):
        session.run(gated)


def test_a_default_is_used_unless_fed(session):
    x = tf.placeholder_with_default([1.0], [None])
    y = tf.reduce_sum(x)
    assert (session.run(y), session.run(y, {x: [2, 3]})) == (1, 5)


def test_shapes_that_clash_at_run_time_are_reported_with_the_line(session):
    a, b = tf.placeholder(tf.float32, [None], "a"), tf.placeholder(tf.float32, [None], "b")
    total = a + b
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"(?s)'a:0'  float32 \[2\].*\[3\].*total = a \+ b"):
        session.run(total, {a: [1, 2], b: [1, 2, 3]})


def test_a_shape_that_overflows_is_refused(session):
    with pytest.raises(tf.errors.InvalidArgumentError, match="too many elements"):
        session.run(tf.fill([10**10, 10**10], 1.0))


def test_callables(session):
    x = tf.placeholder(tf.float32)
    y = x * 2
    assert session.make_callable(y, [x])(2) == 4 and session.make_callable([y, y.op], [x])(3) == [6, None]
    call = session.make_callable({"y": (y,)}, [x])
    assert call(4) == {"y": (8,)}
    with pytest.raises(TypeError, match="takes 1 values"):
        call()
    session.close()
    for attempt in [lambda: call(4), lambda: session.run(y, {x: 1})]:
        with pytest.raises(RuntimeError, match="closed"):
            attempt()


def test_interactive_sessions_close_in_any_order():
    one = tf.constant(1)
    first, second = tf.InteractiveSession(), tf.InteractiveSession()
    first.close()
    assert tf.get_default_session() is second and one.eval() == 1
    second.close()
    with pytest.raises(ValueError, match="no default session"):
        one.eval()


def test_runs_from_several_threads_take_turns(session):
    total, x = tf.Variable(0), tf.placeholder(tf.int32, [None])
    add = tf.assign_add(total, tf.reduce_sum(x))
    session.run(total.initializer)
    with ThreadPoolExecutor(4) as pool:
        seen = list(pool.map(lambda n: session.run(add, {x: [1] * (1 + n % 2)}), range(400)))
    assert len(set(seen)) == 400 and session.run(total) == 600


def test_options_that_cannot_work_are_refused():
    with pytest.raises(ValueError, match="target"):
        tf.Session("elsewhere")
    with pytest.raises(TypeError, match="graph="):
        tf.Session(tf.Graph())
    with pytest.raises(TypeError, match="operation_timeout_in_ms"):
        tf.ConfigProto(operation_timeout_in_ms=5)
    with pytest.raises(ValueError, match="intra_op"):
        tf.Session(config=tf.ConfigProto(intra_op_parallelism_threads=-1))


def test_explain_shows_each_level_and_changes_nothing(session):
    x, v = tf.placeholder(tf.float32, [None]), tf.Variable(1.0)
    step = tf.assign_add(v, tf.reduce_sum(tf.tanh(x)))
    explanation = session.explain(step, {x: np.ones(100)})
    assert "1 native stage, 0 host steps" in str(explanation)
    assert "tanh" in explanation.ir and "define" in explanation.llvm and "ret" in explanation.asm
    assert not session.run(tf.is_variable_initialized(v))
    assert ".target sm_90" in session.explain(step, {x: np.ones(100)}, target="sm_90").ptx
    with pytest.raises(ValueError, match="sm_90"):
        session.explain(step, {x: np.ones(100)}, target="h100")


def test_structures_that_share_a_plan_keep_their_types(session):
    x = tf.constant(1)
    for make in [list, tuple, lambda items: dict(enumerate(items)), lambda items: {"all": items}] * 2:
        assert session.run(make([x, x.op])) == make([1, None])
    assert (session.run((x,)), session.run(x), session.run({"x": x})) == ((1,), 1, {"x": 1})
    with pytest.raises(TypeError, match="run_metadata"):
        session.run(x, run_metadata=object())
