import numpy as np
import pytest

import graphdiff as tf
from codegen.cpu.host import usable_cores
from tests.support.jobs import PROGRAMS, results_of


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    return results_of(3, tmp_path_factory.mktemp("job"), PROGRAMS / "collectives.py", GRAPHDIFF_THREADS="0")


def test_mpi_starts_with_init_and_gives_each_process_its_place(ranks):
    for rank, found in enumerate(ranks):
        assert found["place"] == (rank, 3, rank, 3) and not found["imports MPI"] and not found["is initialised"]
        assert found["before init"].startswith("ValueError") and "init()" in found["before init"]


def test_ranks_share_out_the_cores_and_the_gpus(ranks):
    assert min(threads := [found["threads"] for found in ranks]) == max(1, usable_cores() // 3)
    assert sum(threads) <= max(3, usable_cores())
    assert [found["GPUs"] for found in ranks] == [[[own], ["second"]] for own in ("first", "second", "first")]


def test_every_dtype_is_summed_gathered_and_broadcast(ranks):
    base = np.arange(6).reshape(2, 3)
    expected = [3 * base + 3, np.vstack([base[:1] + 1, base + 2]), base + 1]
    for dtype in ["uint8", "int32", "int64", "float16", "float32", "float64", "complex64", "complex128"]:
        for found in ranks:
            for actual, wanted in zip(found[dtype], expected, strict=True):
                np.testing.assert_array_equal(actual, wanted.astype(dtype), strict=True)


@pytest.mark.parametrize(
    ("name", "expected"),
    {
        "mean": 7 / 3,
        "integer mean": 2,
        "scaled": 70,
        "extremes": [[1, -2, np.nan], [3, 0, np.nan], [6, 0, np.nan]],
        "sparse": np.array([[2, 2], [1, 1], [0, 0]]) / 3,
        "bools": [False, True, False],
        "empty": np.zeros((0, 2)),
        "loop": 27,
    }.items(),
)
def test_values(ranks, name, expected):
    for found in ranks:
        assert found["values"][name].shape == np.shape(expected)
        np.testing.assert_allclose(found["values"][name], expected, rtol=1e-6)


def test_three_derivatives_are_those_of_one_graph_that_holds_every_rank(ranks):
    with tf.Graph().as_default(), tf.Session() as session:
        xs = [tf.constant(np.arange(rank + 1) / 4 + 0.5 + rank / 8) for rank in range(3)]
        squares = tf.stack([tf.reduce_sum(x * x) for x in xs])
        mixed = [tf.reduce_mean(squares), squares[2], tf.reduce_max(squares), tf.concat(xs, 0)]
        tower = [[tf.sin(y * scale) for y in mixed for scale in (1, 2, 3)]]
        for _ in range(3):
            tower.append(tf.gradients(tower[-1], xs))
        expected = session.run(tower[1:])
    for rank, found in enumerate(ranks):
        np.testing.assert_allclose(found["derivatives"], [order[rank] for order in expected], rtol=1e-11)


def test_an_optimizer_averages_the_gradient_of_a_tensor_of_unknown_shape(ranks):
    assert [found["input gradient"].tolist() for found in ranks] == [[2, 2]] * 3


def test_collectives_keep_their_order_when_one_rank_has_an_extra_host_step(ranks):
    assert [found["order"] for found in ranks] == [[3, 30]] * 3


def test_a_step_is_two_native_stages_around_one_exchange_for_each_dtype(ranks):
    plan = ranks[0]["plan"]
    assert "2 native stages, 2 host steps" in plan and "Allreduce/float32" in plan and "Allreduce/float64" in plan
    assert "Row region of 1024 rows from MatMul 'matmul', with 8 of the products" in plan


@pytest.mark.parametrize(
    ("name", "kind", "text"),
    [
        ("shape", "FailedPreconditionError", "float64 [2, 3] on ranks 0, 1; float64 [3, 2] on rank 2"),
        ("row", "FailedPreconditionError", "float64 [?, 3] on ranks 0, 1; float64 [?, 2] on rank 2"),
        ("rows of a maximum", "FailedPreconditionError", "2, 3] on ranks 0, 1"),
        ("dtype", "FailedPreconditionError", "float32 [] on rank 0; int32 [] on ranks 1, 2"),
        ("root", "FailedPreconditionError", "root_rank=0 on rank 0; root_rank=1 on rank 1"),
        ("other op", "FailedPreconditionError", "'loss' on ranks 0, 2; HorovodAllreduce 'accuracy' on rank 1"),
        ("variable", "FailedPreconditionError", "'weights:0' [3, 2] on rank 0; 'weights:0' [2, 3] on ranks 1, 2"),
        ("no such root", "ValueError", "the ranks are 0 to 2"),
        ("scalar", "ValueError", "no rows"),
        ("string", "TypeError", "not string"),
        ("bool", "TypeError", "is bool"),
        ("op and average", "ValueError", "not both"),
        ("passes", "ValueError", "at least 1"),
    ],
)
def test_misuse_gives_every_rank_a_clear_error_and_the_job_goes_on(ranks, name, kind, text):
    for found in ranks:
        message = found["errors"][name]
        assert message.startswith(kind) and text in message and found["after errors"] == 1
        assert kind != "FailedPreconditionError" or "collectives.py:" in message
