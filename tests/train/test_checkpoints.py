import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import graphdiff as tf
from graphdiff.formats.checksums import masked_crc32c
from graphdiff.formats.tables import read_table, write_table

KEPT = Path(__file__).parent / "checkpoints"
DTYPES = [
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64", "complex64", "complex128"),
]


def kept_value(dtype):
    return (np.arange(6).reshape(2, 3) * (1 - 0.5j if "complex" in dtype else 1)).astype(dtype)


def stems(folder):
    return sorted(path.name.removesuffix(".index") for path in folder.glob("*.index"))


@pytest.mark.parametrize("writer", ["tensorflow", "graphdiff"])
def test_a_kept_checkpoint_restores_and_training_goes_on(session, writer):
    typed = [tf.Variable(np.zeros((2, 3), dtype), False, name=f"types/{dtype}") for dtype in DTYPES]
    tf.Variable(np.zeros((0, 3), np.float32), False, name="empty")
    with tf.variable_scope("net"):
        w = tf.get_variable("w", [2])
    count = tf.train.get_or_create_global_step()
    step = tf.train.AdamOptimizer(0.1).minimize(tf.reduce_sum(w**4), count)
    tf.train.Saver().restore(session, tf.train.latest_checkpoint(KEPT / writer))
    for dtype, value in zip(DTYPES, session.run(typed), strict=True):
        np.testing.assert_array_equal(value, kept_value(dtype), strict=True)
    session.run(step)
    assert session.run(count) == 3
    np.testing.assert_allclose(session.run(w), [0.7075138, -1.7025805], rtol=1e-6)  # TensorFlow's third step.


def test_a_reader_gives_strings_and_joins_a_partitioned_variable():
    reader = tf.train.load_checkpoint(KEPT / "tensorflow")
    assert reader.get_tensor("words").tolist() == [b"", "café".encode(), b"x" * 200]
    np.testing.assert_array_equal(reader.get_tensor("parted"), np.arange(400, dtype="i2").reshape(200, 2), strict=True)
    assert reader.get_variable_to_dtype_map()["parted"] is tf.int16 and not reader.has_tensor("absent")
    assert b"net/w/Adam_1 (DT_FLOAT) [2]\n" in reader.debug_string()
    listed = tf.train.list_variables(KEPT / "tensorflow" / "model-2")
    assert len(listed) == len(DTYPES) + 9 and listed[:3] == [
        ("beta1_power", []),
        ("beta2_power", []),
        ("empty", [0, 3]),
    ]
    assert tf.train.load_variable(KEPT / "tensorflow", "global_step:0") == 2


def test_what_is_saved_is_what_tensorflow_would_write(session, tmp_path):
    theirs = tf.train.load_checkpoint(KEPT / "tensorflow")
    for name, _ in tf.train.list_variables(KEPT / "graphdiff"):
        tf.Variable(theirs.get_tensor(name), name=name + "/")
    session.run(tf.global_variables_initializer())
    tf.train.Saver().save(session, tmp_path / "model", 2)
    data = (tmp_path / "model-2.data-00000-of-00001").read_bytes()
    assert data == (KEPT / "tensorflow" / "model-2.data-00000-of-00002").read_bytes()
    ours, original = (read_table((x / "model-2.index").read_bytes()) for x in (tmp_path, KEPT / "tensorflow"))
    assert ours.pop(b"") == b"\x08\x01\x1a\x02\x08\x01" and ours.items() <= original.items()


def test_an_index_that_snappy_compressed_is_read():
    def framed(block, kind):
        return block + kind + masked_crc32c(block + kind).to_bytes(4, "little")

    restarts = bytes([0, 0, 0, 0, 1, 0, 0, 0])
    # A literal, an overlapping copy with a one-byte offset, a copy with a two-byte offset, and a literal.
    packed = b"\x18" + b"\x14\x00\x01\x0ckab" + b"\x09\x02" + b"\x0e\x04\x00" + b"\x1c" + restarts
    directory = b"\x00\x01\x02k" + bytes([0, len(packed)]) + restarts
    footer = bytes([0, 0, len(packed) + 5, len(directory)]).ljust(40, b"\0") + write_table({b"": b""})[-8:]
    assert read_table(framed(packed, b"\1") + framed(directory, b"\0") + footer) == {b"k": b"ab" * 6}


@pytest.mark.parametrize(
    "make",
    [
        lambda rate: tf.train.AdamOptimizer(rate),
        lambda rate: tf.train.RMSPropOptimizer(rate, momentum=0.5, centered=True),
    ],
)
def test_resumed_training_has_the_same_bits(tmp_path, make):
    def train(start, stop):
        with tf.Graph().as_default(), tf.Session() as session:
            tf.set_random_seed(start)
            table, w = tf.get_variable("table", [9, 4]), tf.get_variable("w", [4, 1])
            count = tf.train.get_or_create_global_step()
            loss = tf.reduce_sum(tf.square(tf.tanh(tf.gather(table, count * [1, 2, 2] % 9)) @ w - 1))
            with tf.control_dependencies([make(tf.train.cosine_decay(0.1, count, 9)).minimize(loss, count)]):
                step = tf.train.ExponentialMovingAverage(0.9, count).apply()
            saver = tf.train.Saver()
            if start:
                saver.restore(session, tmp_path / f"run-{start}")
            else:
                session.run(tf.global_variables_initializer())
            for _ in range(start, stop):
                session.run(step)
                saver.save(session, tmp_path / "run", count)
            return [value.tobytes() for value in session.run(tf.global_variables())]

    assert train(0, 6) == train(3, 6)


@pytest.fixture
def saved(session, tmp_path):
    """A saver and its prefix. The checkpoint holds ones, and the session's variables must stay at zero."""
    variables = [tf.Variable(np.ones(3, np.float32), name=name) for name in ("first", "second")]
    saver = tf.train.Saver()
    session.run(tf.global_variables_initializer())
    prefix = saver.save(session, tmp_path / "model")
    zero = [variable.assign(tf.zeros([3])) for variable in variables]
    session.run(zero)
    yield saver, prefix
    assert not np.any(session.run(variables))


def test_damaged_data_name_the_file_and_the_variable(session, saved):
    saver, prefix = saved
    path = Path(prefix + ".data-00000-of-00001")
    whole = path.read_bytes()
    for contents, error in [(whole[:-1] + b"!", tf.errors.DataLossError), (whole[:-1], tf.errors.OutOfRangeError)]:
        path.write_bytes(contents)
        with pytest.raises(error, match=r"'second' from '.*model\.data-00000-of-00001'"):
            saver.restore(session, prefix)
    path.unlink()
    with pytest.raises(tf.errors.NotFoundError, match=r"'first' from '.*model\.data"):
        saver.restore(session, prefix)


def test_any_damage_to_the_index_is_noticed_or_harmless(session, saved):
    saver, prefix = saved
    path = Path(prefix + ".index")
    whole, noticed = path.read_bytes(), 0
    for place in range(len(whole)):
        path.write_bytes(whole[:place])
        with pytest.raises(tf.errors.DataLossError, match=r"model\.index"):
            saver.restore(session, prefix)
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x81]) + whole[place + 1 :])
        try:
            assert [tf.train.load_variable(prefix, name).tolist() for name in ("first", "second")] == [[1, 1, 1]] * 2
        except tf.errors.DataLossError:
            noticed += 1
    assert noticed > len(whole) - 55  # The footer's padding and an empty block are never read.


def test_a_newer_format_is_neither_read_nor_overwritten(session, saved):
    saver, prefix = saved
    path = Path(prefix + ".index")
    header = b"\x08\x01\x1a\x04\x08\x02\x10\x02"  # One shard, written in version 2, for readers of version 2 and on.
    path.write_bytes(newer := write_table(read_table(path.read_bytes()) | {b"": header}))
    for use in saver.restore, saver.save:
        with pytest.raises(tf.errors.UnimplementedError, match="newer format"):
            use(session, prefix)
    assert path.read_bytes() == newer


def test_a_checkpoint_that_does_not_match_changes_nothing(session, saved):
    _, prefix = saved
    first = tf.global_variables()[0]
    for name, value, error, message in [
        ("third", np.ones(3, "f"), tf.errors.NotFoundError, r"third not found in checkpoint '.*model\.index'"),
        (
            "second",
            np.ones((3, 1), "f"),
            tf.errors.InvalidArgumentError,
            r"'second' in '.*model\.index' is float32 \[3\]",
        ),
        ("second", np.ones(3, "d"), tf.errors.InvalidArgumentError, r"is float64 \[3\], but 'second'"),
    ]:
        with pytest.raises(error, match=message):
            tf.train.Saver({"first": first, name: tf.Variable(value)}).restore(session, prefix)
    column = tf.Variable(np.zeros((3, 1), "f"))
    tf.train.Saver({"second": column}, reshape=True).restore(session, prefix)
    assert session.run(column).tolist() == [[1], [1], [1]]


def test_misuse_is_refused(session, saved, tmp_path):
    (saver, prefix), (v, _) = saved, tf.global_variables()
    for error, message, call in [
        (ValueError, "No variables", lambda: tf.train.Saver([])),
        (ValueError, "named 'first'", lambda: tf.train.Saver([v, v])),
        (ValueError, "two names", lambda: tf.train.Saver({"a": v, "b": v})),
        (TypeError, "only a tf.Variable", lambda: tf.train.Saver([v * 2])),
        (TypeError, "must be names", lambda: tf.train.Saver({"": v})),
        (NotImplementedError, "write_version", lambda: tf.train.Saver(write_version=tf.train.SaverDef.V1)),
        (RuntimeError, "build", lambda: tf.train.Saver(defer_build=True).save(session, prefix)),
        (TypeError, "Session", lambda: saver.save(None, prefix)),
        (ValueError, "Parent directory", lambda: saver.save(session, tmp_path / "a" / "b" / "model")),
        (ValueError, "collides", lambda: saver.save(session, tmp_path / "checkpoint")),
        (ValueError, "None", lambda: saver.restore(session, None)),
        (ValueError, "prefix", lambda: saver.restore(session, prefix + ".index")),
        (tf.errors.NotFoundError, "absent", lambda: tf.train.list_variables(tmp_path / "absent")),
        (
            tf.errors.FailedPreconditionError,
            "late",
            lambda: tf.train.Saver([tf.Variable(1, name="late")]).save(session, prefix),
        ),
    ]:
        with pytest.raises(error, match=message):
            call()
    (tmp_path / "checkpoint").write_text("not a state")
    with pytest.warns(UserWarning, match="damaged"):
        assert tf.train.latest_checkpoint(tmp_path) is None


def test_only_the_latest_checkpoints_stay(session, tmp_path):
    session.run(tf.Variable(1).initializer)
    saver, endless = tf.train.Saver(max_to_keep=2), tf.train.Saver(max_to_keep=None, pad_step_number=True)
    hourly = tf.train.Saver(max_to_keep=1, keep_checkpoint_every_n_hours=1)
    restarted = tf.train.Saver(max_to_keep=2)
    session.graph.finalize()
    for step in (1, 10, 2, 10):
        saver.save(session, tmp_path / "a" / "m[0]", step)
        endless.save(session, tmp_path / "b" / "m", step)
    state = tf.train.get_checkpoint_state(tmp_path / "a")
    assert list(state.all_model_checkpoint_paths) == saver.last_checkpoints
    assert state.model_checkpoint_path == str(tmp_path / "a" / "m[0]-10") and len(os.listdir(tmp_path / "a")) == 5
    assert stems(tmp_path / "b") == ["m-00000001", "m-00000002", "m-00000010"]

    restarted.recover_last_checkpoints([*state.all_model_checkpoint_paths, "absent"])
    restarted.save(session, tmp_path / "a" / "m[0]", 11)
    assert stems(tmp_path / "a") == ["m[0]-10", "m[0]-11"]

    paths = [hourly.save(session, tmp_path / "c" / "m", step, write_state=False) for step in range(3)]
    now = os.path.getmtime(paths[0] + ".index")
    hourly.set_last_checkpoints_with_time(zip(paths, [now, now + 4000, now + 5000], strict=True))
    hourly.save(session, tmp_path / "c" / "m", 3)
    assert stems(tmp_path / "c") == ["m-1", "m-3"]


def test_paths_may_be_spelled_in_many_ways(session, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    session.run(tf.Variable(7, name="v").initializer)
    saver = tf.train.Saver(max_to_keep=1)
    for spelling in ["model", "./model", tmp_path / "model", b"model"]:
        saver.save(session, spelling)
        assert tf.train.load_variable(".", "v") == 7
    saver.save(session, "bare/")
    assert tf.train.load_variable(tf.train.latest_checkpoint("bare"), "v") == 7
    tf.train.Saver(save_relative_paths=True).save(session, tmp_path / "here" / 'é "m"')
    shutil.move("here", "there")
    assert tf.train.latest_checkpoint("there") == 'there/é "m"'


def test_a_state_file_is_read_as_people_and_older_releases_write_it(tmp_path):
    (tmp_path / "checkpoint").write_bytes(
        b"# Edited.\r\nmodel_checkpoint_path : 'caf\\303\\251'\r\n"
        b'all_model_checkpoint_paths: "/a\\\\b" all_model_checkpoint_timestamps: 1.5e9\n\n'
    )
    state = tf.train.get_checkpoint_state(tmp_path)
    assert list(vars(state).values()) == [str(tmp_path / "café"), ["/a\\b"], [1.5e9], 0]


def test_the_checksum_is_crc32c_at_every_length():
    table = list(range(256))
    for _ in range(8):
        table = [x >> 1 ^ 0x82F63B78 * (x & 1) for x in table]
    data, crc = b"123456789" + np.random.default_rng(0).bytes(200_000), 0xFFFFFFFF
    for length, byte in enumerate(data):
        if length < 70 or (length + 8) % 32_768 < 12:
            rotated = (masked_crc32c(data[:length]) - 0xA282EAD8) % 2**32
            assert (rotated << 15 | rotated >> 17) % 2**32 == crc ^ 0xFFFFFFFF
        assert length != 9 or crc ^ 0xFFFFFFFF == 0xE3069283  # The standard's check value.
        crc = table[(crc ^ byte) & 0xFF] ^ crc >> 8


def test_checkpoints_need_no_extra(tmp_path):
    script = """if True:
        import sys
        sys.modules["google"] = None
        import graphdiff as tf
        with tf.device("/cpu:0"), tf.Session() as session:
            session.run(tf.Variable(7, name="v").initializer)
            tf.train.Saver().save(session, "model")
        sys.exit(int(tf.train.load_variable(".", "v")))"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 7
