from collections import namedtuple

import pytest

import xbackend as xb

Pair = namedtuple("Pair", "left right")
NEST = {"b": [1, (2, None)], "a": Pair(3, {}), "c": None}


def test_leaves_come_in_order_without_none():
    assert xb.tree_leaves(NEST) == [1, 2, 3]
    assert xb.tree_leaves(5) == [5]
    assert xb.tree_leaves(None) == []


def test_a_map_keeps_the_containers():
    doubled = xb.tree_map(lambda x: 2 * x, NEST)
    assert repr(doubled) == repr({"b": [2, (4, None)], "a": Pair(6, {}), "c": None})


def test_several_nests_are_matched_by_key():
    assert xb.tree_map(max, {"a": 1, "b": 5}, {"b": 2, "a": 3}) == {"a": 3, "b": 5}


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"b": [1]}, r"the top: a dict with keys \['a'\] against a dict with keys \['b'\]"),
        ({"a": [1, 2]}, r"\['a'\]: a list of 1 against a list of 2"),
        ({"a": [[1]]}, r"\['a'\]\[0\]: a leaf against a list of 1"),
    ],
)
def test_nests_that_differ_name_the_place(other, message):
    with pytest.raises(ValueError, match=message):
        xb.tree_map(max, {"a": [1]}, other)


def test_tensors_and_results_of_ops(b):
    top = b.top_k(b.asarray([1.0, 3.0, 2.0]), 2)
    b.synchronize(top, NEST)
    assert xb.tree_map(lambda x: b.to_numpy(x).tolist(), top)._asdict() == {
        "values": [3, 2],
        "indices": [1, 2],
    }
