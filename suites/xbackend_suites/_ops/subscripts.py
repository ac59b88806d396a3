"""NumPy's keys, and its other ways to cut and to pad."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import xbackend as xb

from .._model.dtypes import Array
from .._model.fills import ids
from .._model.inputs import Input, given_indices, indices, mask
from .._model.op import Sample, sample
from .shared.common import exact_value, movement, out_of_range


def _key(text: str, tensors: Sequence[Any]) -> tuple[Any, ...]:
    """A call is plain data, so a key is written as in Python, with @ for each of the tensors that follow."""
    rest = iter(tensors)

    def part(word: str) -> Any:
        if ":" in word:
            return slice(*[int(bound) if bound else None for bound in word.split(":")])
        return (
            next(rest) if word == "@" else {"None": None, "...": ...}[word] if word[0] in "N." else int(word)
        )

    return tuple(part(word.strip()) for word in text.split(",") if word)


def _setitem(x: Array, value: Any, text: str, *tensors: Array, donate: bool = False) -> Array:
    result = x.copy()
    result[_key(text, tensors)] = value
    return result


def _set(b: xb.Backend, x: Any, value: Any, text: str, *tensors: Any, donate: bool = False) -> Any:
    return b.setitem(b.reshape(x, b.shape(x), copy=True) if donate else x, _key(text, tensors), value, donate)


def _put_along_axis(x: Array, places: Array, values: Any, axis: int = -1) -> Array:
    result = x.copy()
    np.put_along_axis(result, places, values, axis)
    return result


def _pad(x: Array, pad_width: Any, mode: str = "constant", **options: Any) -> Array:
    return np.pad(x, pad_width, mode, **options if mode == "constant" else {})  # type: ignore[call-overload]


def _one_hot(classes: Array, num_classes: int = -1) -> Array:
    return np.eye(classes.max() + 1 if num_classes == -1 else num_classes, dtype=np.int64)[classes]


def _reading(shape: str, text: str, *tensors: Input) -> Sample:
    return Sample(Input(shape), text, *tensors)


def _writing(shape: str, value: str | int, text: str, *tensors: Input, **options: Any) -> Sample:
    return Sample(Input(shape), Input(value) if isinstance(value, str) else value, text, *tensors, **options)


def _past_the_end(call: Any) -> dict[str, Sample]:
    return out_of_range(call, negative=-6)


OF_M, OF_N = indices("p", ids("m", negative=True)), indices("p", ids("n", negative=True))
DISTINCT = given_indices([4, 0, -3])
ANY_WRITE = "which of two writes wins"
APART = "an int beside a tensor is a tensor too"

OPS = [
    movement(
        "getitem",
        lambda x, text, *tensors: x[_key(text, tensors)],
        {
            "slices": _reading("bmn", "..., 1:, ::2"),
            "ids": _reading("bmn", "..., @", OF_N),
            "backwards": _reading("bmn", "::-1, ..., -2::-2"),
            "ints": _reading("bmn", "1, :, -1"),
            "to-0-d": _reading("mn", "-1, 2"),
            "new-axes": _reading("mn", "None, :, None, 1:3, None"),
            "past-the-ends": _reading("mn", "-9:9, 9:-9:-3"),
            "nothing": _reading("mn", "2:1"),
            "pairs-of-ids": _reading("bmn", ":, @, @", OF_M, OF_N),
            "grid-of-ids": _reading("mn", "@, @", indices("k1", ids("m")), OF_N),
            "ids-apart": _reading("mkn", "@, 1:, @", OF_M, OF_N),
            "int-and-ids-apart": _reading("mkn", "1, :, @", OF_N).having(convention=APART),
            "int32-ids": _reading("nm", "@", indices("kp", ids("n"), "int32")),
            "mask": _reading("bmn", "@", mask("bm")),
            "mask-of-the-last": _reading("bmn", ":, 1:, @", mask("n")),
            "bad-int": _reading("mn", "3").raising("IndexError"),
            "bad-mask": _reading("mn", "@", mask("n")).raising("IndexError"),
            **_past_the_end(lambda bad: _reading("mn", ":, @", bad)),
        },
        varied=("ids",),
        call=lambda b, x, text, *tensors: b.getitem(x, _key(text, tensors)),
        nonempty="n",
    ),
    movement(
        "setitem",
        _setitem,
        {
            "slices": _writing("bm6", "bm2", "..., 1:3"),
            "ids": _writing("bm5", "bm3", "..., @", DISTINCT),
            "repeated-ids": _writing("mn", "mp", ":, @", OF_N).having(convention=ANY_WRITE),
            "block": _writing("bmn", "2", "1, 1:, 2:4"),
            "everything": _writing("mn", "n", "..."),
            "steps": _writing("m6", "m3", ":, ::2"),
            "backwards": _writing("m6", "m3", "::-1, ::-2"),
            "number": _writing("mn", 3, "1:, None, -1"),
            "nothing": _writing("mn", "n", "2:1"),
            "ids-apart": _writing("5k5", "3k", "@, :, @", DISTINCT, DISTINCT),
            "mask": _writing("bmn", "", "@", mask("bmn")),
            "mask-of-rows": _writing("bmn", "n", "@", mask("bm")),
            "donated": _writing("mn", "n", "0", donate=True).value_only(),
            "bad-value": _writing("mn", "k", "0").raising("ValueError"),
            **_past_the_end(lambda bad: _writing("mn", "", ":, @", bad)),
        },
        varied=("ids",),
        call=_set,
    ),
    movement(
        "put_along_axis",
        _put_along_axis,
        {
            "last-axis": sample("bmn", indices("bm1", ids("n")), "bm1", axis=-1),
            "first-axis": sample("nm", indices("1m", ids("n", negative=True)), "1m", axis=0),
            "repeated": sample("mn", indices("mp", ids("n")), "mp").having(convention=ANY_WRITE),
            "broadcast": sample("m5", given_indices([[4, 0, 2]]), "m1"),
            "number": Sample(Input("mn"), indices("m1", ids("n")), 2),
            **_past_the_end(lambda bad: sample("n", bad, "2")),
        },
        nonempty="n",
    ),
    movement(
        "pad",
        _pad,
        {
            "constant": sample("bmn", (1, 2)),
            "reflect": sample("mn", ((0, 0), (2, 3)), mode="reflect"),
            "each-axis": sample("mn", ((0, 2), (3, 0)), constant_values=1),
            "none": sample("mn", 0),
            "edge-and-value": sample("mn", 1, mode="edge", constant_values=1),
            **{mode: sample("mn", (2, 1), mode=mode) for mode in ("edge", "symmetric", "wrap")},
            **{
                f"wide-{mode}": sample("23", 7, mode=mode)
                for mode in ("edge", "reflect", "symmetric", "wrap")
            },
        },
    ),
    movement(
        "split",
        lambda x, cuts, axis=0: tuple(np.split(x, cuts, axis)),
        {
            "sections": sample("bm6", 3, axis=-1),
            "indices": sample("nm", (1, 3)),
            "from-the-end": sample("mn", (2, -1), axis=1),
            "past-the-end": sample("mn", (0, 9), axis=1),
            "uneven": sample("mn", 2, axis=1).raising("ValueError").having(convention="sections may differ"),
        },
        outputs=3,
    ),
    movement(
        "swapaxes",
        np.swapaxes,
        {"plain": sample("bmn", -1, -2), "forward": sample("bmnk", 1, 3), "itself": sample("mn", 1, -1)},
    ),
    exact_value(
        "one_hot",
        _one_hot,
        {
            "plain": Sample(indices("bm", ids(5)), 5),
            "more-classes": Sample(indices("m", ids(3), "int32"), 300),
            "by-the-largest": Sample(given_indices([[3, 0], [1, 3]])),
            "0-d": Sample(given_indices(2), 4),
            **out_of_range(lambda bad: Sample(bad, 5), negative=-1),
        },
        dtypes=("int64",),
    ),
]
