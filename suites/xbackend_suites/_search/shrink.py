"""Looks for the smallest, plainest input on which a call still goes wrong in the same way."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from .._causes.symptom import wrong_element
from .._model.call import Call
from .._model.concrete import ConcreteCall
from .._model.dtypes import INEXACT, Array, round_to, widen
from .._model.fills import constant, counting, random_state_normal
from .._model.inputs import Input
from .._model.nests import map_nest
from .._model.views import Strides, View
from . import literals

_PLAIN_COTANGENTS = [Input((), fill) for fill in (constant(1), counting, random_state_normal)]


def shrink(call: Call, seed: int, still_fails: Callable[[Call], bool], seconds: float) -> Call:
    """Greedily, with the boldest steps first, since each success may cost a crash and a restart."""
    deadline = time.monotonic() + seconds
    for steps in (
        _shorter_lists,
        _smaller_sizes,
        _smaller_arrays,
        _plainer_values,
        _smaller_arrays,
        _plainer_cotangents,
    ):
        progress = True
        while progress:
            progress = False
            for candidate in steps(ConcreteCall.draw(call, seed)):
                if time.monotonic() > deadline:
                    return call
                if progress := still_fails(candidate):
                    call = candidate
                    break
    return call


def stays_gross(before: str, after: str) -> bool:
    """Of two failures' messages: whether the second fault is nearly as plain to see as the first."""
    first, second = wrong_element(before), wrong_element(after)
    if first is None or second is None:
        return True
    return second.relative_gap >= min(first.relative_gap, 1) / 4 and second.gap >= min(first.gap, 1) / 10


def _shorter_lists(concrete: ConcreteCall) -> Iterator[Call]:
    """Fewer of the tensors in a list, such as an optimizer's gradients, which are one for each step."""
    args, _ = concrete.call.arguments
    for at, arg in enumerate(args):
        if isinstance(arg, list) and len(arg) > 1 and all(isinstance(item, Input) for item in arg):
            for shorter in (arg[:1], arg[:-1], arg[1:]):
                yield replace(concrete.call, args=(*args[:at], shorter, *args[at + 1 :]))


def _smaller_sizes(concrete: ConcreteCall) -> Iterator[Call]:
    """New draws with shorter named axes, which keep what their generator promises, such as valid ids."""
    named = {axis for source in concrete.call.inputs for axis in source.shape if str(axis).isalpha()}
    lengths = {
        axis: np.prod(n, dtype=int).item() for axis, n in concrete.call.all_sizes.items() if axis in named
    }
    changes = [{axis: cap for axis, n in lengths.items() if n > cap} for cap in (1, 2, 3)]
    for axis, n in sorted(lengths.items(), key=lambda item: -item[1]):
        changes += [{axis: size} for size in sorted({1, 2, n // 8, n // 2, n * 3 // 4}) if 0 < size < n]
    for change in filter(None, changes):
        yield replace(concrete.call, sizes={**concrete.call.sizes, **change})


def _with_inputs(call: Call, inputs: Iterable[tuple[Array, View | None]]) -> Call:
    """`call` with these values and layouts for its tensors."""
    rest = iter(inputs)

    def literal(leaf: Any) -> Any:
        if not isinstance(leaf, Input):
            return leaf
        values, view = next(rest)
        if isinstance(view, Strides):  # leading axes may have been dropped
            view = replace(view, strides=view.strides[len(view.strides) - values.ndim :])
        # Invariance finds its axis by the letters of a shape.
        shape = leaf.shape if call.check == "invariance" else values.shape
        return replace(leaf, shape=shape, values=values, view=view)

    args, kwargs = map_nest(literal, call.arguments)
    return replace(call, args=args, kwargs=kwargs)


def _with_arrays(concrete: ConcreteCall, arrays: list[Array]) -> Call:
    views = [operand.source.view for operand in concrete.operands]
    return _with_inputs(concrete.call, zip(arrays, views, strict=True))


def _smaller_arrays(concrete: ConcreteCall) -> Iterator[Call]:
    """Parts of the arrays as they are, for faults that depend on the values."""
    if concrete.call.check == "invariance":
        return
    arrays = [operand.array for operand in concrete.operands]
    axes = [(at, axis, n) for at, array in enumerate(arrays) for axis, n in enumerate(array.shape)]
    for length in sorted({n for _, _, n in axes if n > 1}, reverse=True):
        # Axes of one length probably belong together. If not, they may agree by place, or stand alone.
        alike = [(at, axis) for at, axis, n in axes if n == length]
        by_place = [[(at, a) for at, a in alike if a - arrays[at].ndim == back] for back in range(-6, 0)]
        for group in dict.fromkeys(map(tuple, filter(None, [alike, *by_place, *[[one] for one in alike]]))):
            half = (length + 1) // 2
            parts = [(0, 1), (0, half), (half, length), *([(0, length - 1), (1, length)] * (length <= 8))]
            for start, stop in dict.fromkeys(parts):
                cut = list(arrays)
                for at, axis in group:
                    cut[at] = cut[at].take(range(start, stop), axis)
                yield _with_arrays(concrete, cut)
    if any(array.ndim > 1 and len(array) == 1 for array in arrays):
        yield _with_arrays(concrete, [x[0] if x.ndim > 1 and len(x) == 1 else x for x in arrays])


def _plainer_values(concrete: ConcreteCall) -> Iterator[Call]:
    inputs = [(operand.array, operand.source.view) for operand in concrete.operands]
    for at, (array, view) in enumerate(inputs):
        options: list[tuple[Array, View | None]] = [(array, None)] if view else []
        options += [(values, view) for values in _plainer(array, at)]
        for option in options:
            yield _with_inputs(concrete.call, [*inputs[:at], option, *inputs[at + 1 :]])


def _plainer(array: Array, position: int) -> Iterator[Array]:
    """Fewer digits for an array that is written out; a formula for one too long for that."""
    dtype, wide = array.dtype.name, widen(array)
    with np.errstate(all="ignore"):
        if array.size > literals.SMALL:
            options = [literals.from_formula(v, dtype) for _, v in literals.formulas(array.shape, dtype)]
            if position % literals.SEEDS:  # so that two operands don't start alike
                options = options[:2] + options[:1:-1]
            options = [np.where(np.isfinite(wide), option, array) for option in options]
        else:
            options = [round_to(wide.round(digits), dtype) for digits in (0, 1, 2) if dtype in INEXACT]
    if "b64decode" not in (now := _source_of(array)) and array.size > literals.SMALL:
        return
    yield from (option for option in options if len(_source_of(option)) < len(now))


def _source_of(array: Array) -> str:
    code, changes = literals.array_source(array, {})
    return code + "".join(changes)


def _plainer_cotangents(concrete: ConcreteCall) -> Iterator[Call]:
    call = concrete.call
    if call.check == "gradient" and all(call.cotangent is not plain for plain in _PLAIN_COTANGENTS):
        yield from (replace(call, cotangent=plain) for plain in _PLAIN_COTANGENTS)
