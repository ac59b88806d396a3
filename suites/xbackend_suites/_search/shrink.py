"""Looks for the smallest, plainest input on which a case still goes wrong in the same way."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._model.case import Case
from .._model.concrete import ConcreteCall
from .._model.dtypes import INEXACT, Array, round_to, widen
from .._model.fills import Draw
from .._model.inputs import Input
from .._model.nests import map_nest
from . import literals


@dataclass(frozen=True, eq=False)
class Variant:
    """Changes to a case. Unlike a case, which holds lambdas, it can be sent to a worker."""

    sizes: tuple[tuple[str, int], ...] = ()
    inputs: tuple[tuple[Array, str | None], ...] | None = None
    """Each tensor's values and layout."""
    cotangent: str | None = None

    def of(self, case: Case) -> Case:
        case = replace(case, sizes={**case.sizes, **dict(self.sizes)})
        if self.cotangent:
            case = replace(case, cotangent=Input((), _COTANGENTS[self.cotangent]))
        if self.inputs is None:
            return case
        rest = iter(self.inputs)

        def fixed(leaf: Any) -> Any:
            if not isinstance(leaf, Input):
                return leaf
            values, view = next(rest)
            # Invariance finds its axis by the letters of a shape.
            shape = leaf.shape if case.check == "invariance" else values.shape
            return replace(leaf, shape=shape, values=values, view=view)

        args, kwargs = map_nest(fixed, case.arguments)
        return replace(case, args=args, kwargs=kwargs)


def _seeded_normal(draw: Draw) -> Array:
    values = next(values for source, values in literals.formulas(draw.shape, draw.dtype) if "rand" in source)
    return literals.from_formula(values, draw.dtype)


_COTANGENTS: dict[str, Callable[[Draw], Array]] = {
    "ones": lambda draw: np.ones(draw.shape),
    "counting": lambda draw: 1.0 + np.arange(np.prod(draw.shape, dtype=int)) % 7,
    "seeded": _seeded_normal,
}


def shrink(case: Case, seed: int, still_fails: Callable[[Variant], bool], seconds: float) -> Variant:
    """Greedily, with the boldest steps first, since each success may cost a crash and a restart."""
    deadline = time.monotonic() + seconds
    best = Variant()
    for steps in (_smaller_sizes, _smaller_arrays, _plainer_values, _smaller_arrays, _plainer_cotangents):
        progress = True
        while progress:
            progress = False
            for candidate in steps(best, ConcreteCall.draw(best.of(case), seed)):
                if time.monotonic() > deadline:
                    return best
                if progress := still_fails(candidate):
                    best = candidate
                    break
    return best


def _smaller_sizes(variant: Variant, concrete: ConcreteCall) -> Iterator[Variant]:
    """New draws with shorter named axes, which keep what their generator promises, such as valid ids."""
    named = {axis for source in concrete.case.inputs for axis in source.shape if str(axis).isalpha()}
    lengths = {
        axis: np.prod(n, dtype=int).item() for axis, n in concrete.case.all_sizes.items() if axis in named
    }
    changes = [{axis: cap for axis, n in lengths.items() if n > cap} for cap in (1, 2, 3)]
    for axis, n in sorted(lengths.items(), key=lambda item: -item[1]):
        changes += [{axis: size} for size in sorted({1, 2, n // 8, n // 2, n * 3 // 4}) if 0 < size < n]
    for change in filter(None, changes):
        yield replace(variant, sizes=(*variant.sizes, *change.items()))


def _with_arrays(variant: Variant, concrete: ConcreteCall, arrays: list[Array]) -> Variant:
    views = [operand.source.view for operand in concrete.operands]
    return replace(variant, inputs=tuple(zip(arrays, views, strict=True)))


def _smaller_arrays(variant: Variant, concrete: ConcreteCall) -> Iterator[Variant]:
    """Parts of the arrays as they are, for faults that depend on the values."""
    if concrete.case.check == "invariance":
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
                yield _with_arrays(variant, concrete, cut)
    if any(array.ndim > 1 and len(array) == 1 for array in arrays):
        yield _with_arrays(variant, concrete, [x[0] if x.ndim > 1 and len(x) == 1 else x for x in arrays])


def _plainer_values(variant: Variant, concrete: ConcreteCall) -> Iterator[Variant]:
    inputs = [(operand.array, operand.source.view) for operand in concrete.operands]
    for at, (array, view) in enumerate(inputs):
        options: list[tuple[Array, str | None]] = [(array, None)] if view else []
        options += [(values, view) for values in _plainer(array, at)]
        for option in options:
            yield replace(variant, inputs=(*inputs[:at], option, *inputs[at + 1 :]))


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


def _plainer_cotangents(variant: Variant, concrete: ConcreteCall) -> Iterator[Variant]:
    if concrete.case.check == "gradient" and variant.cotangent is None:
        yield from (replace(variant, cotangent=name) for name in _COTANGENTS)
