"""What a drawn call's tensors hold: the declared values, or another kind on which the op has an answer."""

import math
from collections.abc import Sequence
from dataclasses import replace

from ..._model import fills
from ..._model.dtypes import COMPLEX, INEXACT, INTEGERS, real_dtype
from ..._model.fills import Fill
from ..._model.inputs import Input
from ..._model.op import Op
from .dice import Dice

_NAN, _INF = math.nan, math.inf
_ROUND = fills.among(0, 1, -1, 0.5, -0.5, 2, -2, 1.5, 2.5, -2.5, 3, -3)
_ON_THE_AXES = fills.among(0, 1, -1, 2, -2, 0.5, -0.5, 1j, 0 - 1j, 2j, 0 - 2j, 0.5j)
_TIES = fills.among(-2, -1, 0, 0, 1, 3)
_WHOLE_LINE = (fills.normal, fills.distinct)
# Squares of these stay in the range in which the dtype accumulates.
_OCTAVES = {"float16": 6, "bfloat16": 30, "float32": 30, "float64": 100}
_MEANS = {"float16": 50.0, "bfloat16": 12.0, "float32": 3000.0, "float64": 1e8}
# The catalog leaves these generators out for the op, but the contract has an answer.
_RESTORED = {"attention": "special-values", "cross_entropy": "special-values", "top_k": "special-values"}


def other_values(dice: Dice, op: Op, operands: Sequence[Input], dtype: str, order: int) -> list[Input]:
    """`order` is that of the derivative, or 0. Operands that differ in dtype get values that all can hold."""
    varied = list(operands)
    if op.statistical or not varied or dice.chance(0.35):
        return varied
    chosen = dice.randrange(len(varied))
    for place, source in enumerate(operands):
        if not isinstance(source.values, Fill) or not (
            place == chosen or (op.elementwise and dice.chance(0.6))
        ):
            continue
        if dtype not in INEXACT:
            choices = _exact(op, source.values, dtype)
        elif op.elementwise:
            choices = _elementwise(op, source.values, dtype, order)
        elif source.values.name == "spectrum":
            choices = _matrices(dice, op, source.values, dtype, order)
        elif source.values in (*_WHOLE_LINE, fills.near_one):
            choices = _general(dice, op, source.values, dtype, order)
            choices += _not_finite(op, source.values, place) if dtype not in COMPLEX and not order else []
        else:
            choices = []
        varied[place] = replace(source, values=dice.choice(choices or [source.values]))
    return varied


def _exact(op: Op, fill: Fill, dtype: str) -> list[Fill]:
    if dtype not in INTEGERS or fill not in _WHOLE_LINE:
        return []
    return [fills.among(0, 1, 1, 3), *([] if "integer-range" in op.without else [fills.full_range] * 2)]


def _elementwise(op: Op, fill: Fill, dtype: str, order: int) -> list[Fill]:
    if "magnitudes" in op.without:
        return (
            [fill] if order or dtype in COMPLEX else [_ROUND, fills.sprinkled(fill, 0.3, [_NAN, _INF, -_INF])]
        )
    choices = [fills.scaled(fills.normal, 2)]
    if dtype in COMPLEX:
        extremes = [_ON_THE_AXES, fills.magnitudes(0.03, 0.4), fills.magnitudes(-0.4, -0.03)]
        return choices if order else choices * 2 + extremes
    if order == 2 and op.kinked:  # differences would step across a jump
        return [fill]
    choices.append(fills.log_uniform(4, 800))
    # Only closed forms are good at zeros and extremes. Differences would step across a pole or a kink.
    if order == 0 or (order == 1 and op.slopes):
        near_one = fills.scaled(fills.log_uniform(2.0**-22, 0.25), 1, 1)
        # The contract of gelu ends its gradient's range where squares overflow.
        top = 0.49 if order and op.name == "gelu" and dtype != "float16" else 1
        choices += [_ROUND, near_one, fills.magnitudes(0.15, top), fills.magnitudes(-0.85, -0.03)]
    if order == 0 and "special-values" not in op.without:
        choices += [fills.sprinkled(fill, 0.4, [_NAN, _INF, -_INF, 0.0, -0.0])] * 2
    return choices


def _general(dice: Dice, op: Op, fill: Fill, dtype: str, order: int) -> list[Fill]:
    choices = [fills.sprinkled(fill, dice.pick(0.0, 0.3), [0.0])]
    if fill == fills.near_one:
        return choices
    choices += [fills.positive, *([] if order else [_TIES, fills.constant(1)])]
    if "magnitudes" not in op.without:
        octaves = _OCTAVES[real_dtype(dtype)] // (1 if order < 2 else 3)
        if op.name == "vector_norm":  # 1 / ord is rounded, and the sum's logarithm magnifies that
            octaves = min(octaves, 30)
        choices += [
            fills.scaled(fill, 2.0 ** dice.randint(-octaves, octaves)),
            fills.scaled(fill, dice.pick(8, 60)),
            fills.scaled(fill, 1, min(_MEANS[real_dtype(dtype)], _INF if order < 2 else 100)),
        ]
    return choices


def _not_finite(op: Op, fill: Fill, place: int) -> list[Fill]:
    if op.scale == "normwise" or ("special-values" in op.without and op.name not in _RESTORED):
        return []
    kinds = [[_NAN], [_INF], [-_INF], [_NAN, _INF, -_INF]]
    if op.name == "attention":  # what a value that is masked out adds, or an infinite score, is left open
        kinds = kinds[:1] if place < 2 else []
    if op.name == "einsum":  # inf × (a + b) need not be inf × a + inf × b
        kinds = kinds[:1]
    if op.name.startswith("conv") and place == 1:  # padding may be skipped, or multiplied as zeros
        kinds = []
    if op.name in ("batch_norm", "group_norm") and place:  # kernels fold these into one gain and one shift
        kinds = kinds[:1]
    return [fills.sprinkled(fill, 0.05, entries) for entries in kinds]


def _matrices(dice: Dice, op: Op, fill: Fill, dtype: str, order: int) -> list[Fill]:
    hermitian, choices = fill.args[1], []
    if "magnitudes" not in op.without:
        octaves = _OCTAVES[real_dtype(dtype)] // (1 + order)
        choices.append(fills.scaled(fill, 2.0 ** dice.randint(-octaves, octaves)))
    if "matrices" not in op.without and not order:
        choices += [fills.identity, fills.spectrum(fills.staircase(1, 1e-6), hermitian)]
        if dtype not in ("float16", "bfloat16"):
            choices.append(fills.spectrum(fills.geometric(1, 1e-3), hermitian))
    return choices
