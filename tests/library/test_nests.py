import dataclasses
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


@dataclasses.dataclass(frozen=True)
class Settings:
    width: int = 2


@dataclasses.dataclass(frozen=True, slots=True)
class Model:
    layers: list
    steps: object
    settings: Settings = Settings()
    name: str = "mine"

    def __post_init__(self):
        assert self.steps is not None


def test_a_dataclass_that_holds_a_tensor_is_a_nest(b, tmp_path):
    model = Model([b.asarray([1.0, 2.0])], b.arange(1))
    assert len(xb.tree_leaves(model)) == 2
    _, grads = b.backward(lambda m: b.sum(b.multiply(m.layers[0], m.settings.width)), model)
    assert (grads.steps, grads.name, b.to_numpy(grads.layers[0]).tolist()) == (None, "mine", [2, 2])
    moved, state = b.optimizer_step(xb.SGD(1, momentum=0.5), model, grads)
    b.save(tmp_path / "saved", {"model": moved, "state": state})
    saved = b.load(tmp_path / "saved")
    assert saved["model"]["settings"] == {"width": 2}
    moved, _ = b.optimizer_step(xb.SGD(1, momentum=0.5), moved, grads, saved["state"])
    assert isinstance(moved, Model) and b.to_numpy(moved.layers[0]).tolist() == [-4, -3]


def test_a_dataclass_goes_through_a_rule(b):
    doubled = b.custom_vjp(
        lambda m: m.layers[0], lambda primals, out, seed: xb.tree_map(lambda _: b.add(seed, seed), primals)
    )
    _, grads = b.backward(lambda m: b.sum(doubled(m)), Model([b.ones(1)], 0))
    assert b.to_numpy(grads.layers[0]).tolist() == [2]


def test_other_dataclasses_and_optimizers_are_leaves(b):
    leaves = [Settings(), xb.SGD(b.asarray(0.1)), Model]
    assert all(x is y for x, y in zip(xb.tree_leaves(leaves), leaves, strict=True))


def test_a_difference_inside_a_dataclass_is_placed(b):
    with pytest.raises(ValueError, match=r"differ at \.layers: a list of 1 against a list of 2"):
        xb.tree_map(b.add, Model([b.ones(1)], 0), Model([b.ones(1)] * 2, 0))
