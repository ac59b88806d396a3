"""Forms for the ops whose options must fit an image or a signal."""

from functools import partial
from typing import Any

from ..._model import fills
from ..._model.inputs import Input
from ..._model.op import Sample, sample
from .dice import Dice
from .forms import form, some_of

_PIXELS = {1: "n", 2: "pn", 3: "tpn"}
_BLENDING = {1: ("linear",), 2: ("bilinear", "bicubic"), 3: ("trilinear",)}


def _one_or_each(dice: Dice, axes: int, low: int, high: int) -> Any:
    return dice.pick(dice.randint(low, high), tuple(dice.randint(low, high) for _ in range(axes)))


def _convolution(axes: int, transposed: bool, dice: Dice) -> Sample:
    draw, groups = partial(_one_or_each, dice, axes), dice.pick(1, 1, 2, 3)
    dice.sizes.update(c=dice.length("k") * groups, m=dice.length("m") * groups)
    options = some_of(dice, stride=draw(1, 3), padding=draw(0, 3), dilation=draw(1, 3))
    if transposed:
        dice.sizes["o"] = dice.length("m") // groups
        options |= some_of(dice, output_padding=draw(0, 1))
    weight = ("co" if transposed else "mk") + "".join(dice.choice("1123345") for _ in range(axes))
    return sample("bc" + _PIXELS[axes], weight, *dice.pick((), ("m",)), groups=groups, **options)


def _pool(axes: int, largest: bool, dice: Dice) -> Sample:
    draw = partial(_one_or_each, dice, axes)
    own = {"dilation": draw(1, 2)} if largest else {"count_include_pad": False}
    options = some_of(dice, stride=draw(1, 4), padding=draw(0, 1), ceil_mode=True, **own)
    return sample(
        Input("bk" + _PIXELS[axes], fills.distinct if largest else fills.normal),
        draw(1, dice.pick(3, 3, 11)),
        **options,
    )


for _axes in (1, 2, 3):
    form(f"conv{_axes}d")(partial(_convolution, _axes, False))
for _axes in (1, 2):
    form(f"conv_transpose{_axes}d")(partial(_convolution, _axes, True))
    form(f"max_pool{_axes}d")(partial(_pool, _axes, True))
    form(f"avg_pool{_axes}d")(partial(_pool, _axes, False))


@form("adaptive_avg_pool2d")
def _adaptive_pool(dice: Dice) -> Sample:
    return sample("bkpn", _one_or_each(dice, 2, 1, 9))


@form("interpolate")
def _interpolate(dice: Dice) -> Sample:
    axes = dice.pick(1, 2, 2, 2, 3)
    mode = dice.pick("nearest", "nearest-exact", "area", *_BLENDING[axes] * 2)
    factor = {
        "scale_factor": dice.pick(0.25, 0.5, 0.7, 1.1, 1.5, 2.0, 3.0),
        **some_of(dice, recompute_scale_factor=True),
    }
    options = dice.pick({"size": _one_or_each(dice, axes, 1, dice.pick(9, 9, 50))}, factor)
    if mode in _BLENDING[axes]:
        options |= dice.pick({}, {"align_corners": True}, {"antialias": axes == 2})
    return sample("bk" + _PIXELS[axes], mode=mode, **options)


@form("group_norm")
def _group_norm(dice: Dice) -> Sample:
    groups = dice.pick(1, 2, 3, 4)
    dice.sizes["c"] = groups * max(dice.length("k"), 1)
    return sample(
        "bc" + dice.pick("", *_PIXELS.values()), groups, dice.pick("c", "c", None), dice.pick("c", None)
    )
