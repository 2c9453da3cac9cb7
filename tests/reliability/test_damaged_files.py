"""Files with random damage give an error of a documented kind, or the right answer."""

import random
import shutil
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import graphdiff as tf
from codegen import cache
from codegen.cpu import jit
from graphdiff.formats.tables import read_table, write_table
from graphdiff.formats.tensors import dtype_number
from tests.support.fed import evaluate

TESTS = Path(__file__).parents[1]
EFFORTS = [1, pytest.param(20, marks=pytest.mark.heavy)]
EXTREMES = [b"\0", b"\x7f", b"\xff", b"\xff\xff\xff\xff\x07", b"\xff" * 8 + b"\x7f", b"\xff" * 9 + b"\x01"]
NUMBERS = [0, 1, -1, 2, 3, -7, 33, 2**31 - 1, -(2**31)]


def mutated(content, rng):
    for _ in range(rng.choice([1, 1, 2, 5])):
        at, size, other = rng.randint(0, len(content)), rng.choice([1, 1, 1, 4, 30]), rng.randint(0, len(content))
        flipped = bytes(byte ^ 1 << rng.randrange(8) for byte in content[at : at + 1])
        new = rng.choice([flipped, flipped, b"", rng.randbytes(size), rng.choice(EXTREMES), content[other:][:size]])
        content = content[:at] + new + content[at + rng.choice([len(new)] * 3 + [size]) :]
    return content[: rng.randint(0, len(content))] if rng.random() < 0.05 else content


def tensors_in(folder):
    reader = tf.train.load_checkpoint(folder)
    reader.debug_string()
    return {name: np.asarray(reader.get_tensor(name)).tolist() for name in reader.get_variable_to_dtype_map()}


@pytest.fixture
def checkpoint(tmp_path):
    return Path(shutil.copytree(TESTS / "train" / "checkpoints" / "tensorflow", tmp_path / "kept"))


@pytest.mark.parametrize("effort", EFFORTS)
def test_a_damaged_checkpoint_never_gives_a_wrong_value(checkpoint, effort):
    rng, right, refused = random.Random(0), tensors_in(checkpoint), 0
    for _ in range(400 * effort):
        path = rng.choice(sorted(checkpoint.iterdir()))
        whole = path.read_bytes()
        path.write_bytes(mutated(whole, rng))
        try:
            with warnings.catch_warnings(action="ignore"):
                assert tensors_in(checkpoint) == right
        except (tf.errors.OpError, ValueError) as error:
            assert str(checkpoint) in str(error)
            refused += 1
        path.write_bytes(whole)
    assert refused > 200 * effort


@pytest.mark.parametrize("effort", EFFORTS)
def test_an_index_whose_checksums_hide_the_damage_is_still_only_an_error(checkpoint, effort):
    rng, path, refused = random.Random(1), checkpoint / "model-2.index", 0
    entries = read_table(path.read_bytes())
    for _ in range(400 * effort):
        key = rng.choice(list(entries))
        change = {mutated(key, rng): entries[key]} if rng.random() < 0.1 else {key: mutated(entries[key], rng)}
        path.write_bytes(write_table(entries | change))
        try:
            tensors_in(checkpoint)
        except tf.errors.OpError:
            refused += 1
    assert refused > 200 * effort


def import_and_run(graph_def):
    """Whether it was imported. Its last op then runs, on ones."""
    with tf.Graph().as_default() as graph, tf.Session() as session:
        try:
            tf.import_graph_def(graph_def)
        except ValueError:
            return False
        inputs = [op.outputs[0] for op in graph.get_operations() if op.type == "Placeholder"]
        shapes = {x: [2 if n is None else n for n in x.shape.as_list()] if x.ndim else [] for x in inputs}
        if all(np.prod(shape, dtype=float) < 1e6 for shape in shapes.values()):
            feeds = {x: np.ones(shape, x.dtype.as_numpy_dtype) for x, shape in shapes.items() if x.dtype != tf.string}
            with suppress(tf.errors.OpError):
                session.run(graph.get_operations()[-1].outputs, feeds)
    return True


@pytest.mark.parametrize("effort", EFFORTS)
def test_a_graph_def_with_damaged_bytes_is_refused_or_runs(tmp_path, effort):
    rng, path, imported = random.Random(2), tmp_path / "graph", 0
    files = [x.read_bytes() for x in sorted((TESTS / "export" / "frozen").glob("*.pb*"))]
    for _ in range(150 * effort):
        path.write_bytes(mutated(rng.choice(files), rng))
        imported += import_and_run(path)
    assert 0 < imported < 100 * effort


def miswire(graph_def, rng):
    """Damage that still parses: a node gets another's op, input or attr, or an odd number."""
    node, other = rng.choice(graph_def.node), rng.choice(graph_def.node)
    attr = node.attr[rng.choice(sorted(node.attr) or ["T"])]
    match rng.randrange(6):
        case 0:
            node.op = other.op
        case 1 if node.input:
            node.input[rng.randrange(len(node.input))] = other.name + rng.choice(["", "", ":1"])
        case 2:
            attr.CopyFrom(other.attr[rng.choice(sorted(other.attr) or ["T"])])
        case 3 if attr.list.i:
            attr.list.i[rng.randrange(len(attr.list.i))] = rng.choice(NUMBERS)
        case 4 if attr.tensor.tensor_shape.dim:
            rng.choice(attr.tensor.tensor_shape.dim).size = rng.choice(NUMBERS)
        case _ if attr.tensor.dtype == dtype_number(tf.int32):
            numbers = np.frombuffer(attr.tensor.tensor_content, np.int32).tolist() or list(attr.tensor.int_val) or [0]
            numbers[rng.randrange(len(numbers))] = rng.choice(NUMBERS[:-2])
            attr.tensor.tensor_content = np.int32(numbers).tobytes()
        case _:
            attr.i = rng.choice(NUMBERS)


@pytest.mark.parametrize("effort", EFFORTS)
def test_a_graph_def_with_damaged_nodes_is_refused_or_runs(effort):
    rng, imported = random.Random(3), 0
    files = [x.read_bytes() for x in sorted((TESTS / "export" / "frozen").glob("*.pb"))]
    for _ in range(150 * effort):
        miswire(graph_def := tf.GraphDef.FromString(rng.choice(files)), rng)
        imported += import_and_run(graph_def)
    assert 0 < imported < 120 * effort


@pytest.mark.parametrize("effort", EFFORTS)
def test_damaged_cache_entries_are_compiled_again(tmp_path, monkeypatch, effort):
    monkeypatch.setenv("GRAPHDIFF_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(jit, "MOST_UNUSED_ROUTINES", 0)
    jit.loaded.clear()
    rng, x = random.Random(4), np.arange(12.0).reshape(3, 4)
    for _ in range(15 * effort):
        with tf.Session(config=tf.ConfigProto(device_count={"GPU": 0})) as session:
            actual = evaluate(session, lambda x: tf.cumsum(x - tf.reduce_max(x, 0), 1), x)
        np.testing.assert_array_equal(actual, np.cumsum(x - x.max(0), 1))
        assert cache.entries()
        for path in sorted(cache.entries()):
            path.write_bytes(mutated(path.read_bytes(), rng))
