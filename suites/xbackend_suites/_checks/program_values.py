"""What a program must give: its steps' references, composed, with each step's allowed error carried along.

An element's slack is the furthest that a backend whose every step is within its own bound can be from the
reference. It is infinite where that can be anything, as past a comparison of two nearly equal numbers.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .._model.concrete import ConcreteCall, seeded_rng
from .._model.dtypes import INEXACT, Array, eps, limits, widen
from . import bounds
from .compare import Expected
from .scales import finite

Expect = Callable[[ConcreteCall], list[Expected]]

# Pairs of opposite random moves of the operands, for a step that isn't elementwise.
_PAIRS = 3


class Known(NamedTuple):
    """One of a program's tensors."""

    value: Array
    slack: Array
    dtype: str
    # Its zeros have the reference's sign. Few ops promise that for their results.
    signed: bool = False


def expect_program(program: ConcreteCall, expect: Expect) -> list[Expected]:
    """`expect` is what a single call must give."""
    tensors, outputs = trace(program, expect), program.call.outputs
    return [
        Expected(
            f"result {place}" if len(outputs) > 1 else "result", x.value, x.slack / bounds.VALUE, x.dtype
        )
        for place, x in enumerate(tensors[index] for index in outputs)
    ]


def trace(program: ConcreteCall, expect: Expect) -> list[Known]:
    """The program's inputs, and then each step's result."""
    rng = seeded_rng(program.call, program.seed, "slack")
    pairs = zip(program.wide, program.operands, strict=True)
    tensors = [Known(x, np.zeros(x.shape), operand.dtype, signed=True) for x, operand in pairs]
    for step, concrete in zip(program.call.steps, program.steps, strict=True):
        operands = promoted(concrete, [tensors[ref.index] for ref in step.refs])
        tensors.append(_result(concrete, operands, expect(concrete)[0], rng))
    return tensors


def promoted(step: ConcreteCall, operands: Sequence[Known]) -> list[Known]:
    """A 0-d operand may be rounded to the dtype of a narrower tensor beside it."""
    dtype = step.promoted_dtype

    def rounded(x: Known) -> Known:
        slack = x.slack + eps(dtype) * finite(abs(x.value)) + bounds.underflow(dtype)
        return x._replace(slack=np.where(finite(abs(x.value)) > float(limits(dtype).max), np.inf, slack))

    return [rounded(x) if x.dtype in INEXACT and x.dtype != dtype else x for x in operands]


def _result(step: ConcreteCall, operands: list[Known], alone: Expected, rng: np.random.Generator) -> Known:
    value, (unrounded,) = widen(step.rounded_result), step.reference()
    carried = movement(step, operands, lambda arrays: step.reference(arrays)[0], unrounded, rng)
    own = bounds.VALUE * alone.unit + gap(value, alone.value)
    if step.call.spec.scale == "rounded" and value.dtype.kind == "f" and not step.scalars:
        own = np.where((carried == 0) & (value == unrounded) & ((value == 0) | (abs(value) > own)), 0, own)
    slack = carried + own
    if alone.dtype not in INEXACT:
        return Known(value, np.where(slack > 0, np.inf, 0.0), alone.dtype)
    slack = slack + np.where(carried > 0, eps(alone.dtype) * bounds.VALUE * carried, 0)
    may_overflow = (slack > 0) & (finite(abs(unrounded)) + slack > float(limits(alone.dtype).max))
    if value.dtype.kind == "c":
        may_overflow |= ~np.isfinite(value)
    return Known(value, np.where(may_overflow, np.inf, slack), alone.dtype, value.dtype.kind == "c")


def gap(a: Array, b: Array) -> Array:
    """|a − b|: 0 where both are the same infinity or NaN, and infinite where only one is."""
    a, b = a * 1.0, b * 1.0
    distance = np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, abs(a - b))
    return np.where(np.isnan(distance), np.inf, distance)


def movement(
    step: ConcreteCall,
    operands: Sequence[Known],
    function: Callable[[Sequence[Array]], Array],
    centre: Array,
    rng: np.random.Generator,
) -> Array:
    """How far `function` of the step's operands can move from `centre` while they stay within their slack."""
    arrays, total = [x.value for x in operands], np.zeros(centre.shape)
    if step.call.spec.elementwise:
        for at, x in enumerate(operands):
            moved = [gap(function([*arrays[:at], end, *arrays[at + 1 :]]), centre) for end in _ends(x)]
            total = total + np.where(np.isinf(x.slack), np.inf, np.max(moved, 0) if moved else 0)
        # A product of two zeros moves only if both do.
        together = [next(_ends(x)) if finite(x.slack).any() else x.value for x in operands]
        return np.maximum(total, gap(function(together), centre))
    if any(np.isinf(x.slack).any() for x in operands):
        return total + np.inf
    if not any(x.slack.any() for x in operands):
        return total
    # All one way is the worst for a sum, and for an op that only picks elements.
    alike = [np.ones(x.shape) for x in arrays]
    for ways in (alike, *[[_ways(x, rng) for x in arrays] for _ in range(_PAIRS)]):
        for sign in (1, -1):
            moves = zip(operands, ways, strict=True)
            ends = [x.value + sign * way * x.slack if x.slack.any() else x.value for x, way in moves]
            total = np.maximum(total, gap(function(ends), centre))
    # An index follows the order of the elements, which a few random moves can't vouch for.
    return total + np.inf if centre.dtype.kind in "biu" and _may_swap(operands[0]) else total


def _ways(like: Array, rng: np.random.Generator) -> Array:
    if like.dtype.kind == "c":
        return np.exp(2j * np.pi * rng.random(like.shape))
    return np.where(rng.random(like.shape) < 0.5, 1, -1)


def _may_swap(x: Known) -> bool:
    values, slack = np.append(x.value, 0), np.append(x.slack, 0)
    near = abs(values[:, None] - values) < slack[:, None] + slack
    return bool(np.triu(near, 1).any())


def _ends(x: Known) -> Iterator[Array]:
    """The values that bound what a function of `x` can be."""
    value, slack = x.value, finite(x.slack)
    if slack.any():
        for way in (1, -1, 1j, -1j) if value.dtype.kind == "c" else (1, -1):
            yield np.where(slack > 0, value + way * slack, value)
        if (near_zero := abs(value) < 2 * slack).any():  # where poles and cusps are
            yield np.where(near_zero, 0, value)
    if not x.signed and value.dtype.kind == "f" and not value.all():
        yield np.where(value == 0, -value, value)
