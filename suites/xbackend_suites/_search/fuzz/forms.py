"""New arguments for the ops whose arguments must fit together, as a permutation must fit a rank.

An op that has no form here is drawn from its declared samples alone.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._model import fills
from ..._model.dtypes import ALL, BOOL, FLOATS, INEXACT, INTEGERS, REALS, limits
from ..._model.inputs import Input, given_indices, indices, mask
from ..._model.op import CASE_DTYPE, Sample, sample
from .dice import Dice

Form = Callable[[Dice], Sample]
FORMS: dict[str, Form] = {}

_LETTERS = "mnkpq"


def form(*ops: str) -> Callable[[Form], Form]:
    def add(form: Form) -> Form:
        FORMS.update(dict.fromkeys(ops, form))
        return form

    return add


def _shape(dice: Dice, least: int = 0) -> str:
    """A letter for each axis."""
    return _LETTERS[: max(least, dice.pick(0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 5))]


def _with(shape: str, axis: int, letter: str) -> str:
    letters = list(shape)
    letters[axis] = letter
    return "".join(letters)


def broadcastable(dice: Dice, shape: str, keep: int = 0) -> str:
    """A shape that broadcasts to `shape`, and has its last `keep` axes."""
    lead, last = shape[: len(shape) - keep], shape[len(shape) - keep :]
    lead = lead[dice.pick(0, dice.randint(0, len(lead))) :]
    return "".join("1" if dice.chance(0.3) else axis for axis in lead) + last


def some_of(dice: Dice, **options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if dice.chance(0.5)}


def _ids(dice: Dice, shape: str, axis: str, negative: bool = False) -> Input:
    if "t" in shape and dice.chance(0.08):  # so many ids for each row that their sum is a long one
        dice.sizes.update({axis: dice.pick(1, 2), "t": dice.pick(1000, 4100)})
    dice.sizes[axis] = max(dice.length(axis), 1)
    dtype = dice.pick("int64", "int64", "int32")
    return indices(shape, fills.ids(axis, negative and dice.chance(0.4)), dtype)


@form("reshape")
def _reshape(dice: Dice) -> Sample:
    shape = _shape(dice)
    lengths = dice.shuffled([*dice.lengths(shape), *[1] * dice.pick(0, 0, 1)])
    cut = dice.randint(0, len(lengths))
    target = dice.pick(lengths, [math.prod(lengths[:cut]), *lengths[cut:]], [*lengths[:cut], -1])
    return sample(shape, tuple(target))


@form("permute_dims")
def _permute_dims(dice: Dice) -> Sample:
    shape = _shape(dice)
    return sample(shape, dice.axes(len(shape), len(shape)))


@form("moveaxis")
def _moveaxis(dice: Dice) -> Sample:
    shape = _shape(dice, 1)
    source = dice.axes(len(shape))
    return sample(shape, source, dice.axes(len(shape), len(source)))


@form("expand_dims")
def _expand_dims(dice: Dice) -> Sample:
    shape = _shape(dice)
    return sample(shape, axis=dice.axis(len(shape) + 1))


@form("squeeze")
def _squeeze(dice: Dice) -> Sample:
    shape = _shape(dice, 1)
    axes = dice.axes(len(shape))
    for axis in axes:
        shape = _with(shape, axis, "1")
    return sample(shape, axis=axes[0] if len(axes) == 1 else axes)


@form("roll")
def _roll(dice: Dice) -> Sample:
    shape = _shape(dice, 1)
    axes = dice.axes(len(shape), dice.randint(1, len(shape)))
    shifts = tuple(dice.randint(-9, 9) for _ in axes)
    shift, axis = dice.pick((shifts, axes), (shifts[0], axes), (shifts[0], axes[0]), (shifts[0], None))
    return sample(shape, shift, axis=axis)


@form("broadcast_to")
def _broadcast_to(dice: Dice) -> Sample:
    shape = _shape(dice)
    return sample(broadcastable(dice, shape), dice.lengths(shape))


@form("broadcast_arrays")
def _broadcast_arrays(dice: Dice) -> Sample:
    shape = _shape(dice)
    return sample(*[broadcastable(dice, shape) for _ in range(dice.randint(1, 3))])


@form("concat")
def _concat(dice: Dice) -> Sample:
    shape = _shape(dice, 1)
    axis = dice.axis(len(shape))
    parts = [Input(_with(shape, axis, letter)) for letter in "stu"[: dice.randint(1, 3)]]
    return sample(parts, axis=None if dice.chance(0.1) else axis)


@form("stack")
def _stack(dice: Dice) -> Sample:
    shape = _shape(dice)
    return sample([Input(shape) for _ in range(dice.randint(1, 3))], axis=dice.axis(len(shape) + 1))


@form("unstack")
def _unstack(dice: Dice) -> Sample:
    shape = _shape(dice, 1)
    axis = dice.axis(len(shape))
    return sample(_with(shape, axis, dice.choice("1234")), axis=axis)


@form("tile")
def _tile(dice: Dice) -> Sample:
    return sample(_shape(dice), tuple(dice.pick(0, 1, 1, 1, 2, 2, 3) for _ in range(dice.randint(0, 3))))


@form("repeat")
def _repeat(dice: Dice) -> Sample:
    shape = _shape(dice, 1)
    axis = dice.axis(len(shape))
    if dice.chance(0.5):
        return sample(shape, dice.randint(0, 4), axis=dice.pick(axis, axis, None))
    return sample(shape, indices(dice.pick(shape[axis], "1"), fills.between(0, 3)), axis=axis)


@form("take")
def _take(dice: Dice) -> Sample:
    shape = _shape(dice, 1)
    axis = dice.axis(len(shape))
    return sample(shape, _ids(dice, "t", shape[axis], negative=True), axis=axis)


@form("take_along_axis")
def _take_along_axis(dice: Dice) -> Sample:
    shape = _shape(dice, 1)
    axis = dice.axis(len(shape))
    lines = "".join("1" if dice.chance(0.15) else letter for letter in shape)
    return sample(shape, _ids(dice, _with(lines, axis, "t"), shape[axis], negative=True), axis=axis)


@form("index_add")
def _index_add(dice: Dice) -> Sample:
    shape = _shape(dice, 1)
    axis = dice.axis(len(shape))
    return sample(shape, _ids(dice, "t", shape[axis]), _with(shape, axis, "t"), axis=axis)


@form("slice_update")
def _slice_update(dice: Dice) -> Sample:
    shape = _shape(dice, 1)
    axis = dice.axis(len(shape))
    length = dice.length(shape[axis])
    dice.sizes["t"] = part = dice.randint(0, length)
    return sample(shape, _with(shape, axis, "t"), dice.randint(0, length - part), axis)


@form("top_k")
def _top_k(dice: Dice) -> Sample:
    shape = _shape(dice, 1)
    axis = dice.axis(len(shape))
    k = dice.randint(0, dice.length(shape[axis]))
    return sample(Input(shape, fills.distinct), k, axis=axis).having(convention="the order of ties")


@form("diff")
def _diff(dice: Dice) -> Sample:
    shape = _shape(dice, 1)
    axis = dice.axis(len(shape))
    ends = some_of(dice, prepend=Input(_with(shape, axis, "s")), append=Input(_with(shape, axis, "t")))
    # With n=0, NumPy leaves the ends out and the standard doesn't say.
    return sample(shape, axis=axis, n=dice.randint(1 if ends else 0, 3), **ends)


@form("matmul")
def _matmul(dice: Dice) -> Sample:
    batch = dice.pick("", "p", "pq")
    left, right = broadcastable(dice, batch + "mk", 2), broadcastable(dice, batch + "kn", 2)
    return sample("k" if dice.chance(0.15) else left, "k" if dice.chance(0.15) else right)


@form("vecdot")
def _vecdot(dice: Dice) -> Sample:
    shape = _shape(dice, 1)
    keep = dice.randint(1, len(shape))
    return sample(broadcastable(dice, shape, keep), broadcastable(dice, shape, keep), axis=-keep)


@form("cross")
def _cross(dice: Dice) -> Sample:
    shape = _shape(dice, 1)
    keep = dice.randint(1, len(shape))
    shape = _with(shape, -keep, "3")
    return sample(broadcastable(dice, shape, keep), broadcastable(dice, shape, keep), axis=-keep)


@form("tensordot")
def _tensordot(dice: Dice) -> Sample:
    summed = "kp"[: dice.randint(0, 2)]
    left, right = ("".join(dice.shuffled(summed + own[: dice.randint(0, 2)])) for own in ("ms", "nt"))
    return sample(left, right, axes=(tuple(map(left.index, summed)), tuple(map(right.index, summed))))


@form("einsum")
def _einsum(dice: Dice) -> Sample:
    terms = ["".join(dice.choices("mnkp", k=dice.randint(0, 3))) for _ in range(dice.pick(1, 2, 2, 2, 3))]
    result = "".join(dice.shuffled(letter for letter in sorted(set("".join(terms))) if dice.chance(0.5)))
    shapes = [
        "".join("1" if term.count(letter) == 1 and dice.chance(0.1) else letter for letter in term)
        for term in terms
    ]
    if dice.chance(0.25):
        terms, result = ["..." + term for term in terms], "..." + result
        shapes = [broadcastable(dice, "st") + shape for shape in shapes]
    return Sample(",".join(terms) + dice.pick("", *["->" + result] * 4), *map(Input, shapes))


@form("linear")
def _linear(dice: Dice) -> Sample:
    return sample(dice.pick("bmk", "bmk", "k"), "nk", *dice.pick((), ("n",)))


@form("rms_norm")
def _rms_norm(dice: Dice) -> Sample:
    return sample(dice.pick("bmn", "bmn", "n"), dice.pick("n", "n", None))


@form("layer_norm")
def _layer_norm(dice: Dice) -> Sample:
    return sample(dice.pick("bmn", "bmn", "n"), dice.pick("n", "n", None), dice.pick("n", None))


@form("cross_entropy")
def _cross_entropy(dice: Dice) -> Sample:
    rows, ignored = dice.pick("bm", "bm", "m", ""), dice.pick(-100, -1, 0, 1, 10**4)
    targets = fills.sprinkled(fills.ids("n"), 0.3, [ignored]) if dice.chance(0.5) else fills.ids("n")
    made = sample(rows + "n", indices(rows, targets, dice.pick("int64", "int32")), ignore_index=ignored)
    return made if targets.name == "ids" and ignored < 0 else made.having(convention="the mean of no rows")


@form("rope")
def _rope(dice: Dice) -> Sample:
    dice.sizes["b"] = dice.pick(1, 2, 3)
    dice.sizes["d"] = max(2, min(dice.length("d") + dice.length("d") % 2, 256))
    offset = dice.pick(dice.randint(0, 9), dice.randint(0, 5000), indices("b", fills.between(0, 300)))
    return sample(dice.pick("bhtd", "bhtd", "btd"), **some_of(dice, offset=offset))


@form("attention")
def _attention(dice: Dice) -> Sample:
    dice.sizes["g"] = groups = dice.pick(1, 2, 2, 3)
    dice.sizes["h"] = groups * dice.pick(1, 1, 2, 4)
    dice.sizes["d"] = min(dice.length("d"), 256)
    keys = dice.pick("s", "s", "t")
    shape = broadcastable(dice, "bht" + keys, 1)
    options = some_of(dice, causal=True, scale=dice.pick(None, 0.125, 0.9, -0.5))
    if dice.chance(0.2):
        options |= some_of(dice, window=dice.pick(1, 2, 5, 40), softcap=dice.pick(1.0, 30.0))
    if dice.chance(0.6):
        hidden = fills.sprinkled(fills.constant(0.0), 0.3, [dice.pick(-np.inf, -1e4, -1e9)])
        options["mask"] = dice.pick(mask(shape), mask(shape), Input(shape), Input(shape, hidden, frozen=True))
    made = sample("bhtd", f"bg{keys}d", f"bg{keys}{dice.pick('d', 'd', 'p')}", **options)
    return made.having(convention="a fully masked row") if options.keys() - {"scale"} else made


@form("searchsorted")
def _searchsorted(dice: Dice) -> Sample:
    if dice.chance(0.7):
        return sample(Input("s", fills.ascending), _shape(dice))
    values = np.array([dice.randint(0, 6) for _ in range(dice.length("s"))])
    sorter = given_indices(np.argsort(values, kind="stable"))
    return sample(Input("s", values), Input(_shape(dice), fills.among(*range(8))), sorter=sorter)


@form("matrix_power")
def _matrix_power(dice: Dice) -> Sample:
    return sample(Input("bnn", fills.well_conditioned), dice.randint(-3, 5))


@form("astype")
def _astype(dice: Dice) -> Sample:
    """The conversions that are defined for every value."""
    source = dice.choice(BOOL + REALS)
    target = dice.choice(ALL if source not in FLOATS else BOOL + INEXACT)
    if source not in FLOATS:
        fill = fills.full_range if source in INTEGERS else fills.normal
    else:
        not_finite = fills.sprinkled(fills.normal, 0.3, [np.nan, np.inf, -np.inf, -0.0])
        fill = dice.pick(fills.normal, fills.magnitudes(-0.85, 1), not_finite)
    made = sample(Input(_shape(dice), fill), dtype=target).only(source)
    return made if fill == fills.normal and target in INEXACT else made.value_only()


@form("zeros", "ones")
def _from_shape(dice: Dice) -> Sample:
    return sample(dice.lengths(_shape(dice)), dtype=CASE_DTYPE)


@form("full")
def _full(dice: Dice) -> Sample:
    value = dice.pick(dice.gauss(0, 100), -np.inf, np.inf, np.nan, 1e-3, float(limits("float16").max))
    return sample(dice.lengths(_shape(dice)), value, dtype=CASE_DTYPE).only(*INEXACT)


@form("eye")
def _eye(dice: Dice) -> Sample:
    return sample(dice.length("m"), dice.pick(None, dice.length("n")), dtype=CASE_DTYPE)


@form("arange")
def _arange(dice: Dice) -> Sample:
    start, step, count = dice.randint(-50, 50), dice.pick(1, 2, 7, -1, -3), dice.length("n")
    if dice.chance(0.5):
        return sample(start, start + step * count, step, dtype=CASE_DTYPE).only("int32", "int64", *FLOATS)
    # Eighths are exact, so the length is beyond doubt and nothing cancels.
    return sample(start / 8, (start + step * count) / 8, step / 8, dtype=CASE_DTYPE).only(*FLOATS)


@form("linspace")
def _linspace(dice: Dice) -> Sample:
    return sample(dice.gauss(0, 9), dice.gauss(0, 9), dice.length("n"), dtype=CASE_DTYPE)
