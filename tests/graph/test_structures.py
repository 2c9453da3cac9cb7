from collections import OrderedDict, namedtuple

import pytest

import graphdiff as tf

Pair = namedtuple("Pair", "first second")


def test_leaves_come_in_the_order_of_sorted_keys_and_go_back():
    structure = OrderedDict(b=1, a=Pair(2, [3]))
    assert tf.nest.flatten(structure) == [2, 3, 1]
    assert tf.nest.pack_sequence_as(structure, [7, 8, 9]) == OrderedDict(b=9, a=Pair(7, [8]))
    assert tf.nest.map_structure(max, {"a": 1, "b": 5}, {"b": 2, "a": 3}) == {"a": 3, "b": 5}


def test_a_view_of_a_dict_is_a_sequence():
    ops = {"b": tf.no_op(), "a": tf.no_op()}
    assert tf.group(ops.values()).control_inputs == [ops["b"], ops["a"]]
    assert tf.nest.map_structure(str.upper, ops.keys()) == ["B", "A"]


def test_structures_that_differ_are_refused():
    tf.nest.assert_same_structure([1, (2,)], (1, [2]), check_types=False)
    with pytest.raises(TypeError, match=r"\[.\] and \(.,\)"):
        tf.nest.assert_same_structure([1], (1,))
    for other in {"b": 1}, {"a": [1]}:
        with pytest.raises(ValueError, match="structures differ"):
            tf.nest.assert_same_structure({"a": 1}, other)
    with pytest.raises(ValueError, match="1 leaves, but there are 2"):
        tf.nest.pack_sequence_as([0], [1, 2])
