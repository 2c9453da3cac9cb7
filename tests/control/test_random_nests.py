import pytest

from tests.support.random_control import assert_matches_unrolled


@pytest.mark.parametrize("seed", range(16))
def test_lowering_matches_the_unrolled_graph(programs, seed):
    assert_matches_unrolled(seed, depth=2, order=2)


@pytest.mark.parametrize("seed", [101, 104])
def test_compiled_code_matches_the_unrolled_graph(seed):
    assert_matches_unrolled(seed, depth=2, order=1, all_counts=[(2, 3)])
