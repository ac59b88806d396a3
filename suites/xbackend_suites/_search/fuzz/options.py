"""Options: each is drawn apart from the others, so that any two of them meet."""

from collections.abc import Callable
from functools import cache
from typing import Any

from ..._model.inputs import Input
from ..._model.op import Op, Sample
from .dice import Dice

# For the suite's ops, values beyond those that their samples have.
_FRESH: dict[str, Callable[[Dice], Any]] = {
    "k": lambda dice: dice.pick(dice.randint(-4, 4), dice.randint(-70, 70), dice.pick(-1, 1) * 2**40),
    "offset": lambda dice: dice.randint(-4, 4),
    "correction": lambda dice: dice.pick(0, 1, 2, 0.5),
    "eps": lambda dice: dice.pick(1e-8, 1e-6, 1e-5, 1e-2, 1.0),
    "base": lambda dice: dice.pick(100.0, 5e5, 1e6),
    "seed": lambda dice: dice.pick(dice.randrange(2**31), (dice.randrange(99), dice.randrange(99))),
}
# They have to fit the rank, the values or one another, so a sample doesn't take them from another.
_BOUND = {"axis", "axes", "dtype", "ignore_index", "stride", "padding", "dilation", "groups", "slots"}
_BOUND |= {"low", "high", "min", "max", "nesterov", "rtol", "lr", "donate", "n"}
_BOUND |= {
    "s",
    "size",
    "scale_factor",
    "align_corners",
    "recompute_scale_factor",
    "antialias",
    "output_padding",
}
_BOUND |= {"training", "group_size", "bits", "hop_length", "win_length", "window", "onesided", "softcap"}


@cache
def usable_samples(op: Op) -> dict[str, Sample]:
    return {name: one for name, one in op.samples.items() if not one.settings.keys() & {"raises", "at_kink"}}


def _words(one: Sample) -> list[str]:
    return [arg for arg in one.args if isinstance(arg, str)]


@cache
def _declared(op: Op, words: tuple[str, ...]) -> dict[str, list[tuple[Any, bool]]]:
    """Each option's values, and whether they leave a gradient, in the samples with these text arguments."""
    found: dict[str, list[tuple[Any, bool]]] = {}
    for one in usable_samples(op).values():
        for name, value in one.kwargs.items() if tuple(_words(one)) == words and not one.overrides else ():
            found.setdefault(name, []).append((value, one.differentiable and "used" not in one.settings))
    return found


def takes(op: Op, option: str) -> list[Any]:
    """The values that the op's samples give it."""
    return [value for value, _ in _declared(op, ()).get(option, ())]


def with_other_options(dice: Dice, op: Op, base: Sample, own: bool) -> tuple[dict[str, Any], bool]:
    """The keywords, and whether the call has a gradient. Of a user's `own` op, no name means anything."""
    options, differentiable = dict(base.kwargs), base.differentiable
    for name, values in _declared(op, tuple(_words(base))).items():
        is_bound = name in _BOUND or (op.name, name) == ("interpolate", "mode")
        if (is_bound and not own) or base.overrides or not dice.chance(0.4):
            continue
        value, smooth = dice.choice(values)
        if own:
            options[name] = value
        elif name in _FRESH and (op.name, name) != ("rope", "offset"):
            options[name] = _FRESH[name](dice)
        elif not isinstance(value, Input) and name not in options:
            options[name] = value
            differentiable &= smooth or name == "keepdims"
    return options, differentiable


def any_axis(dice: Dice, op: Op, rank: int) -> dict[str, Any]:
    """`axis` for an op of one tensor, in each of the forms that its samples show."""
    several = any(isinstance(axis, tuple) for axis in takes(op, "axis"))
    if (several or takes(op, "keepdims")) and (not rank or dice.chance(0.2)):
        return {}
    return {"axis": dice.axes(rank) if several and dice.chance(0.3) else dice.axis(max(rank, 1))}
