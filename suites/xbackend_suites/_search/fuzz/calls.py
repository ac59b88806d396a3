"""Drawing one call from an op's declaration, with everything about it varied at once."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..._checks.invariance import are_independent
from ..._checks.scales import finite
from ..._checks.slopes import partial_derivatives
from ..._model import fills
from ..._model.call import Call
from ..._model.concrete import ConcreteCall
from ..._model.dtypes import ALL, COMPLEX, FLOATS, HALVES, INEXACT, Array, limits, promote
from ..._model.errors import UsageError
from ..._model.fills import Fill
from ..._model.inputs import Input
from ..._model.nests import leaves, map_nest
from ..._model.op import CASE_DTYPE, Op, Sample
from ..._model.views import VIEWS, Strides, View
from ..._model.vocabulary import Check, Derivative
from . import spatial_forms  # noqa: F401 (fills FORMS)
from .dice import Dice
from .forms import FORMS, broadcastable
from .options import any_axis, takes, usable_samples, with_other_options
from .values import other_values

_ATTEMPTS = 200
_DTYPE_WEIGHTS = {"float32": 8, "bfloat16": 4, "float16": 3, "float64": 2, "complex64": 2, "int32": 2}
_DERIVATIVES: dict[Derivative, float] = {"vjp": 6, "jvp": 2, "vjp-of-vjp": 1.2, "jvp-of-jvp": 0.8}
# The reference runs ten times for values, and up to hundreds for a derivative.
_MOST_ELEMENTS = {"correctness": 2**16, "invariance": 2**14, "gradient": 2**14}
# The product of all named lengths, which bounds the work of a matrix product or of attention.
_MOST_WORK = {"correctness": 2**20, "invariance": 2**18, "gradient": 2**17}
# The elements of a shape among the arguments, or of attention's scores.
_MOST_MADE = {"correctness": 2**23, "invariance": 2**21, "gradient": 2**20}
# Exact in every floating dtype, so it doesn't matter whether a framework rounds them first.
_SCALARS = (0, 1, 2, 3, 0.0, 0.5, 1.75, -1.0, -2.5, True)
_STATES: tuple[str | int, ...] = ("repeated", "other-thread", 1, 2)
# Second derivatives hold cubes and fourth powers of their inputs, which must stay in float32's range.
_LARGEST_FOR_SECOND_ORDER = 2.0**30
# Making such a view takes one more axis, and Paddle slices no more than 6.
_HIGHEST_RANK_WITH_STRIDES = 5


class Unfit(Exception):
    """These choices don't make a call: try others."""


def dtypes_of(op: Op) -> set[str]:
    return {dtype for one in usable_samples(op).values() for dtype in one.dtypes or op.dtypes}


def draw_call(dice: Dice, op: Op, name: str, dtypes: Sequence[str], custom: str | None, mode: bool) -> Call:
    """`custom` is the module:attribute of a user's op. In a `mode`, more calls check invariance."""
    reason: Exception | None = None
    for attempt in range(_ATTEMPTS):
        dice.regime = "small" if attempt > _ATTEMPTS // 4 else dice.regime
        dice.start(op.nonempty, op.longest, op.any_rank)
        try:
            call = _attempt(dice, op, name, dtypes, custom, mode)
            with np.errstate(all="ignore"):
                return _with_reference_tried(call)
        except Unfit:
            continue
        except Exception as error:  # the reference is what knows which arguments fit together
            reason = error
    raise UsageError(f"no valid call of {op.name} could be drawn: {type(reason).__name__}: {reason}")


def _attempt(dice: Dice, op: Op, name: str, dtypes: Sequence[str], custom: str | None, mode: bool) -> Call:
    base, declared_as = _sample(dice, op, dtypes, custom)
    options, differentiable = with_other_options(dice, op, base, custom is not None)
    choices = [dtype for dtype in base.dtypes or op.dtypes if dtype in dtypes]
    if not choices:
        raise Unfit
    dtype = dice.weighted({dtype: _DTYPE_WEIGHTS.get(dtype, 1) for dtype in choices})
    if options.get("dtype") is CASE_DTYPE:
        options["dtype"] = dtype
    call = Call(op.name, base.args, options, name=name, dtype=dtype, declared_as=declared_as, custom=custom)
    call = replace(call, **base.settings)
    # Values that are written out fix the shapes, and a sample that is limited to some dtypes has a reason.
    resizable = all(isinstance(source.values, Fill) for source in call.inputs) or declared_as is None
    resizable &= declared_as is None or op.name not in ("slice_update", "top_k")  # a number must fit
    if resizable and op.elementwise:
        call = _broadcasting(dice, call)
    if resizable and not custom and _is_along_an_axis(op, call):
        call = _along_any_axis(dice, op, call)
    if resizable:
        call = _resized(dice, call)

    call = _with_check(dice, op, call, differentiable and op.differentiable, mode)
    if (
        call.check == "correctness"
        and takes(op, "keepdims")
        and op.scale == "conditioned"
        and dice.chance(0.04)
    ):
        return _like_terms(dice, call)
    _require_affordable(call)
    if resizable and base.dtypes is None:
        order = 0 if call.check != "gradient" else 1 + call.derivative.count("-of-")
        if op.promotes and dice.chance(0.2):
            call = _mixed(dice, op, call, dtypes)
        else:
            call = _with_operands(call, other_values(dice, op, _operands(call), dtype, order))
        signed = op.elementwise and not order and dtype in FLOATS and "signed-zeros" not in op.without
        call = replace(call, signed_zeros=call.signed_zeros or signed)
    if call.check == "gradient":
        call = _partly_frozen(dice, op, call)
    if call.check == "correctness" and resizable and "state" not in op.without and dice.chance(0.03):
        call = replace(call, state=dice.choice(_STATES))
    return call if op.statistical else _with_views(dice, op, call)


def _sample(dice: Dice, op: Op, dtypes: Sequence[str], custom: str | None) -> tuple[Sample, str | None]:
    """With the name of its declaration, or None for one from a form."""
    if not custom and op.name in FORMS and dice.chance(0.85):
        return FORMS[op.name](dice), None
    names = [name for name, one in usable_samples(op).items() if set(one.dtypes or op.dtypes) & set(dtypes)]
    name = names[0] if dice.chance(0.6 if op.elementwise else 0.2) else dice.choice(names)
    return op.samples[name], op.name_for(name)


def _operands(call: Call) -> list[Input]:
    return [source for source in call.inputs if not source.auxiliary]


def _with_operands(call: Call, operands: Sequence[Any]) -> Call:
    rest = iter(operands)
    return with_inputs(call, [source if source.auxiliary else next(rest) for source in call.inputs])


def with_inputs(call: Call, inputs: Sequence[Any]) -> Call:
    rest = iter(inputs)
    args, kwargs = map_nest(lambda leaf: next(rest) if isinstance(leaf, Input) else leaf, call.arguments)
    return replace(call, args=args, kwargs=kwargs)


def _broadcasting(dice: Dice, call: Call) -> Call:
    shape = dice.pick("bmn", "bmn", "bmn", "bn", "n", "")
    shapes = [broadcastable(dice, shape) if dice.chance(0.3) else shape for _ in call.inputs]
    return with_inputs(call, [replace(x, shape=one) for x, one in zip(call.inputs, shapes, strict=True)])


def _is_along_an_axis(op: Op, call: Call) -> bool:
    return op.name not in FORMS and len(call.args) == len(call.inputs) == 1 and bool(takes(op, "axis"))


def _along_any_axis(dice: Dice, op: Op, call: Call) -> Call:
    (source,) = call.inputs
    shape = dice.pick("bmn", "bmn", "bmn", "mn", "n") if source.shape else ()
    options = {name: value for name, value in call.kwargs.items() if name != "axis"}
    options |= any_axis(dice, op, len(dice.lengths(shape)))
    return replace(call, args=(replace(source, shape=shape),), kwargs=options)


def _resized(dice: Dice, call: Call) -> Call:
    for source in call.inputs:
        dice.lengths(source.shape)
    named = {axis for source in call.inputs for axis in source.shape}
    return replace(call, sizes={axis: n for axis, n in dice.sizes.items() if axis in named})


def _require_affordable(call: Call) -> None:
    most, sizes = _MOST_ELEMENTS[call.check], call.all_sizes
    if math.prod(max(math.prod(leaves(n)), 1) for n in call.sizes.values()) > _MOST_WORK[call.check]:
        raise Unfit
    if any(math.prod(source.lengths(sizes)) > most for source in call.inputs):
        raise Unfit
    if max(_sizes_of_what_is_made(call), default=0) > _MOST_MADE[call.check]:
        raise Unfit


def _sizes_of_what_is_made(call: Call) -> Iterator[int]:
    """These must be known before the reference runs: a system may grant more memory than it has."""
    for shape in (*call.args, *call.kwargs.values()):
        if isinstance(shape, tuple) and all(isinstance(length, int) for length in shape):
            yield abs(math.prod(shape))
    if call.op == "attention":
        q, k = (source.lengths(call.all_sizes) for source in call.inputs[:2])
        yield math.prod(q[:-1]) * k[-2]


def _with_check(dice: Dice, op: Op, call: Call, differentiable: bool, mode: bool) -> Call:
    weights: dict[Check, float] = {"correctness": 5}
    if differentiable and call.dtype in INEXACT and _operands(call):
        weights["gradient"] = 4
    batches = [axis for axis in op.independent if isinstance(n := call.sizes.get(axis), int) and n > 1]
    # A letter that stands for several axes would move the batch from where the check looks for it.
    batches = [] if any(isinstance(n, tuple) for n in call.sizes.values()) else batches
    if batches and call.dtype in INEXACT and op.scale != "exact" and "invariance" not in op.without:
        weights["invariance"] = 8 if mode else 0.4
    check = dice.weighted(weights)
    if check == "invariance":
        if call.kwargs.get("causal") and "s" not in call.sizes and call.sizes.get("t") != 1:
            return replace(call, check=check, along="t", prefixes=True)
        along = dice.choice(batches)
        sizes = {**call.sizes, along: dice.pick(call.sizes[along], 9, 19, 33)}
        return replace(call, check=check, along=along, sizes=sizes)
    if check == "gradient":
        derivative = "vjp" if "other-derivatives" in op.without else dice.weighted(_DERIVATIVES)
        like_signs = dice.chance(0.15) and "-of-" not in derivative
        cotangent = Input((), fills.positive) if like_signs else call.cotangent
        return replace(call, check=check, derivative=derivative, cotangent=cotangent)
    return call


def _like_terms(dice: Dice, call: Call) -> Call:
    """One accumulator drifts on these, where random signs would hide it."""
    shape, axis = dice.pick(("n", 0), ("n2", 0), ("2n", 1))
    fill = dice.pick(fills.constant(0.1), fills.constant(0), fills.scaled(fills.normal, 1, 300))
    if call.dtype not in FLOATS or call.op == "prod":
        raise Unfit
    sizes = {"n": dice.pick(70_000, 70_000, 300_000, 2**20)}
    return replace(call, args=(Input(shape, fill),), kwargs={"axis": axis}, sizes=sizes)


def _mixed(dice: Dice, op: Op, call: Call, dtypes: Sequence[str]) -> Call:
    """One operand in another dtype, or as a Python number. Its values need no rounding to be promoted."""
    operands: list[Any] = _operands(call)
    if len(operands) < 2 or "mixed-dtypes" in op.without or "mask" in call.kwargs:
        return call
    place = dice.randrange(1 if op.scale == "normwise" or op.name == "clip" else 0, len(operands))
    if op.elementwise and len(operands) == 2 and op.name != "clip" and dice.chance(0.5):
        number = dice.choice(_SCALARS)
        if promote([call.dtype], scalars=[number]) not in op.dtypes or "scalars" in op.without:
            return call
        operands[place] = int(number) if number is True and "bool" not in op.dtypes else number
    else:
        other = dice.choice([dtype for dtype in ALL if dtype in op.dtypes and dtype in dtypes])
        fill = operands[place].values if operands[place].shape else fills.among(1, 2, 3)
        if other not in INEXACT and call.dtype in HALVES and fill == fills.distinct:
            fill = fills.normal
        operands[place] = replace(operands[place], dtype=other, values=fill)
        # Beside a tensor of more axes, a 0-d one is rounded to that one's dtype.
        for at, source in enumerate(operands):
            if not source.lengths(call.all_sizes):
                operands[at] = replace(source, values=fills.among(1, 2, 3))
    return _with_operands(call, operands)


def _partly_frozen(dice: Dice, op: Op, call: Call) -> Call:
    operands = [replace(x, frozen=True) if dice.chance(0.2) else x for x in _operands(call)]
    if any(not x.frozen and (x.dtype or call.dtype) in INEXACT for x in operands):
        call = _with_operands(call, operands)
    if all(x.frozen or (x.dtype or call.dtype) not in INEXACT for x in _operands(call)):
        raise Unfit
    if op.outputs > 1 and call.used is None and op.observable and dice.chance(0.3):
        call = replace(call, used=(dice.randrange(op.outputs),))
    return call


def _with_views(dice: Dice, op: Op, call: Call) -> Call:
    if dice.chance(0.45) or ("views" in op.without and call.custom):
        return call
    inputs = []
    for source in call.inputs:
        # Repeating the first row would make a matrix singular, or a sorter no permutation.
        free = source.values in (fills.normal, fills.positive) and op.scale != "normwise"
        view = any_view(dice, source.lengths(call.all_sizes), source.dtype or call.dtype, repeats=free)
        keep = dice.chance(0.3) or (isinstance(view, Strides) and call.check == "invariance")
        inputs.append(source if keep else replace(source, view=view))
    call = with_inputs(call, inputs)
    if call.check == "gradient" and dice.chance(0.4):
        # A broadcast tangent wouldn't be Hermitian any more.
        repeats = not any(source.structure for source in inputs)
        # A result may have one axis more than its inputs.
        rank = 1 + max(len(source.lengths(call.all_sizes)) for source in inputs)
        view = _named_view(dice, rank, call.dtype, repeats)
        call = replace(call, cotangent=replace(call.cotangent, view=view))
    return call


def any_view(dice: Dice, shape: tuple[int, ...], dtype: str, repeats: bool) -> View:
    if 1 < len(shape) <= _HIGHEST_RANK_WITH_STRIDES and dice.chance(0.25):
        strides, block = [0] * len(shape), 1
        for axis in dice.shuffled(range(len(shape))):
            if not (repeats and dice.chance(0.1)):
                step = block * (2 if block < 500 and dice.chance(0.3) else 1)
                strides[axis], block = step * dice.pick(1, 1, 1, -1), step * max(shape[axis], 1)
        return Strides(tuple(strides), dice.pick(0, 0, 1, 3))
    return _named_view(dice, len(shape), dtype, repeats)


def _named_view(dice: Dice, rank: int, dtype: str, repeats: bool) -> View:
    names = [name for name in VIEWS if dtype in COMPLEX or "conjugated" not in VIEWS[name]]
    if rank > 6:  # Paddle's own slices, which make some of the views, refuse more axes
        names = [name for name in names if not {"offset", "inner", "strided"} & set(VIEWS[name])]
    return dice.choice([name for name in names if repeats or name != "broadcast"])


def _with_reference_tried(call: Call) -> Call:
    concrete = ConcreteCall.draw(call)
    if call.spec.plain:
        return call
    results = concrete.reference()
    if sum(result.size for result in results) > 4 * _MOST_ELEMENTS[call.check]:
        raise Unfit
    if call.check == "gradient" and not _can_be_differenced(concrete, results):
        raise Unfit
    if call.check == "invariance" and not are_independent(concrete):
        return replace(call, check="correctness", along=None, prefixes=False)
    return call


def _can_be_differenced(concrete: ConcreteCall, results: Sequence[Array]) -> bool:
    call, spec = concrete.call, concrete.call.spec
    nested = "-of-" in call.derivative
    if not any(result.dtype.kind in "fc" for result in results):
        return False
    if nested and "rtol" in call.kwargs:  # the contract's second derivative is for a constant rank
        return False
    if spec.slopes and not nested:
        return True
    if (nested or spec.observable) and not all(map(_is_moderate, concrete.wide)):
        return False
    room = float(limits(call.dtype).max) / 64
    if spec.slopes:  # differences would cross a pole, or the second derivative overflow
        steepest = min(math.sqrt(room), 1000)
        if not all((abs(slope) < steepest).all() for slope in partial_derivatives(concrete, concrete.wide)):
            return False
    return all(((abs(y) < room) | ((y == -np.inf) & (not nested))).all() for y in results)


def _is_moderate(x: Array) -> bool:
    largest = float(finite(abs(x * 1.0)).max(initial=0))
    return not largest or 1 / _LARGEST_FOR_SECOND_ORDER < largest < _LARGEST_FOR_SECOND_ORDER
